//! From tokens to the text of an answer: whole characters, then stop strings, then reasoning, then calls.

use super::reasoning::{ReasoningSplitter, Thinking};
use super::stop::StopFilter;
use super::{CallParser, Delta, Tokenizer};

/// What a request may change about its answer's text.
#[derive(Clone, Copy, Default)]
pub struct TextOptions {
    pub spells_control_tokens: bool,
    /// Whether the stop string or stop token that ends an answer is part of it.
    pub keeps_stop: bool,
    /// Nothing but a grammar or a limit ends an answer that has fewer tokens.
    pub min_tokens: usize,
}

pub struct AnswerDecoder {
    options: TextOptions,
    /// Some vocabularies make tags control tokens, which would otherwise show as nothing.
    markers: Vec<&'static str>,
    calls: Option<CallParser>,
    /// The start of a character whose other bytes are still to come.
    incomplete: Vec<u8>,
    stops: StopFilter,
    splitter: ReasoningSplitter,
    characters: usize,
    tokens: usize,
    reasoning_tokens: usize,
}

impl AnswerDecoder {
    pub fn new(stops: &[String], thinking: Thinking) -> Self {
        let (stops, splitter) = (StopFilter::new(stops), ReasoningSplitter::new(thinking));
        let markers = thinking.tags().into_iter().flat_map(|tags| [tags.opener, tags.close]).collect();
        Self {
            options: TextOptions::default(),
            markers,
            calls: None,
            incomplete: Vec::new(),
            stops,
            splitter,
            characters: 0,
            tokens: 0,
            reasoning_tokens: 0,
        }
    }

    pub fn with_options(mut self, options: TextOptions) -> Self {
        self.stops.keeps_stop = options.keeps_stop;
        Self { options, ..self }
    }

    /// For an answer under a grammar, which has to see the same text.
    pub fn guided(self, markers: Vec<&'static str>, calls: Option<CallParser>) -> Self {
        Self { markers, calls, ..self }
    }

    pub fn has_called(&self) -> bool {
        self.calls.as_ref().is_some_and(CallParser::has_called)
    }

    /// Returns what the token makes certain, and whether it completed a stop string.
    pub fn push_token(&mut self, tokenizer: &Tokenizer, token: u32) -> (Delta, bool) {
        let spelling = tokenizer.spelling(token);
        let shown =
            if self.options.spells_control_tokens { spelling } else { tokenizer.shown_bytes(token, &self.markers) };
        if shown.is_empty() && self.may_stop() {
            self.stops.push_hidden(&String::from_utf8_lossy(spelling));
        }
        self.push_bytes(shown)
    }

    fn may_stop(&self) -> bool {
        self.tokens >= self.options.min_tokens
    }

    /// Bytes that can never be UTF-8 become U+FFFD.
    pub fn push_bytes(&mut self, bytes: &[u8]) -> (Delta, bool) {
        self.incomplete.extend_from_slice(bytes);
        let tail = self.incomplete.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let can_complete = str::from_utf8(tail).is_err_and(|cause| cause.error_len().is_none());
        let complete = self.incomplete.len() - if can_complete { tail.len() } else { 0 };
        let text = String::from_utf8_lossy(&self.incomplete[..complete]);
        self.characters += text.chars().count();
        let (text, stopped) = if self.may_stop() { self.stops.push(&text) } else { (text.into_owned(), false) };
        self.incomplete.drain(..complete);

        let mut delta = self.splitter.push(&text);
        self.calls.iter_mut().for_each(|parser| parser.push(&mut delta));
        self.tokens += 1;
        if self.splitter.is_before_answer() {
            self.reasoning_tokens = self.tokens;
        }
        (delta, stopped)
    }

    /// Releases what was held back. A character that the end cut in two is dropped.
    pub fn finish(&mut self) -> Delta {
        let mut delta = self.splitter.finish(&self.stops.finish());
        self.calls.iter_mut().for_each(|parser| parser.finish(&mut delta));
        delta
    }

    /// Whether a block of reasoning is open.
    pub fn is_reasoning(&self) -> bool {
        self.splitter.is_open()
    }

    /// Forgets the start of a character whose other bytes will not come.
    pub fn drop_cut_character(&mut self) {
        self.incomplete.clear();
    }

    /// How many characters the tokens so far have made, shown or held back.
    pub fn characters(&self) -> usize {
        self.characters
    }

    /// How many tokens came before the answer proper.
    pub fn reasoning_tokens(&self) -> usize {
        self.reasoning_tokens
    }
}
