//! The field that lets another engine go on with a request. docs/sharing.md describes it.

use super::fields::Field;
use crate::error::Result;
use serde_json::Value;

/// The name of the field, in a request and in its chunks.
pub const RESUME: &str = "samebit_resume";

/// All that an engine would otherwise choose by itself, and what earlier engines have answered.
pub struct Resume {
    /// Stands in for the engine's own randomness: the reply's id, and the seed of a request that has none.
    pub entropy: u64,
    /// Stands in for the engine's clock.
    pub unix_seconds: u64,
    /// Of the engine that the tokens came from.
    pub identity: Option<String>,
    /// Each choice's answer so far.
    pub token_ids: Vec<Vec<u32>>,
}

impl Resume {
    pub(super) fn parse(body: &Field<'_>, vocabulary: usize) -> Result<Option<Self>> {
        let field = body.get(RESUME);
        if field.object()?.is_none() {
            return Ok(None);
        }
        let answers = field.get("token_ids");
        answers.read("a list", Value::as_array)?;
        Ok(Some(Self {
            entropy: field.get("entropy").require("a whole number", Value::as_u64)?,
            unix_seconds: field.get("time").require("a time in whole seconds", Value::as_u64)?,
            identity: field.get("identity").read("a string", Value::as_str)?.map(str::to_owned),
            token_ids: answers.items().map(|answer| answer.token_ids(vocabulary)).collect::<Result<_>>()?,
        }))
    }
}
