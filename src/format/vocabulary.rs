//! What a model's files say about text: tokens, merges, special ids and the chat template.

use crate::error::{Result, error};

/// Many short strings in one allocation.
#[derive(Clone, Debug, Default)]
pub struct Strings {
    text: String,
    /// No file of a model is as long as 4 GiB, but for its weights.
    ends: Vec<u32>,
}

impl Strings {
    #[inline(never)]
    pub fn push(&mut self, string: &str) {
        self.text.push_str(string);
        self.ends.push(self.text.len() as u32);
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn get(&self, index: usize) -> Option<&str> {
        let end = *self.ends.get(index)? as usize;
        Some(&self.text[index.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..end])
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).filter_map(|index| self.get(index))
    }

    fn bounds_of_pair(&self, index: usize) -> [usize; 3] {
        let start = (2 * index).checked_sub(1).map_or(0, |before| self.ends[before]);
        [start as usize, self.ends[2 * index] as usize, self.ends[2 * index + 1] as usize]
    }

    /// Strings `2 * index` and the next.
    pub fn pair(&self, index: usize) -> [&[u8]; 2] {
        let ([start, middle, end], text) = (self.bounds_of_pair(index), self.text.as_bytes());
        [&text[start..middle], &text[middle..end]]
    }

    pub fn joined_pair(&self, index: usize) -> &str {
        let [start, _, end] = self.bounds_of_pair(index);
        &self.text[start..end]
    }

    /// Makes two strings of each.
    pub(super) fn split_each(self, split: fn(&str) -> Result<[&str; 2]>) -> Result<Self> {
        let mut sides = Self { text: String::with_capacity(self.text.len()), ends: Vec::with_capacity(2 * self.len()) };
        for string in self.iter() {
            split(string)?.into_iter().for_each(|side| sides.push(side));
        }
        Ok(sides)
    }
}

impl<S: AsRef<str>> FromIterator<S> for Strings {
    fn from_iter<I: IntoIterator<Item = S>>(strings: I) -> Self {
        let mut all = Self::default();
        strings.into_iter().for_each(|string| all.push(string.as_ref()));
        all
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// Reached by merging.
    Normal,
    /// Matched whole in a prompt, and decoded to nothing.
    Control,
    /// Matched whole in a prompt, and decoded to its text.
    Added,
    /// Fills a hole in the ids.
    Unused,
}

/// How text is cut into words before merging.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitRule {
    Gpt2,
    /// Every digit alone, then as GPT-2.
    SmolLm,
    /// A word takes any one mark before it, line breaks stay with what they follow, and digits go in threes.
    Llama3,
    /// As Llama 3, with every digit alone.
    Qwen,
}

/// What merging starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// Byte-level BPE: each word's bytes, which tokens spell in a printable alphabet.
    Bytes(SplitRule),
    /// SentencePiece: the characters of the whole text, with U+2581 for a space. One that has no token becomes bytes.
    Characters(SpacePrefix),
    /// BERT's, which has no merges. A piece that goes on a word starts with `##`.
    WordPiece { lowercases: bool, strips_accents: bool, unknown: u32 },
}

/// Whether a space is put before each stretch of text between special tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpacePrefix {
    Never,
    Always,
    /// Unless the stretch has one: at the start of the text, and later. `splits` starts a word at every space.
    Metaspace {
        first: bool,
        later: bool,
        splits: bool,
    },
}

pub enum Merges {
    /// The left and then the right side of each merge, by rank.
    Ranked(Strings),
    /// By id. Any two neighbours that spell a token merge, those of the highest score first.
    Scores(Vec<f32>),
}

/// A special token that swallows the white space beside it.
#[derive(Clone, Copy, Debug)]
pub struct Strip {
    pub token: u32,
    pub before: bool,
    pub after: bool,
}

pub struct Vocabulary {
    /// By id, spelt as the scheme has it.
    pub tokens: Strings,
    pub kinds: Vec<TokenKind>,
    pub merges: Merges,
    pub scheme: Scheme,
    /// Text is brought to Unicode's NFC first.
    pub composes: bool,
    pub strips: Vec<Strip>,
    /// A word that is a token as it stands is not merged.
    pub ignore_merges: bool,
    pub bos: Option<u32>,
    pub eos: Option<u32>,
    /// Whether a raw prompt starts with `bos`.
    pub add_bos: bool,
    /// What a text that is embedded ends with.
    pub closing: Option<u32>,
    /// Further ids that the files name as ending an answer.
    pub stop_ids: Vec<u32>,
    pub chat_template: Option<String>,
}

/// The sides of a merge spelt as one string, which splits at the first space after its first character.
#[inline(never)]
pub(super) fn joined_merge(merge: &str) -> Result<[&str; 2]> {
    let space = merge.bytes().skip(1).position(|byte| byte == b' ').map(|before| before + 1);
    let space = space.ok_or_else(|| error!(InvalidModel, "the tokenizer's merge {merge:?} is not two tokens"))?;
    Ok([&merge[..space], &merge[space + 1..]])
}
