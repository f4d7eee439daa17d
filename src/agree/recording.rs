//! What one route answered, as the report stores it.

use super::token::Token;
use super::{MatchBy, Settings};
use crate::error::{Result, bail, error};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What one route answered.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recording {
    pub label: String,
    pub device: Option<String>,
    pub model: Option<String>,
    pub system_fingerprint: Option<String>,
    /// By prompt, then by repeat.
    pub(super) answers: Vec<Vec<Vec<Token>>>,
}

impl Recording {
    pub fn new(label: &str, device: Option<&str>) -> Self {
        let device = device.map(str::to_owned);
        Self { label: label.to_owned(), device, model: None, system_fingerprint: None, answers: Vec::new() }
    }

    /// Keeps the reply to the next of [`Settings::requests`].
    pub fn record(&mut self, settings: &Settings, reply: &Value) -> Result<()> {
        let choice = &reply["choices"][0];
        let entries = choice["logprobs"]["content"].as_array().map_or(&[][..], Vec::as_slice);
        if entries.is_empty() && reply["usage"]["completion_tokens"] != 0 {
            bail!(
                UpstreamFailed,
                "the reply has no logprobs, so there is nothing to compare; does the server support them?"
            );
        }
        let tokens = entries.iter().map(Token::from_entry).collect::<Option<Vec<_>>>();
        let mut tokens =
            tokens.ok_or_else(|| error!(UpstreamFailed, "a logprobs entry of the reply lacks its token or logprob"))?;
        // Some servers list the token that ended the answer, and some do not.
        tokens.pop_if(|last| choice["finish_reason"] == "stop" && last.text.is_empty());

        self.model = reply["model"].as_str().map(str::to_owned);
        self.system_fingerprint = reply["system_fingerprint"].as_str().map(str::to_owned);
        match self.answers.last_mut() {
            Some(repeats) if repeats.len() < settings.repeat => repeats.push(tokens),
            _ => self.answers.push(vec![tokens]),
        }
        Ok(())
    }

    pub(super) fn repeats(&self) -> usize {
        self.answers.first().map_or(0, Vec::len)
    }

    /// Every prompt's answer in one repeat.
    pub(super) fn run(&self, repeat: usize) -> Vec<&[Token]> {
        self.answers.iter().map(|repeats| &repeats[repeat][..]).collect()
    }

    pub(super) fn check(&self, prompts: usize, match_by: MatchBy) -> Result<()> {
        let is_whole =
            self.answers.len() == prompts && self.answers.iter().all(|repeats| repeats.len() == self.repeats());
        if !is_whole || self.repeats() == 0 {
            bail!(InvalidOption, "some of its answers are missing");
        }
        let tokens = || self.answers.iter().flatten().flatten();
        if tokens().next().is_none() {
            bail!(UpstreamFailed, "every answer is empty, so there are no logprobs to compare");
        }
        if match_by == MatchBy::Id && tokens().any(|token| token.id.is_none()) {
            bail!(InvalidOption, "its logprobs carry no token ids; use --match-by text");
        }
        Ok(())
    }
}
