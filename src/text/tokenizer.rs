//! Byte-level BPE, SentencePiece's BPE and Unigram, and WordPiece, with added tokens.

use super::bpe::{Bpe, Scratch, byte_alphabet};
use super::token_set::TokenSet;
use super::unigram::{SPACE, Unigram};
use super::{literal, split, word_piece};
use crate::error::{Error, Result, bail, error};
use crate::vocabulary::{Pair, Prefixes, Scheme, SpacePrefix, Strip, TokenKind, Vocabulary};
use icu_normalizer::ComposingNormalizerBorrowed;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::sync::OnceLock;

/// Models often end a turn with a token that their files do not list as an end.
const END_OF_TURN: [&str; 10] = [
    "<|im_end|>",
    "<|endoftext|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<|end|>",
    "<end_of_turn>",
    "<turn|>",
    "<|tool_response>",
    "<eos>",
];

/// A prompt up to this size is always counted in full, so that the error for a long one can give its length.
const ALWAYS_COUNTED_BYTES: usize = 1 << 20;

pub struct Tokenizer {
    /// Every token's bytes, one after another, and where each starts.
    bytes: Vec<u8>,
    starts: Vec<usize>,
    kinds: Vec<TokenKind>,
    /// Every scheme finds its tokens here, though not all merge them.
    bpe: Bpe,
    unigram: Option<Unigram>,
    pub prefixes: Prefixes,
    pub pair: Option<Pair>,
    scheme: Scheme,
    composes: bool,
    /// Control and added tokens.
    special: TokenSet,
    /// Control tokens alone. Made by the first document that is encoded.
    controls: OnceLock<TokenSet>,
    strips: FxHashMap<u32, Strip>,
    /// Set where a word that is a token is not merged, to spell words as tokens are spelt.
    whole_word_alphabet: Option<Box<[char; 256]>>,
    /// What a raw prompt starts with.
    opening: Option<u32>,
    closing: Option<u32>,
    stop_ids: Vec<u32>,
}

impl Tokenizer {
    pub fn new(vocabulary: Vocabulary) -> Result<Self> {
        let count = vocabulary.tokens.len();
        if count == 0 {
            bail!(InvalidModel, "the tokenizer has no tokens");
        }
        let alphabet: FxHashMap<char, u8> = byte_alphabet().into_iter().zip(0..=u8::MAX).collect();
        let (mut bytes, mut starts) = (Vec::new(), vec![0]);
        for (text, &kind) in vocabulary.tokens.iter().zip(&vocabulary.kinds) {
            push_bytes(text, kind, vocabulary.scheme, &alphabet, &mut bytes);
            starts.push(bytes.len());
        }
        let entries = vocabulary.tokens.iter().zip(0..).zip(&vocabulary.kinds);
        let special = entries.filter(|(_, kind)| matches!(kind, TokenKind::Control | TokenKind::Added));
        let special = TokenSet::new(special.map(|((text, id), _)| (text.as_bytes(), id)));
        let named_stops = END_OF_TURN.iter().filter_map(|text| special.id(text));
        Ok(Self {
            unigram: Unigram::of(&vocabulary)?,
            prefixes: vocabulary.prefixes,
            pair: vocabulary.pair,
            stop_ids: vocabulary
                .eos
                .into_iter()
                .chain(vocabulary.stop_ids.iter().copied())
                .chain(named_stops)
                .collect(),
            closing: vocabulary.closing,
            whole_word_alphabet: vocabulary.ignore_merges.then(|| Box::new(byte_alphabet())),
            opening: vocabulary.bos.filter(|&bos| vocabulary.add_bos && (bos as usize) < count),
            bpe: Bpe::new(vocabulary.tokens, &vocabulary.kinds, vocabulary.merges, vocabulary.scheme),
            kinds: vocabulary.kinds,
            scheme: vocabulary.scheme,
            composes: vocabulary.composes,
            strips: vocabulary.strips.into_iter().map(|strip| (strip.token, strip)).collect(),
            special,
            controls: OnceLock::new(),
            bytes,
            starts,
        })
    }

    pub fn vocabulary_size(&self) -> usize {
        self.kinds.len()
    }

    /// Refuses a huge text by its size alone, if no way of cutting it could fit `context` tokens.
    pub fn check_size(&self, text: &str, context: usize) -> Result<()> {
        if text.len() > ALWAYS_COUNTED_BYTES {
            let longest = self.starts.windows(2).map(|pair| pair[1] - pair[0]).fold(1, usize::max);
            let fewest = text.len().div_ceil(longest);
            if fewest >= context {
                return Err(too_long("at least ", fewest, context));
            }
        }
        Ok(())
    }

    /// Control tokens that `text` spells are recognised, and nothing is added.
    pub fn encode(&self, text: &str) -> Vec<u32> {
        self.encode_with(text, |plain| plain.into())
    }

    /// For raw completions: starts with the BOS token if the model wants one, and never with two.
    pub fn encode_prompt(&self, text: &str) -> Vec<u32> {
        let mut tokens = self.encode(text);
        if let Some(opening) = self.opening.filter(|opening| tokens.first() != Some(opening)) {
            tokens.insert(0, opening);
        }
        tokens
    }

    /// A document, in which control tokens are plain text. It starts with the BOS token if the model wants one.
    pub fn encode_text(&self, text: &str) -> Vec<u32> {
        let controls = self.controls.get_or_init(|| {
            let controls = self.special_tokens().filter(|token| token.1 == TokenKind::Control);
            TokenSet::new(controls.map(|(id, _, text)| (text, id)))
        });
        let protected = literal::Protection::of(controls).apply(text);
        self.opening.into_iter().chain(self.encode_protected(&protected)).collect()
    }

    /// For a rendered template whose messages have been protected.
    pub fn encode_protected(&self, text: &str) -> Vec<u32> {
        self.encode_with(text, literal::restore)
    }

    fn encode_with(&self, mut text: &str, prepare: fn(&str) -> Cow<'_, str>) -> Vec<u32> {
        let (mut tokens, mut scratch) = (Vec::new(), Scratch::default());
        loop {
            let found = self.special.split(text);
            let strip = found.and_then(|found| self.strips.get(&found.1));
            let plain = found.map_or(text, |found| found.0);
            let plain = prepare(if strip.is_some_and(|strip| strip.before) { plain.trim_end() } else { plain });
            self.encode_plain(&plain, &mut scratch, &mut tokens);
            let Some((_, token, rest)) = found else { return tokens };
            tokens.push(token);
            text = if strip.is_some_and(|strip| strip.after) { rest.trim_start() } else { rest };
        }
    }

    /// Appends a stretch of text that has no special tokens.
    fn encode_plain(&self, text: &str, scratch: &mut Scratch, tokens: &mut Vec<u32>) {
        let text = if self.composes { ComposingNormalizerBorrowed::new_nfc().normalize(text) } else { text.into() };
        let id = |piece: &str| self.bpe.id(piece).filter(|&id| self.kinds[id as usize] == TokenKind::Normal);
        let prefix = match self.scheme {
            Scheme::Unigram { .. } => {
                return self.unigram.as_ref().expect("a Unigram vocabulary has scores").encode(&text, id, tokens);
            }
            Scheme::Characters(prefix) => prefix,
            Scheme::WordPiece { lowercases, strips_accents, unknown } => {
                for word in word_piece::words(&text, lowercases, strips_accents).split_whitespace() {
                    tokens.extend(word_piece::pieces(word, id).unwrap_or_else(|| vec![unknown]));
                }
                return;
            }
            Scheme::Bytes(rule) => {
                let mut spelt = String::new();
                return split::for_each_word(rule, &text, |word| match self.whole_word(word, &mut spelt) {
                    Some(token) => tokens.push(token),
                    None => self.bpe.encode_word(word, scratch, tokens),
                });
            }
        };
        let mut text = text.replace(' ', SPACE.encode_utf8(&mut [0; 4]));
        let (is_prefixed, splits) = match prefix {
            SpacePrefix::Metaspace { first, later, splits } => {
                (!text.starts_with(SPACE) && if tokens.is_empty() { first } else { later }, splits)
            }
            _ => (prefix == SpacePrefix::Always, false),
        };
        if is_prefixed && !text.is_empty() {
            text.insert(0, SPACE);
        }
        let mut start = 0;
        for end in text.match_indices(SPACE).map(|(at, _)| at).take_while(|_| splits).chain([text.len()]) {
            self.bpe.encode_word(&text[std::mem::replace(&mut start, end)..end], scratch, tokens);
        }
    }

    fn whole_word(&self, word: &str, spelt: &mut String) -> Option<u32> {
        let alphabet = self.whole_word_alphabet.as_ref()?;
        spelt.clear();
        spelt.extend(word.bytes().map(|byte| alphabet[usize::from(byte)]));
        self.bpe.id(spelt).filter(|&id| self.kinds[id as usize] == TokenKind::Normal)
    }

    /// The inverse of [`Self::encode`], which drops a space that encoding put first.
    pub fn decode(&self, tokens: &[u32]) -> Vec<u8> {
        let bytes: Vec<u8> = tokens.iter().flat_map(|&token| self.spelling(token)).copied().collect();
        let is_prefixed = matches!(
            self.scheme,
            Scheme::Characters(SpacePrefix::Always | SpacePrefix::Metaspace { first: true, .. })
                | Scheme::WordPiece { .. }
                | Scheme::Unigram { .. }
        );
        bytes.strip_prefix(b" ").filter(|_| is_prefixed).map_or_else(|| bytes.clone(), <[u8]>::to_vec)
    }

    /// The token that a raw prompt starts with.
    pub fn opening(&self) -> Option<u32> {
        self.opening
    }

    /// The token that a text to be embedded ends with.
    pub fn closing(&self) -> Option<u32> {
        self.closing
    }

    /// How a token is written, a control token too. Empty for an id that is none.
    pub fn spelling(&self, token: u32) -> &[u8] {
        match self.starts.get(token as usize..) {
            Some(&[start, end, ..]) => &self.bytes[start..end],
            _ => &[],
        }
    }

    /// What a token adds to an answer.
    pub fn visible_bytes(&self, token: u32) -> &[u8] {
        match self.kinds.get(token as usize) {
            Some(TokenKind::Normal | TokenKind::Added) => self.spelling(token),
            _ => &[],
        }
    }

    /// The same where `markers` count as text, even if they are control tokens.
    pub fn shown_bytes(&self, token: u32, markers: &[&str]) -> &[u8] {
        let spelling = self.spelling(token);
        if markers.iter().any(|marker| marker.as_bytes() == spelling) { spelling } else { self.visible_bytes(token) }
    }

    /// They may repeat, or be past the vocabulary.
    pub fn stop_ids(&self) -> &[u32] {
        &self.stop_ids
    }

    pub fn ends_answer(&self, token: u32) -> bool {
        self.stop_ids.contains(&token)
    }

    /// The tokens that are matched whole, with their kinds and spellings.
    pub(super) fn special_tokens(&self) -> impl Iterator<Item = (u32, TokenKind, &[u8])> {
        let tokens = (0..).zip(&self.kinds).map(|(id, &kind)| (id, kind, self.spelling(id)));
        tokens.filter(|(_, kind, _)| matches!(kind, TokenKind::Control | TokenKind::Added))
    }
}

/// Appends what a token decodes to. It is out of line for the reason that `bpe::add_rank` gives.
#[inline(never)]
fn push_bytes(text: &str, kind: TokenKind, scheme: Scheme, alphabet: &FxHashMap<char, u8>, bytes: &mut Vec<u8>) {
    match (scheme, kind) {
        (Scheme::Bytes(_), TokenKind::Normal) if text.chars().all(|letter| alphabet.contains_key(&letter)) => {
            bytes.extend(text.chars().map(|letter| alphabet[&letter]));
        }
        (Scheme::Characters(_), TokenKind::Normal | TokenKind::Added) => match fallback_byte(text) {
            Some(byte) => bytes.push(byte),
            None => text.chars().for_each(|letter| match letter {
                SPACE => bytes.push(b' '),
                _ => bytes.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()),
            }),
        },
        (Scheme::Unigram { .. }, TokenKind::Normal) => bytes.extend(text.replace(SPACE, " ").bytes()),
        (Scheme::WordPiece { .. }, TokenKind::Normal) => match text.strip_prefix(word_piece::CONTINUES) {
            Some(rest) => bytes.extend_from_slice(rest.as_bytes()),
            None => bytes.extend([b" ", text.as_bytes()].concat()),
        },
        _ => bytes.extend_from_slice(text.as_bytes()),
    }
}

/// The byte that a token like `<0x0A>` stands for.
fn fallback_byte(text: &str) -> Option<u8> {
    u8::from_str_radix(text.strip_prefix("<0x")?.strip_suffix('>').filter(|digits| digits.len() == 2)?, 16).ok()
}

/// `bound` is empty where `tokens` is the exact count.
pub fn too_long(bound: &str, tokens: usize, context: usize) -> Error {
    error!(
        ContextLengthExceeded,
        "the prompt has {bound}{tokens} tokens, and the context of {context} tokens must hold it and the answer; \
         shorten it, or load the model with a longer context"
    )
    .with_overflow(tokens, context)
}
