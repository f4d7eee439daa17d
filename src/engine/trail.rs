//! What a stream's chunks carry so that another engine can go on after any of them.

use crate::api::Info;
use crate::error::{Result, bail};
use crate::request::{Event, RESUME, Resume};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub struct Trail {
    model_digest: String,
    context_length: usize,
    /// By choice, the tokens that have made no chunk yet, such as the first bytes of a character.
    unreported: BTreeMap<usize, Vec<u32>>,
}

impl Trail {
    /// Refuses to go on with another model's answer.
    pub fn new(info: &Info, resume: &Resume) -> Result<Self> {
        let trail = Self {
            model_digest: info.model_digest.clone(),
            context_length: info.context_length,
            unreported: BTreeMap::new(),
        };
        let own = trail.identity(&info.system_fingerprint);
        if let Some(other) = resume.identity.as_ref().filter(|&other| *other != own) {
            bail!(
                ModelMismatch,
                "the answer began with {other:.100} and cannot go on with {own}; the fingerprint, the model and the \
                 context length must be the same"
            );
        }
        Ok(trail)
    }

    /// Engines with the same one give the same answers.
    fn identity(&self, fingerprint: &str) -> String {
        format!("{fingerprint}/{}/{}", self.model_digest, self.context_length)
    }

    /// The tokens go on the event's last chunk, so that whoever knows a token has all of its text.
    pub fn mark(&mut self, event: &Event, chunks: &mut [Value], fingerprint: &str) {
        if event.progress.is_some() {
            return;
        }
        let identity = self.identity(fingerprint);
        let tokens = self.unreported.entry(event.choice).or_default();
        tokens.extend(event.token);
        if let Some(last) = chunks.iter_mut().rfind(|chunk| chunk["choices"][0].is_object()) {
            last[RESUME] = json!({ "identity": identity, "token_ids": std::mem::take(tokens) });
        }
    }
}
