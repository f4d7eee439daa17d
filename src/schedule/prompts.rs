//! The prompt cache: token sequences whose pages are kept until their room is needed.

use super::RequestId;
use super::pages::{PageTable, tiles};
use crate::exact::ATTENTION_TILE;
use crate::plan::AdapterId;
use std::collections::VecDeque;

/// A lookup reads every entry, so their number is bounded whatever the room.
pub const MAX_ENTRIES: usize = 1024;

/// Which sequences may reuse an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// All that have this adapter.
    Everyone(Option<AdapterId>),
    /// The choices of one prompt of a request with `cache_prompt: false`, for as long as one of them is left.
    Only { request: RequestId, prompt: usize },
}

/// What an entry's tokens end with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// The start that several prompts share.
    Branch,
    Prompt,
    Answer,
}

struct Entry {
    tokens: Vec<u32>,
    table: PageTable,
    audience: Audience,
    end: End,
    /// It is an answer, or an earlier turn of a chat. To lose it costs little, since its chat's last prompt is kept.
    is_spare: bool,
}

/// The start of a sequence that needs no computing.
#[derive(Clone, Copy, Default)]
pub struct Hit {
    pub length: usize,
    entry: usize,
}

pub struct Prompts {
    /// The one that was used longest ago is first.
    entries: VecDeque<Entry>,
    window: Option<usize>,
    most_entries: usize,
}

pub fn common_prefix(first: &[u32], second: &[u32]) -> usize {
    first.iter().zip(second).take_while(|(a, b)| a == b).count()
}

impl Prompts {
    pub fn new(window: Option<usize>, most_entries: usize) -> Self {
        Self { entries: VecDeque::new(), window, most_entries }
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// The longest hit. Of equals it takes the newest, so that the others grow old.
    pub fn find(&self, tokens: &[u32], audience: Audience) -> Hit {
        let visible = self.entries.iter().enumerate().filter(|(_, entry)| entry.audience == audience);
        let hits = visible.map(|(index, entry)| {
            let length = entry.table.rewind(common_prefix(&entry.tokens, tokens), self.window);
            Hit { length, entry: index }
        });
        hits.max_by_key(|hit| hit.length).unwrap_or_default()
    }

    /// Where `tokens` part from the entry that they follow longest, whether or not it can be rewound to there.
    pub fn branch(&self, tokens: &[u32], audience: Audience) -> usize {
        let visible = self.entries.iter().filter(|entry| entry.audience == audience);
        visible.map(|entry| common_prefix(&entry.tokens, tokens)).max().unwrap_or(0)
    }

    pub fn pages(&self, hit: Hit) -> PageTable {
        if hit.length == 0 { PageTable::default() } else { self.entries[hit.entry].table.prefix(hit.length) }
    }

    /// Makes a hit's entry the newest. Earlier hits are void afterwards.
    pub fn touch(&mut self, hit: Hit) {
        if hit.length > 0 {
            self.renew(hit.entry);
        }
    }

    /// `table` holds the keys and values of `tokens`.
    pub fn keep(&mut self, tokens: &[u32], table: &PageTable, audience: Audience, end: End) {
        if tokens.is_empty() {
            return;
        }
        let table = table.prefix(tokens.len());
        let new = Entry { tokens: tokens.to_vec(), table, audience, end, is_spare: end == End::Answer };
        if let Some(index) = self.entries.iter().position(|entry| entry.covers(&new)) {
            return self.renew(index);
        }
        self.entries.retain(|entry| !new.covers(entry));
        for entry in &mut self.entries {
            entry.is_spare |= entry.end == End::Prompt && end == End::Prompt && new.continues(entry);
        }
        if self.entries.len() == self.most_entries {
            let oldest_spare = self.entries.iter().position(|entry| entry.is_spare);
            self.entries.remove(oldest_spare.unwrap_or(0));
        }
        self.entries.push_back(new);
    }

    /// Gives up the end of the oldest entry, which frees a page unless another holds it. False if there is no entry.
    pub fn evict(&mut self) -> bool {
        let Some(oldest) = self.entries.front_mut() else { return false };
        let shorter = (tiles(oldest.tokens.len()) - 1) * ATTENTION_TILE;
        oldest.tokens.truncate(oldest.table.rewind(shorter, self.window));
        oldest.table.truncate(oldest.tokens.len());
        if oldest.tokens.is_empty() {
            self.entries.pop_front();
        }
        true
    }

    /// Drops the entries that nobody could reuse any more.
    pub fn retain(&mut self, is_present: impl Fn(Audience) -> bool) {
        self.entries.retain(|entry| is_present(entry.audience));
    }

    fn renew(&mut self, index: usize) {
        let entry = self.entries.remove(index);
        self.entries.extend(entry);
    }
}

impl Entry {
    fn continues(&self, other: &Self) -> bool {
        self.audience == other.audience && self.tokens.starts_with(&other.tokens)
    }

    /// Whether every hit of `other` would be as long with this one.
    fn covers(&self, other: &Self) -> bool {
        self.continues(other) && self.table.reaches_as_far_as(&other.table)
    }
}
