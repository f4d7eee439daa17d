//! Questions about text, which are answered without running the model.

use super::fields::Field;
use crate::error::Result;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    Count,
    Render,
    Tokenize,
    Detokenize,
}

impl Query {
    pub const ALL: [Self; 4] = [Self::Count, Self::Render, Self::Tokenize, Self::Detokenize];

    /// Below `/v1`.
    pub fn path(self) -> &'static str {
        match self {
            Self::Count => "/chat/count",
            Self::Render => "/chat/render",
            Self::Tokenize => "/tokenize",
            Self::Detokenize => "/detokenize",
        }
    }
}

/// The body is spelt as llama-server's is.
pub fn text_to_tokenize(body: &Value) -> Result<&str> {
    Field::root(body).get("content").require("a string", Value::as_str)
}

pub fn tokens_to_detokenize(body: &Value, vocabulary: usize) -> Result<Vec<u32>> {
    let tokens = Field::root(body).get("tokens");
    tokens.require("a list of token ids", Value::as_array)?;
    tokens.token_ids(vocabulary)
}
