//! From messages and tools to a prompt.

use super::reasoning::{Tags, Thinking};
use super::token_set::TokenSet;
use super::tools::{CallSyntax, ToolSupport};
use super::{Date, Template, Tokenizer, literal};
use crate::error::{Error, Result, error};
use crate::vocabulary::{TokenKind, Vocabulary};
use serde_json::{Map, Value as Json};
use std::sync::OnceLock;

/// A model's way of turning messages into tokens.
pub struct ChatFormat {
    /// A model whose template is absent or broken still does raw completions, so the error waits for a chat.
    template: Result<Template>,
    /// `bos_token` and `eos_token`.
    token_names: Map<String, Json>,
    /// Control tokens, and added tokens that the template uses as markers.
    markers: TokenSet,
    /// The same without the reasoning tags, which templates look for in the assistant's earlier turns.
    assistant_markers: TokenSet,
    tags: Option<Tags>,
    pub call_syntax: &'static CallSyntax,
    /// Found out by the first request that needs it.
    tool_support: OnceLock<ToolSupport>,
}

pub struct ChatPrompt {
    /// For [`Tokenizer::encode_protected`].
    pub text: String,
    pub thinking: Thinking,
}

impl ChatFormat {
    pub fn with_tokenizer(mut vocabulary: Vocabulary) -> Result<(Tokenizer, Self)> {
        let (source, named) = (vocabulary.chat_template.take(), [vocabulary.bos, vocabulary.eos]);
        let tokenizer = Tokenizer::new(vocabulary)?;
        let chat = Self::new(source.as_deref(), named, &tokenizer);
        Ok((tokenizer, chat))
    }

    /// Why chat cannot work, if it cannot.
    pub fn problem(&self) -> Option<&Error> {
        self.template.as_ref().err()
    }

    fn new(source: Option<&str>, [bos, eos]: [Option<u32>; 2], tokenizer: &Tokenizer) -> Self {
        let absent =
            || error!(NoChatTemplate, "this model has no chat template; use completions, or an instruct model");
        let is_marker = |text: &str| text.starts_with(['<', '[']) && source.is_some_and(|source| source.contains(text));
        let tags = [Tags::CHANNEL, Tags::THINK].into_iter().find(|tags| {
            tokenizer.special_tokens().any(|token| tags.has_token(token.2))
                || is_marker(tags.opener)
                || is_marker(tags.close)
        });
        let is_tag = |text: &[u8]| tags.is_some_and(|tags| tags.has_token(text));
        let markers: Vec<_> = tokenizer
            .special_tokens()
            .filter(|&(_, kind, text)| {
                kind == TokenKind::Control || is_tag(text) || str::from_utf8(text).is_ok_and(is_marker)
            })
            .map(|(id, _, text)| (text, id))
            .collect();
        let name = |id: Option<u32>| Some(Json::from(String::from_utf8_lossy(tokenizer.spelling(id?))));
        let token_names = [("bos_token", bos), ("eos_token", eos)];
        Self {
            template: source.ok_or_else(absent).and_then(Template::new),
            token_names: token_names.into_iter().filter_map(|(key, id)| Some((key.to_owned(), name(id)?))).collect(),
            tags,
            call_syntax: CallSyntax::of(source.unwrap_or_default(), |text| {
                tokenizer.special_tokens().any(|token| token.2 == text.as_bytes())
            }),
            tool_support: OnceLock::new(),
            assistant_markers: TokenSet::new(markers.iter().copied().filter(|marker| !is_tag(marker.0))),
            markers: TokenSet::new(markers.into_iter()),
        }
    }

    /// The tags of reasoning and of calls.
    pub fn markers(&self) -> Vec<&'static str> {
        self.tags
            .into_iter()
            .flat_map(|tags| [tags.opener, tags.close])
            .chain(self.call_syntax.markers.iter().copied())
            .collect()
    }

    /// Only the template's own text yields control tokens, and nothing is added to it.
    pub fn prompt(
        &self,
        messages: &[Json],
        tools: &[Json],
        kwargs: &Map<String, Json>,
        today: Date,
    ) -> Result<ChatPrompt> {
        let template = self.template.as_ref().map_err(Error::clone)?;
        let mut base = self.token_names.clone();
        base.insert("add_generation_prompt".into(), true.into());
        base.extend(["tools", "documents"].map(|name| (name.to_owned(), Json::Null)));
        let mut variables = base.clone();
        variables.extend(kwargs.iter().map(|(name, value)| (name.clone(), protected(value, &self.markers))));
        let messages = messages.iter().map(|message| {
            protected(message, if message["role"] == "assistant" { &self.assistant_markers } else { &self.markers })
        });
        let mut messages: Vec<_> = messages.collect();
        if !tools.is_empty()
            || messages.iter().any(|message| message["role"] == "tool" || message["tool_calls"].is_array())
        {
            let support = self.tool_support.get_or_init(|| ToolSupport::probe(template, self.call_syntax, &base));
            let tools = tools.iter().map(|tool| protected(tool, &self.markers)).collect();
            variables.insert("tools".into(), support.adapt(&mut messages, tools));
        }
        variables.insert("messages".into(), messages.into());

        let text = template.render(&variables, today)?;
        let thinking = match self.tags {
            None => Thinking::Never,
            Some(tags) if text.trim_end().ends_with(tags.open) => Thinking::Opened(tags),
            Some(tags) if text.trim_end().ends_with(tags.close) => Thinking::Closed(tags),
            Some(tags) => Thinking::Possible(tags),
        };
        Ok(ChatPrompt { text, thinking })
    }
}

fn protected(json: &Json, markers: &TokenSet) -> Json {
    match json {
        Json::String(text) => literal::protect(text, markers).into(),
        Json::Array(items) => items.iter().map(|item| protected(item, markers)).collect(),
        Json::Object(fields) => {
            fields.iter().map(|(key, field)| (literal::protect(key, markers), protected(field, markers))).collect()
        }
        other => other.clone(),
    }
}
