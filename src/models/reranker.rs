//! A cross-encoder: an encoder that reads a query and a document together, and makes a score of its first token's row.

use super::{Dense, Embedding, Pooling, Settings};
use crate::error::{Result, bail};
use crate::format::Tensor;

/// BERT calls the first its pooler.
pub const HEAD_TENSORS: [&str; 2] = ["cls", "cls.output"];

/// Makes an encoder a reranker if it has the tensors of one. GGUF files seldom say so in any other way.
pub fn find_reranker(settings: &mut Settings, tensors: &[Tensor]) -> Result<()> {
    let Some(embedding) = &mut settings.embedding else { return Ok(()) };
    let rows = |name: &str| tensors.iter().find(|tensor| tensor.name == name).map(|tensor| tensor.rows);
    let hidden = match (rows("cls.weight"), rows("cls.output.weight")) {
        (None, None) => return Ok(()),
        (_, Some(labels @ 2..)) => {
            bail!(UnsupportedArchitecture, "the model is a classifier with {labels} labels; a reranker has one")
        }
        (Some(hidden), Some(_)) => hidden,
        _ => bail!(
            UnsupportedArchitecture,
            "the reranker's head lacks a layer, as it does where llama.cpp's converter has dropped BERT's pooler; \
             load the model's folder"
        ),
    };
    *embedding = Embedding {
        dense: [Some(Dense { rows: hidden, has_tanh: true }), Some(Dense { rows: 1, has_tanh: false })],
        reranks: true,
        token_types: rows("token_types.weight").unwrap_or(1),
        is_bidirectional: embedding.is_bidirectional,
        ..Embedding::new(Pooling::First, false)
    };
    Ok(())
}
