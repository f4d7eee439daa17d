//! SentencePiece's Unigram model: a word is cut into the pieces whose scores have the highest sum.

use super::charsmap::CharsMap;
use crate::error::{Result, bail};
use crate::vocabulary::{Merges, Scheme, Spaces, Vocabulary};

/// SentencePiece's spelling of a space.
pub const SPACE: char = '▁';

/// Every piece up to the longest is tried at each character. XLM-RoBERTa's longest has 48 bytes.
const MAX_PIECE_BYTES: usize = 256;
/// A character that has no piece scores this much below the worst piece.
const UNKNOWN_PENALTY: f64 = 10.0;

pub struct Unigram {
    charsmap: CharsMap,
    spaces: Spaces,
    /// By id.
    scores: Vec<f32>,
    longest_piece: usize,
    unknown: u32,
    unknown_score: f64,
}

/// The best way to cut a word up to some place: its score, and its last piece.
#[derive(Clone, Copy)]
struct Path {
    score: f64,
    start: usize,
    token: u32,
}

impl Unigram {
    /// `None` for another kind of vocabulary.
    pub fn of(vocabulary: &Vocabulary) -> Result<Option<Self>> {
        let (Scheme::Unigram { unknown, spaces }, Merges::Scores(scores)) = (vocabulary.scheme, &vocabulary.merges)
        else {
            return Ok(None);
        };
        let longest_piece = vocabulary.tokens.iter().map(str::len).max().unwrap_or(0);
        if longest_piece > MAX_PIECE_BYTES {
            bail!(UnsupportedTokenizer, "a Unigram piece has {longest_piece} bytes; the limit is {MAX_PIECE_BYTES}");
        }
        if unknown as usize >= vocabulary.tokens.len() {
            bail!(InvalidModel, "the tokenizer's unknown token, {unknown}, is not in its vocabulary");
        }
        let worst = scores.iter().copied().fold(f32::INFINITY, f32::min);
        Ok(Some(Self {
            charsmap: CharsMap::parse(&vocabulary.charsmap)?,
            spaces,
            scores: scores.clone(),
            longest_piece,
            unknown,
            unknown_score: f64::from(worst) - UNKNOWN_PENALTY,
        }))
    }

    /// Appends a stretch of text that has no special tokens. `id` finds a piece.
    pub fn encode(&self, text: &str, id: impl Fn(&str) -> Option<u32>, tokens: &mut Vec<u32>) {
        let marked = self.mark_spaces(&self.charsmap.normalize(text));
        let mut paths = Vec::new();
        let mut start = 0;
        for end in marked.match_indices(SPACE).map(|(at, _)| at).chain([marked.len()]) {
            self.encode_word(&marked[start..end], &id, &mut paths, tokens);
            start = end;
        }
    }

    /// Each word starts with a [`SPACE`].
    fn mark_spaces(&self, text: &str) -> String {
        let mut marked = String::with_capacity(2 * text.len());
        let mut push = |stretch: &str, collapses: bool| {
            if !stretch.is_empty() && !stretch.starts_with([' ', SPACE]) {
                marked.push(SPACE);
            }
            let mut follows_space = false;
            for character in stretch.chars() {
                if character != ' ' {
                    marked.push(character);
                } else if !(collapses && follows_space) {
                    marked.push(SPACE);
                }
                follows_space = character == ' ';
            }
        };
        match self.spaces {
            Spaces::Dropped => text.split_whitespace().for_each(|word| push(word, false)),
            Spaces::Kept { collapses, strips_end } => push(if strips_end { text.trim_end() } else { text }, collapses),
        }
        marked
    }

    /// The Viterbi algorithm. Of two equal paths, the one whose last piece is longer wins.
    fn encode_word(
        &self,
        word: &str,
        id: impl Fn(&str) -> Option<u32>,
        paths: &mut Vec<Option<Path>>,
        tokens: &mut Vec<u32>,
    ) {
        paths.clear();
        paths.resize(word.len() + 1, None);
        for (start, first) in word.char_indices() {
            let before = paths[start].map_or(0.0, |path| path.score);
            let ends = word[start..].char_indices().map(|(at, character)| start + at + character.len_utf8());
            for end in ends.take_while(|end| end - start <= self.longest_piece.max(first.len_utf8())) {
                let scored = |token: u32| Some((token, f64::from(*self.scores.get(token as usize)?)));
                let (token, score) = match id(&word[start..end]).and_then(scored) {
                    Some(piece) => piece,
                    None if end - start == first.len_utf8() => (self.unknown, self.unknown_score),
                    None => continue,
                };
                if paths[end].is_none_or(|best| before + score > best.score) {
                    paths[end] = Some(Path { score: before + score, start, token });
                }
            }
        }
        let first = tokens.len();
        let mut end = word.len();
        while let Some(Path { start, token, .. }) = paths[end] {
            // Unknown characters in a row are one token.
            if token != self.unknown || tokens[first..].last() != Some(&self.unknown) {
                tokens.push(token);
            }
            end = start;
        }
        tokens[first..].reverse();
    }
}
