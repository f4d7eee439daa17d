//! Reranking, as Cohere, Jina, llama-server and vLLM spell it: the request and the reply.

use super::fields::Field;
use super::unsupported;
use crate::error::Result;
use crate::exact::{rank, ranked_id};
use serde_json::{Value, json};

const MAX_DOCUMENTS: usize = 2048;

pub struct RerankRequest {
    pub query: String,
    pub documents: Vec<String>,
    pub prompt_name: Option<String>,
    pub max_document_tokens: usize,
    pub truncates: bool,
    pub top_n: usize,
    pub returns_documents: bool,
}

impl RerankRequest {
    pub fn parse(body: &Value) -> Result<Self> {
        let body = Field::root(body);
        body.get("model").read("a string", Value::as_str)?;
        unsupported::refuse(&body, unsupported::OF_RERANKING)?;
        let query = body.get("query").require("a string", Value::as_str)?.to_owned();
        let list = body.get("documents");
        let expected = format!("a list of at most {MAX_DOCUMENTS}");
        list.require(&expected, |list| list.as_array().filter(|list| list.len() <= MAX_DOCUMENTS))?;
        let mut documents = Vec::new();
        for item in list.items() {
            let text =
                item.require("a string, or an object with a text", |item| item.as_str().or(item["text"].as_str()));
            documents.push(text?.to_owned());
        }
        // vLLM's clients send 0 for no limit.
        let limit =
            |name| Ok::<_, crate::Error>(body.get(name).limit()?.filter(|&limit| limit > 0).unwrap_or(usize::MAX));
        Ok(Self {
            query,
            documents,
            prompt_name: body.get("prompt_name").read("a string", Value::as_str)?.map(str::to_owned),
            max_document_tokens: limit("max_tokens_per_doc")?,
            truncates: body.first_of(&["truncation", "truncate"]).flag()?.unwrap_or(true),
            top_n: limit("top_n")?,
            returns_documents: body.get("return_documents").flag()?.unwrap_or(false),
        })
    }
}

/// What a reply needs of its request.
pub struct Ranking {
    pub top_n: usize,
    /// Empty, unless they are to be returned.
    pub documents: Vec<String>,
}

impl Ranking {
    /// Best first, and equal scores in the documents' order. `truncated` has a flag for each document.
    pub fn results(&self, scores: &[f32], truncated: &[bool]) -> Value {
        let mut ranks: Vec<_> = scores.iter().enumerate().map(|(index, &score)| rank(score, index)).collect();
        ranks.sort_unstable();
        let results = ranks.into_iter().rev().take(self.top_n).map(ranked_id).map(|index| {
            let mut result = json!({ "index": index, "relevance_score": f64::from(scores[index]) });
            if let Some(text) = self.documents.get(index) {
                result["document"] = json!({ "text": text });
            }
            if truncated[index] {
                result["truncated"] = true.into();
            }
            result
        });
        results.collect()
    }
}
