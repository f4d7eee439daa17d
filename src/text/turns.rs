//! The forms that a chat's messages can take, for templates that refuse or drop them as they were sent.

use serde_json::{Value, json};

/// Stands for an image in a message's text. Protected text has digits after every `literal::MARK`, so no user can type it.
pub const IMAGE: &str = "\u{fdd0}#";

#[derive(Clone, Copy)]
pub struct Form<'a> {
    /// The images' placeholder, for a template that takes no image parts and gets it as text.
    inlined_token: Option<&'a str>,
    turns: Turns,
    /// Whether a message's content is a list of parts, as multimodal templates want it.
    has_parts: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Turns {
    AsSent,
    /// An assistant's text is a turn of its own, before its calls.
    TextApartFromCalls,
    /// After any system message, the user and the assistant take turns.
    Alternating,
    /// The same, and the user says what the system did.
    WithoutSystem,
}

impl<'a> Form<'a> {
    /// Those that change least come first. A chat with images has an `image_token`.
    pub fn all(image_token: Option<&'a str>) -> Vec<Self> {
        let mut forms = Vec::new();
        for inlined_token in std::iter::once(None).chain(image_token.map(Some)) {
            for turns in [Turns::AsSent, Turns::TextApartFromCalls, Turns::Alternating, Turns::WithoutSystem] {
                forms.extend([false, true].map(|has_parts| Self { inlined_token, turns, has_parts }));
            }
        }
        forms
    }

    pub fn apply(self, messages: Vec<Value>) -> Vec<Value> {
        let mut messages = match self.turns {
            Turns::AsSent => messages,
            Turns::TextApartFromCalls => text_apart_from_calls(messages),
            Turns::Alternating | Turns::WithoutSystem => alternating(messages, self.turns == Turns::Alternating),
        };
        for message in &mut messages {
            if let Some(token) = self.inlined_token {
                message["content"] = text_of(message).replace(IMAGE, token).into();
            }
            if self.has_parts || text_of(message).contains(IMAGE) {
                message["content"] = parts(text_of(message));
            }
        }
        messages
    }
}

fn parts(text: &str) -> Value {
    let mut parts = Vec::new();
    for (index, piece) in text.split(IMAGE).enumerate() {
        if index > 0 {
            parts.push(json!({ "type": "image" }));
        }
        if !piece.is_empty() || text.is_empty() {
            parts.push(json!({ "type": "text", "text": piece }));
        }
    }
    parts.into()
}

/// A message with images comes with a list of the texts around them. This makes one text of those, once they are protected.
pub fn join_around_images(message: &mut Value) {
    if let Some(texts) = message["content"].as_array() {
        message["content"] = texts.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(IMAGE).into();
    }
}

pub fn text_of(message: &Value) -> &str {
    message["content"].as_str().unwrap_or_default()
}

/// Adds `text` to a message, with `separator` between the two unless one is empty.
pub fn append(message: &mut Value, separator: &str, text: &str) {
    if let Value::String(content) = &mut message["content"] {
        if !content.is_empty() && !text.is_empty() {
            *content += separator;
        }
        *content += text;
    }
}

fn text_apart_from_calls(messages: Vec<Value>) -> Vec<Value> {
    let mut turns = Vec::new();
    for mut message in messages {
        if message["tool_calls"].is_array() && !text_of(&message).is_empty() {
            turns.push(json!({ "role": "assistant", "content": text_of(&message) }));
            message["content"] = "".into();
        }
        turns.push(message);
    }
    turns
}

fn alternating(messages: Vec<Value>, keeps_system: bool) -> Vec<Value> {
    let mut turns: Vec<Value> = Vec::new();
    for mut message in messages {
        let has_begun = turns.last().is_some_and(|last| last["role"] != "system");
        if message["role"] == "system" && (has_begun || !keeps_system) {
            message["role"] = "user".into();
        }
        if message["role"] == "assistant" && !has_begun {
            turns.push(json!({ "role": "user", "content": "" }));
        }
        match turns.last_mut() {
            Some(last) if last["role"] == message["role"] && last["role"] != "tool" && last["tool_calls"].is_null() => {
                append(last, "\n\n", text_of(&message));
                if let Some(calls) = message.get_mut("tool_calls") {
                    last["tool_calls"] = calls.take();
                }
            }
            _ => turns.push(message),
        }
    }
    turns
}

/// Messages whose texts are numbers, which survive whatever a template does to case, spaces and quotes.
pub struct Probe {
    pub messages: Vec<Value>,
    /// The indices of those that have text.
    with_text: Vec<usize>,
    pub images: usize,
}

/// A message's number is its index between two of these.
const FENCE: &str = "98989";

impl Probe {
    pub fn new(messages: &[Value]) -> Self {
        let mut probe = Self { messages: messages.to_vec(), with_text: Vec::new(), images: 0 };
        for (index, message) in probe.messages.iter_mut().enumerate() {
            if !text_of(message).trim().is_empty() {
                let images = text_of(message).matches(IMAGE).count();
                // The number stands twice, for a template that cuts a little off one end.
                message["content"] = (IMAGE.repeat(images) + &format!("{FENCE}0{index:o}0{FENCE} ").repeat(2)).into();
                probe.images += images;
                probe.with_text.push(index);
            }
        }
        probe
    }

    pub fn examine(&self, prompt: &str) -> Showing {
        let mut places = vec![None; self.messages.len()];
        for (place, piece) in prompt.split(FENCE).enumerate() {
            let digits = piece.strip_prefix('0').and_then(|rest| rest.strip_suffix('0'));
            let index = digits.and_then(|digits| usize::from_str_radix(digits, 8).ok());
            if let Some(first_place) = index.and_then(|index| places.get_mut(index)) {
                first_place.get_or_insert(place);
            }
        }
        if let Some(&index) = self.with_text.iter().find(|&&index| places[index].is_none()) {
            return Showing::Drops(index);
        }
        let is_swapped = |pair: &[usize]| self.messages[pair[1]]["role"] == "tool" && places[pair[1]] < places[pair[0]];
        if self.with_text.windows(2).any(is_swapped) { Showing::ResultTooEarly } else { Showing::All }
    }
}

/// What a template has made of a probe.
pub enum Showing {
    All,
    /// A result stands before the text that came with its call. Gemma 4's template then closes the turn, and opens none.
    ResultTooEarly,
    /// The index of the first message whose text is missing.
    Drops(usize),
}
