//! What a model's files say about text: tokens, merges, special ids and the chat template.

use super::Prefixes;
use crate::error::{Result, error};
use crate::format::Strings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum SplitRule {
    Gpt2,
    /// Every digit alone, then as GPT-2.
    SmolLm,
    /// A word takes any one mark before it, line breaks stay with what they follow, and digits go in threes.
    Llama3,
    /// As Llama 3, with every digit alone.
    Qwen,
    /// As Qwen, with combining marks as letters.
    Qwen35,
    /// As Llama 3, but a capital after a small letter starts a word, and a contraction stays with its word.
    Gpt4o,
}

/// What merging starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Scheme {
    /// Byte-level BPE: each word's bytes, which tokens spell in a printable alphabet.
    Bytes(SplitRule),
    /// SentencePiece: the characters of the whole text, with U+2581 for a space. One that has no token becomes bytes.
    Characters(SpacePrefix),
    /// BERT's, which has no merges. A piece that goes on a word starts with `##`.
    WordPiece { lowercases: bool, strips_accents: bool, unknown: u32 },
    /// SentencePiece's other model, which has scores and no merges.
    Unigram { unknown: u32, spaces: Spaces },
}

impl Scheme {
    pub(super) fn is_qwens(self) -> bool {
        matches!(self, Self::Bytes(SplitRule::Qwen | SplitRule::Qwen35))
    }
}

/// What becomes of white space before Unigram's pieces are found. Every word starts with U+2581.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Spaces {
    /// It only parts the words.
    Dropped,
    /// Each space starts a word, unless it `collapses` into the one before.
    Kept { collapses: bool, strips_end: bool },
}

/// Whether a space is put before each stretch of text between special tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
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

#[derive(serde::Serialize)]
pub enum Merges {
    /// The left and then the right side of each merge, by rank.
    Ranked(Strings),
    /// By id. Any two neighbours that spell a token merge, those of the highest score first. Unigram adds them up.
    Scores(Vec<f32>),
}

/// A special token that swallows the white space beside it.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Strip {
    pub token: u32,
    pub before: bool,
    pub after: bool,
}

/// How a reranker's two texts are joined: the opening token, the first, closing tokens, the second, and one more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Pair {
    /// How many closing tokens stand between the texts.
    pub separators: usize,
    /// The second text has token type 1.
    pub has_types: bool,
}

impl Pair {
    pub const BERT: Self = Self { separators: 1, has_types: true };
    pub const ROBERTA: Self = Self { separators: 2, has_types: false };
}

#[derive(serde::Serialize)]
pub struct Vocabulary {
    /// By id, spelt as the scheme has it.
    pub tokens: Strings,
    pub kinds: Vec<TokenKind>,
    pub merges: Merges,
    pub scheme: Scheme,
    /// Text is brought to Unicode's NFC first.
    pub composes: bool,
    /// Unigram's precompiled normaliser, as files have it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub charsmap: Vec<u8>,
    #[serde(skip_serializing_if = "Prefixes::is_empty")]
    pub prefixes: Prefixes,
    pub strips: Vec<Strip>,
    /// A word that is a token as it stands is not merged.
    pub ignore_merges: bool,
    pub bos: Option<u32>,
    pub eos: Option<u32>,
    /// Whether a raw prompt starts with `bos`.
    pub add_bos: bool,
    /// What a text that is embedded ends with.
    pub closing: Option<u32>,
    pub pair: Option<Pair>,
    /// Further ids that the files name as ending an answer.
    pub stop_ids: Vec<u32>,
    pub chat_template: Option<String>,
}

impl Vocabulary {
    /// The token that ends a document. Qwen's `eos` may be the one that ends a chat's turn instead.
    pub fn end_of_text(&self) -> Option<u32> {
        if !self.scheme.is_qwens() {
            return self.eos;
        }
        let id = self.tokens.iter().position(|token| token == "<|endoftext|>");
        id.map(|id| id as u32).or(self.eos)
    }
}

/// Drops the tokens beyond the model's `rows`, if no text needs them. Gemma 3's tokenizer ends with one for images.
pub(super) fn drop_rowless(tokens: &mut Strings, kinds: &mut Vec<TokenKind>, rows: usize) {
    let is_spare = |id: usize| kinds[id] == TokenKind::Control || tokens.get(id) == Some("<image_soft_token>");
    if rows < kinds.len() && (rows..kinds.len()).all(is_spare) {
        kinds.truncate(rows);
        *tokens = tokens.iter().take(rows).collect();
    }
}

/// The sides of a merge spelt as one string, which splits at the first space after its first character.
#[inline(never)]
pub(super) fn joined_merge(merge: &str) -> Result<[&str; 2]> {
    let space = merge.bytes().skip(1).position(|byte| byte == b' ').map(|before| before + 1);
    let space = space.ok_or_else(|| error!(InvalidModel, "the tokenizer's merge {merge:?} is not two tokens"))?;
    Ok([&merge[..space], &merge[space + 1..]])
}
