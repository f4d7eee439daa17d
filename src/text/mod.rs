//! Between text and tokens: the tokenizer, chat templates, and the decoding of an answer as it arrives.

mod answer;
mod bpe;
mod charsmap;
mod chat;
mod date;
mod delta;
mod jinja_value;
mod literal;
mod markers;
mod python_json;
mod reasoning;
mod split;
mod stop;
mod template;
mod token_set;
mod tokenizer;
mod tools;
mod turns;
mod unigram;
mod word_piece;

pub use answer::{AnswerDecoder, TextOptions};
pub use chat::{Chat, ChatFormat, ChatPrompt, Ending};
pub use date::Date;
pub use delta::{CallDelta, Delta};
pub use reasoning::{Tags, Thinking};
pub use template::Template;
pub use tokenizer::{Tokenizer, too_long};
pub use tools::{CallParser, CallSyntax, GEMMA_QUOTE, Notation, ParameterTypes, Types, xml};

/// Writes bytes that are only part of a character as `\xNN`, which keeps such tokens apart.
pub fn escape_invalid(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
