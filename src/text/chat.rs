//! From messages and tools to a prompt.

use super::literal::{self, MARK};
use super::markers::{self, Hiding, Markers};
use super::reasoning::Thinking;
use super::template::{Failure, Template};
use super::tools::{CallSyntax, ToolSupport};
use super::turns::{self, Form, Probe, Showing};
use super::{Date, Tokenizer};
use crate::error::{Error, Result, error};
use crate::vocabulary::Vocabulary;
use serde_json::{Map, Value as Json};
use std::sync::OnceLock;

const WAY_OUT: &str = "load the model with another, as chatTemplate or --chat-template-file";

/// A model's way of turning messages into tokens.
pub struct ChatFormat {
    /// A model whose template is absent or broken still does raw completions, so the error waits for a chat.
    template: Result<Template>,
    /// What the template gets unless a request says otherwise.
    default_variables: Map<String, Json>,
    markers: Markers,
    pub call_syntax: &'static CallSyntax,
    pub reads_documents: bool,
    /// Found out by the first request that needs it.
    tool_support: OnceLock<ToolSupport>,
}

/// What a prompt is made from.
#[derive(Clone, Copy)]
pub struct Chat<'a> {
    /// There is at least one.
    pub messages: &'a [Json],
    pub tools: &'a [Json],
    /// Further variables for the template.
    pub kwargs: &'a Map<String, Json>,
    pub today: Date,
    pub ending: Ending,
}

/// Where a prompt ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// At the start of a new turn of the assistant's.
    NewTurn,
    /// After the last message's turn.
    LastTurn,
    /// Inside the last message, which the answer continues.
    LastText,
}

pub struct ChatPrompt {
    /// For [`Tokenizer::encode_protected`].
    pub text: String,
    pub thinking: Thinking,
}

impl ChatPrompt {
    /// As a person would read it, in which typed text and control tokens look alike.
    pub fn plain_text(&self) -> String {
        literal::restore(&self.text).into_owned()
    }
}

/// What a template is given, with users' text protected.
#[derive(PartialEq)]
struct Input {
    messages: Vec<Json>,
    variables: Map<String, Json>,
}

impl ChatFormat {
    pub fn with_tokenizer(mut vocabulary: Vocabulary) -> Result<(Tokenizer, Self)> {
        let source = vocabulary.chat_template.take();
        let named = [("bos_token", vocabulary.bos), ("eos_token", vocabulary.eos)];
        let text = source.as_deref().unwrap_or_default();
        markers::promote_tags(text, &mut vocabulary);
        let tokenizer = Tokenizer::new(vocabulary)?;

        let mut default_variables = Map::new();
        for (name, id) in named {
            if let Some(id) = id {
                default_variables.insert(name.into(), String::from_utf8_lossy(tokenizer.spelling(id)).into());
            }
        }
        default_variables.insert("add_generation_prompt".into(), true.into());
        default_variables.extend(["tools", "documents"].map(|name| (name.to_owned(), Json::Null)));
        let absent = || error!(NoChatTemplate, "this model has no chat template; use completions, or {WAY_OUT}");
        let has_token = |text: &str| tokenizer.special_tokens().any(|token| token.2 == text.as_bytes());
        let chat = Self {
            template: source.as_deref().ok_or_else(absent).and_then(Template::new),
            default_variables,
            markers: Markers::new(text, &tokenizer),
            call_syntax: CallSyntax::of(text, has_token),
            reads_documents: text.contains("documents"),
            tool_support: OnceLock::new(),
        };
        Ok((tokenizer, chat))
    }

    /// Why chat cannot work, if it cannot.
    pub fn problem(&self) -> Option<&Error> {
        self.template.as_ref().err()
    }

    /// The tags of reasoning and of calls.
    pub fn markers(&self) -> Vec<&'static str> {
        let tags = self.markers.tags.into_iter().flat_map(|tags| [tags.opener, tags.close]);
        tags.chain(self.call_syntax.markers.iter().copied()).collect()
    }

    /// Only the template's own text yields control tokens, and nothing is added to it.
    pub fn prompt(&self, chat: Chat<'_>) -> Result<ChatPrompt> {
        self.prompt_with_images(chat, None)
    }

    /// The content of a message with images is a list of the texts around them. The prompt has an `image_token` for each.
    pub fn prompt_with_images(&self, chat: Chat<'_>, image_token: Option<&str>) -> Result<ChatPrompt> {
        let template = self.template.as_ref().map_err(Error::clone)?;
        let input = self.input(template, chat, Hiding::Markers);
        let form = fitting_form(template, &input, chat.today, image_token)?;

        // A template that rewrites text can put a marker together from its pieces. It cannot without their brackets.
        let guarded = self.input(template, chat, Hiding::Brackets);
        let has_brackets = guarded != input;
        let mut text = render(template, input, form, chat)?;
        if has_brackets {
            let guarded_text = render(template, guarded, form, chat)?;
            if self.markers.found_in(&guarded_text) != self.markers.found_in(&text) {
                text = guarded_text;
            }
        }
        Ok(ChatPrompt { thinking: self.thinking(&text, chat), text })
    }

    fn input(&self, template: &Template, chat: Chat<'_>, hiding: Hiding) -> Input {
        let protect = |json: &Json| self.markers.protect(json, hiding, false);
        let mut variables = self.default_variables.clone();
        variables["add_generation_prompt"] = (chat.ending == Ending::NewTurn).into();
        variables.extend(chat.kwargs.iter().map(|(name, value)| (name.clone(), protect(value))));

        let protect_message = |message: &Json| self.markers.protect(message, hiding, message["role"] == "assistant");
        let mut messages: Vec<_> = chat.messages.iter().map(protect_message).collect();
        messages.iter_mut().for_each(turns::join_around_images);
        let is_about_tools = |message: &Json| message["role"] == "tool" || message["tool_calls"].is_array();
        if !chat.tools.is_empty() || messages.iter().any(is_about_tools) {
            let probe = || ToolSupport::probe(template, self.call_syntax, &self.default_variables);
            let tools = chat.tools.iter().map(protect).collect();
            variables["tools"] = self.tool_support.get_or_init(probe).adapt(&mut messages, tools);
        }
        Input { messages, variables }
    }

    fn thinking(&self, prompt: &str, chat: Chat<'_>) -> Thinking {
        let Some(tags) = self.markers.tags else { return Thinking::Never };
        let continued = match chat.messages.last() {
            Some(last) if chat.ending == Ending::LastText => turns::text_of(last).trim(),
            _ => "",
        };
        if prompt.trim_end().ends_with(tags.open) || continued.starts_with(tags.open) && !continued.contains(tags.close)
        {
            Thinking::Opened(tags)
        } else if prompt.trim_end().ends_with(tags.close) || !continued.is_empty() {
            Thinking::Closed(tags)
        } else {
            Thinking::Possible(tags)
        }
    }
}

/// The first form in which the template takes these messages and shows the text and the images of each.
fn fitting_form<'a>(template: &Template, input: &Input, today: Date, image_token: Option<&'a str>) -> Result<Form<'a>> {
    let probe = Probe::new(&input.messages);
    let mut variables = input.variables.clone();
    let mut first_error = None;
    let mut second_best = None;
    for form in Form::all(image_token) {
        variables.insert("messages".into(), form.apply(probe.messages.clone()).into());
        let error = match template.attempt(&variables, today) {
            Ok(text) if image_token.is_some_and(|token| text.matches(token).count() != probe.images) => {
                error!(TemplateFailed, "the model's chat template does not show each image once; {WAY_OUT}")
            }
            Ok(text) => match probe.examine(&text) {
                Showing::All => return Ok(form),
                Showing::ResultTooEarly => {
                    second_best.get_or_insert(form);
                    continue;
                }
                Showing::Drops(index) => {
                    let role = input.messages[index]["role"].as_str().unwrap_or_default();
                    error!(TemplateFailed, "the model's chat template drops the text of a {role} message; {WAY_OUT}")
                }
            },
            Err(Failure::Raised(error)) => error,
            Err(Failure::Exhausted(error)) => return Err(error),
        };
        first_error.get_or_insert(error);
    }
    second_best.ok_or_else(|| first_error.expect("there are forms"))
}

fn render(template: &Template, input: Input, form: Form<'_>, chat: Chat<'_>) -> Result<String> {
    let Input { mut messages, mut variables } = input;
    // Protected text has digits after every mark, so this stands nowhere else.
    let end_of_text = format!("{MARK}.");
    if chat.ending == Ending::LastText
        && let Some(last) = messages.last_mut()
    {
        turns::append(last, "", &format!("{end_of_text} "));
    }
    variables.insert("messages".into(), form.apply(messages).into());
    let text = template.render(&variables, chat.today)?;
    if chat.ending != Ending::LastText {
        return Ok(text);
    }
    let lost = || error!(TemplateFailed, "the model's chat template drops the end of the message to be continued");
    let (before, after) = text.rsplit_once(&end_of_text).ok_or_else(lost)?;
    // A template that trims messages has never shown the model one that ends in white space.
    Ok(if after.starts_with(' ') { before } else { before.trim_end() }.to_owned())
}
