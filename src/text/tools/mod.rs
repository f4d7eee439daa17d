//! Tool calls as each family of models writes them.

mod gemma;
mod history;
mod parser;

pub use gemma::{QUOTE as GEMMA_QUOTE, write as gemma_value};
pub use history::ToolSupport;
pub use parser::CallParser;

/// A call is an opener, `before_name`, the name, `after_name`, the arguments and `closer`.
#[derive(Debug, PartialEq, Eq)]
pub struct CallSyntax {
    /// The first is the one that is written.
    pub openers: &'static [&'static str],
    pub before_name: &'static str,
    pub after_name: &'static str,
    pub closer: &'static str,
    /// Whether an opener is text that means nothing else. Only then may calls follow text, or each other.
    pub is_tagged: bool,
    /// Otherwise the arguments are in Gemma's notation.
    pub is_json: bool,
    /// Those of its pieces that a vocabulary may have as control tokens.
    pub markers: &'static [&'static str],
}

impl CallSyntax {
    /// Qwen's and SmolLM3's.
    pub const TAGGED: Self = Self {
        openers: &["<tool_call>"],
        before_name: "\n{\"name\": \"",
        after_name: "\", \"arguments\": ",
        closer: "}\n</tool_call>",
        is_tagged: true,
        is_json: true,
        markers: &["<tool_call>", "</tool_call>"],
    };
    pub const LLAMA: Self = Self {
        openers: &[
            "{\"name\": \"",
            "{\"type\": \"function\", \"name\": \"",
            "<|python_tag|>{\"name\": \"",
            "<|python_tag|>{\"type\": \"function\", \"name\": \"",
        ],
        before_name: "",
        after_name: "\", \"parameters\": ",
        closer: "}",
        is_tagged: false,
        is_json: true,
        markers: &["<|python_tag|>"],
    };
    pub const GEMMA: Self = Self {
        openers: &["<|tool_call>"],
        before_name: "call:",
        after_name: "",
        closer: "<tool_call|>",
        is_tagged: true,
        is_json: false,
        markers: &["<|tool_call>", "<tool_call|>", gemma::QUOTE],
    };
    /// For a model that knows no syntax, and is held to this one.
    pub const PLAIN: Self =
        Self { openers: &["{\"name\": \""], after_name: "\", \"arguments\": ", markers: &[], ..Self::LLAMA };

    /// By the template's text, or else by the tokens that the model was trained with.
    pub(super) fn of(template: &str, has_token: impl Fn(&str) -> bool) -> &'static Self {
        // Qwen3.5 has the same tags around another notation.
        let is_xml = template.contains("<function=");
        match () {
            () if template.contains("<|tool_call>") => &Self::GEMMA,
            () if template.contains("ipython") && template.contains("\"parameters\"") => &Self::LLAMA,
            () if !is_xml && (template.contains("<tool_call>") || has_token("<tool_call>")) => &Self::TAGGED,
            () => &Self::PLAIN,
        }
    }
}
