//! What stands around a call's name and arguments.

use super::{Notation, gemma};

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
    pub notation: Notation,
    /// Stands between calls that share one opener and one closer.
    pub joiner: Option<&'static str>,
    /// Those of its pieces that a vocabulary may have as control tokens. A tagged opener starts with the first.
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
        notation: Notation::Json,
        joiner: None,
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
        notation: Notation::Json,
        joiner: None,
        markers: &["<|python_tag|>"],
    };
    pub const GEMMA: Self = Self {
        openers: &["<|tool_call>"],
        before_name: "call:",
        after_name: "",
        closer: "<tool_call|>",
        is_tagged: true,
        notation: Notation::Gemma,
        joiner: None,
        markers: &["<|tool_call>", "<tool_call|>", gemma::QUOTE],
    };
    /// Qwen3.5's.
    pub const XML: Self = Self {
        before_name: "\n<function=",
        after_name: ">\n",
        closer: "\n</tool_call>",
        notation: Notation::Xml,
        ..Self::TAGGED
    };
    /// LFM2's.
    pub const PYTHON: Self = Self {
        openers: &["<|tool_call_start|>["],
        before_name: "",
        after_name: "",
        closer: "]<|tool_call_end|>",
        is_tagged: true,
        notation: Notation::Python,
        joiner: Some(", "),
        markers: &["<|tool_call_start|>", "<|tool_call_end|>"],
    };
    /// For a model that knows no syntax, and is held to this one.
    pub const PLAIN: Self =
        Self { openers: &["{\"name\": \""], after_name: "\", \"arguments\": ", markers: &[], ..Self::LLAMA };

    /// By the template's text, or else by the tokens that the model was trained with.
    pub(in crate::text) fn of(template: &str, has_token: impl Fn(&str) -> bool) -> &'static Self {
        let knows = |tag: &str| template.contains(tag) || has_token(tag);
        match () {
            () if template.contains("<|tool_call>") => &Self::GEMMA,
            () if template.contains("ipython") && template.contains("\"parameters\"") => &Self::LLAMA,
            () if template.contains("<function=") && template.contains("<parameter=") => &Self::XML,
            () if knows("<|tool_call_start|>") => &Self::PYTHON,
            () if knows("<tool_call>") && !template.contains("<function=") => &Self::TAGGED,
            () => &Self::PLAIN,
        }
    }
}
