//! Joins a query with each document, as a cross-encoder reads them.

use super::embed::Texts;
use super::model::Model;
use crate::error::{Error, Result, error};
use crate::models::Embedding;
use crate::request::RerankRequest;

/// Only a document is ever cut, since scores can be compared only if every pair has the same query.
pub fn pairs(model: &Model, settings: Embedding, request: &RerankRequest) -> Result<Texts> {
    let tokenizer = &model.tokenizer;
    let most = model.info().context_length;
    let pair = tokenizer.pair.expect("a reranker loads only with a way to join a pair");
    let closing = tokenizer.closing();
    let closing = closing.as_slice();

    let prefix = tokenizer.prefixes.find(request.prompt_name.as_deref())?;
    let mut query = tokenizer.encode_text(&[prefix, &request.query].concat());
    query.extend(closing.repeat(pair.separators));
    let fixed = query.len() + closing.len();
    if fixed >= most {
        return Err(too_long("the query, with a document of one token,", fixed + 1, most).with_param("query"));
    }

    let mut texts = Vec::new();
    let mut truncated = Vec::new();
    for (index, document) in request.documents.iter().enumerate() {
        let tokens = tokenizer.encode_text(document);
        let tokens = &tokens[usize::from(tokenizer.opening().is_some())..];
        let wanted = tokens.len().min(request.max_document_tokens);
        if fixed + wanted > most && !request.truncates {
            return Err(
                too_long(&format!("document {index}, with the query,"), fixed + wanted, most).with_param("documents")
            );
        }
        let kept = wanted.min(most - fixed);
        texts.push([&query, &tokens[..kept], closing].concat());
        truncated.push(kept < tokens.len());
    }
    Ok(Texts { settings, texts, truncated, dimensions: 1, second_text: pair.has_types.then_some(query.len()) })
}

fn too_long(subject: &str, tokens: usize, most: usize) -> Error {
    error!(ContextLengthExceeded, "{subject} has {tokens} tokens, and the model takes {most}; shorten it")
        .with_overflow(tokens, most)
}
