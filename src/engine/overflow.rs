//! Chooses the turns that a chat drops under `context_overflow: "drop_oldest"`.
//!
//! Dropping a turn changes the prompt's start, so all of it is computed again. Turns therefore go in large steps. The
//! steps are measured from the chat's first turn, so a longer chat has the same ones, and no engine keeps any state.

use crate::error::Result;
use serde_json::Value;
use std::ops::Range;

/// How many tokens of a context the prompt may take, once the answer has its share.
pub fn prompt_room(context: usize, max_tokens: usize) -> usize {
    // Many clients ask for a whole context's worth by default.
    let reserved = if max_tokens == usize::MAX { context / 4 } else { max_tokens.min(context / 2) };
    context - reserved.max(1)
}

pub struct History<'a> {
    pub messages: &'a [Value],
    /// The tokens that the messages may take.
    pub room: usize,
    /// Roughly, the tokens of the message of an index.
    pub size: &'a dyn Fn(usize) -> usize,
    /// Whether the prompt without these messages is short enough.
    pub fits_without: &'a dyn Fn(Range<usize>) -> Result<bool>,
}

impl History<'_> {
    /// The messages to drop. If nothing is enough, that is all but the system's and the last turn.
    pub fn oldest(&self) -> Result<Range<usize>> {
        let first = self.messages.iter().take_while(|message| message["role"] == "system").count();
        if (self.fits_without)(first..first)? {
            return Ok(first..first);
        }
        let cuts = self.cuts(first);
        let mut candidates = &cuts[..];
        while candidates.len() > 1 {
            let (early, late) = candidates.split_at(candidates.len() / 2);
            candidates = if (self.fits_without)(first..early[early.len() - 1])? { early } else { late };
        }
        Ok(first..candidates.first().copied().unwrap_or(first))
    }

    /// Where the kept messages may start: after each large step, and after the last of those at every turn.
    fn cuts(&self, first: usize) -> Vec<usize> {
        let system: usize = (0..first).map(self.size).sum();
        let step = self.room.saturating_sub(system) * 2 / 3;
        let mut cuts = Vec::new();
        let mut since_cut = Vec::new();
        let mut tokens = 0;
        for index in first + 1..self.messages.len() {
            tokens += (self.size)(index - 1);
            if !self.starts_turn(index) {
                continue;
            }
            since_cut.push(index);
            if tokens >= step {
                cuts.push(index);
                since_cut.clear();
                tokens = 0;
            }
        }
        cuts.append(&mut since_cut);
        cuts
    }

    /// A user's message starts a turn, unless it stands between a call and its result.
    fn starts_turn(&self, index: usize) -> bool {
        let precedes_result = self.messages.get(index + 1).is_some_and(|next| next["role"] == "tool");
        let follows_call = self.messages[index - 1]["tool_calls"].is_array();
        self.messages[index]["role"] == "user" && !precedes_result && !follows_call
    }
}
