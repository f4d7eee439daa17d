//! OpenAI's embeddings: the request and the reply.

use super::fields::Field;
use super::parse::{Prompt, prompts};
use super::{Ranking, unsupported};
use crate::error::Result;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

const MAX_INPUTS: usize = 2048;

pub struct EmbeddingRequest {
    pub inputs: Vec<Prompt>,
    /// How many of a vector's first numbers are wanted.
    pub dimensions: usize,
    pub prompt_name: Option<String>,
    pub truncates: bool,
    pub is_base64: bool,
}

impl EmbeddingRequest {
    pub fn parse(body: &Value, vocabulary: usize, width: usize) -> Result<Self> {
        let body = Field::root(body);
        body.get("model").read("a string", Value::as_str)?;
        unsupported::refuse(&body, unsupported::OF_EMBEDDINGS)?;
        let is_base64 = body.get("encoding_format").read("float or base64", |format| {
            format.as_str().filter(|name| ["float", "base64"].contains(name)).map(|name| name == "base64")
        })?;
        Ok(Self {
            inputs: prompts(&body.get("input"), vocabulary, MAX_INPUTS)?,
            dimensions: body.get("dimensions").count(1..=width)?.unwrap_or(width),
            prompt_name: body.get("prompt_name").read("a string", Value::as_str)?.map(str::to_owned),
            truncates: body.get("truncate").flag()?.unwrap_or(false),
            is_base64: is_base64.unwrap_or(false),
        })
    }
}

/// How a reply spells each text's vector.
pub enum VectorForm {
    Floats,
    Base64,
    /// A reranker's vector is one score.
    Ranked(Ranking),
}

pub struct EmbeddingReply {
    pub model: String,
    pub fingerprint: String,
    pub form: VectorForm,
    /// For each text, whether its end was cut off.
    pub truncated: Vec<bool>,
}

impl EmbeddingReply {
    pub fn whole<'a>(&self, vectors: impl Iterator<Item = &'a [f32]>, tokens: usize) -> Value {
        let usage = json!({ "prompt_tokens": tokens, "total_tokens": tokens });
        let mut reply =
            json!({ "object": "list", "model": self.model, "system_fingerprint": self.fingerprint, "usage": usage });
        if let VectorForm::Ranked(ranking) = &self.form {
            reply["results"] = ranking.results(&vectors.flatten().copied().collect::<Vec<_>>(), &self.truncated);
        } else {
            reply["data"] = vectors.enumerate().map(|(index, vector)| self.entry(index, vector)).collect();
        }
        reply
    }

    /// Numbers are written as the equal f64, so that any JSON reader gets the f32's exact value.
    fn entry(&self, index: usize, vector: &[f32]) -> Value {
        let mut entry = json!({ "object": "embedding", "index": index });
        entry["embedding"] = match self.form {
            VectorForm::Base64 => {
                BASE64_STANDARD.encode(vector.iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>()).into()
            }
            _ => vector.iter().map(|&number| f64::from(number)).collect(),
        };
        if self.truncated[index] {
            entry["truncated"] = true.into();
        }
        entry
    }
}
