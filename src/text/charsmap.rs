//! SentencePiece's precompiled normaliser: a trie of byte strings, each with its replacement.
//!
//! The file is a length, so many bytes of a double-array trie, and the replacements, each ended by a zero byte.

use crate::error::{Result, bail};
use unicode_segmentation::UnicodeSegmentation;

/// The longest of NFKC has 33 bytes. The limit keeps a text from growing without bound.
const MAX_REPLACEMENT_BYTES: usize = 128;
/// Hugging Face's `tokenizers` looks a longer grapheme up one character at a time.
const MAX_GRAPHEME_BYTES: usize = 5;

#[derive(Default)]
pub struct CharsMap {
    units: Vec<Unit>,
    replacements: String,
}

/// A node of the trie, or the leaf that holds where a replacement starts.
#[derive(Clone, Copy)]
struct Unit(u32);

impl Unit {
    const IS_LEAF: u32 = 1 << 31;

    fn is_reached_by(self, byte: u8) -> bool {
        self.0 & (Self::IS_LEAF | 0xff) == u32::from(byte)
    }

    fn has_leaf(self) -> bool {
        self.0 & (1 << 8) != 0
    }

    /// What turns this node's index into that of its leaf. A child's differs from that by its byte.
    fn offset(self) -> usize {
        let shift = if self.0 & (1 << 9) == 0 { 0 } else { 8 };
        (self.0 >> 10 << shift) as usize
    }
}

impl CharsMap {
    /// No bytes make a map that changes nothing.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let split =
            |(length, rest): (&[u8; 4], _)| <[u8]>::split_at_checked(rest, u32::from_le_bytes(*length) as usize);
        let Some((trie, replacements)) = bytes.split_first_chunk().and_then(split) else {
            bail!(InvalidModel, "the tokenizer's precompiled_charsmap is cut short");
        };
        let Ok(replacements) = str::from_utf8(replacements) else {
            bail!(InvalidModel, "the replacements of the tokenizer's precompiled_charsmap are not UTF-8");
        };
        if replacements.split('\0').any(|replacement| replacement.len() > MAX_REPLACEMENT_BYTES) {
            bail!(
                UnsupportedTokenizer,
                "the tokenizer's precompiled_charsmap has a replacement of over {MAX_REPLACEMENT_BYTES} bytes"
            );
        }
        let units = trie.as_chunks().0.iter().map(|&word| Unit(u32::from_le_bytes(word))).collect();
        Ok(Self { units, replacements: replacements.to_owned() })
    }

    /// As `tokenizers` does it, which is what models are trained with. SentencePiece itself takes the longest match
    /// anywhere, and so differs on some decomposed letters.
    pub fn normalize(&self, text: &str) -> String {
        let mut normal = String::with_capacity(text.len());
        for grapheme in text.graphemes(true) {
            if grapheme.len() <= MAX_GRAPHEME_BYTES
                && let Some(replacement) = self.replacement(grapheme)
            {
                normal += replacement;
                continue;
            }
            for character in grapheme.matches(|_| true) {
                normal += self.replacement(character).unwrap_or(character);
            }
        }
        normal
    }

    /// Of the shortest start of `text` that has one.
    fn replacement(&self, text: &str) -> Option<&str> {
        let mut index = self.units.first()?.offset();
        for byte in text.bytes().take_while(|&byte| byte != 0) {
            index ^= usize::from(byte);
            let node = self.units.get(index).filter(|node| node.is_reached_by(byte))?;
            index ^= node.offset();
            if node.has_leaf() {
                let start = self.units.get(index)?.0 & !Unit::IS_LEAF;
                return self.replacements.get(start as usize..)?.split('\0').next();
            }
        }
        None
    }
}
