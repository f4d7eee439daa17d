//! Pair merging, in n log n for a word of any length.

use crate::exact::order_key;
use crate::format::Strings;
use crate::vocabulary::{Merges, Scheme, TokenKind};
use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

/// Marks a symbol that was merged into its left neighbour, and one that is a character with no token.
const GONE: u32 = u32::MAX;
const UNKNOWN: u32 = u32::MAX - 1;

/// Byte-level vocabularies spell each byte as a printable character: itself if it is one, else the next from U+0100.
pub fn byte_alphabet() -> [char; 256] {
    let mut substitutes = '\u{100}'..;
    std::array::from_fn(|byte| match byte as u8 {
        printable @ (b'!'..=b'~' | 0xa1..=0xac | 0xae..) => char::from(printable),
        _ => substitutes.next().unwrap_or_default(),
    })
}

/// Tables hold only indices, which keeps a vocabulary of 262,144 tokens and 515,000 merges to a few megabytes each.
pub struct Bpe {
    tokens: Strings,
    ids: HashTable<u32>,
    /// The letters of the byte alphabet, or SentencePiece's fallback.
    byte_tokens: [Option<u32>; 256],
    is_byte_level: bool,
    order: Order,
}

enum Order {
    /// The sides of each merge, and the ranks. They are found by the sides' text, which saves looking up three ids for
    /// each merge at load.
    Ranks(Strings, HashTable<u32>),
    /// Any two symbols that spell a token merge, the token of the highest score first.
    Scores(Vec<f32>),
}

#[derive(Clone, Copy)]
struct Symbol {
    token: u32,
    before: u32,
    after: u32,
}

/// Working memory, kept from word to word.
#[derive(Default)]
pub struct Scratch {
    /// A symbol's place is where it starts in the word.
    symbols: Vec<Symbol>,
    /// Ranks and places of possible merges, some of them outdated.
    queue: BinaryHeap<Reverse<u64>>,
}

/// The result of a merge. Most possible merges are never made, so a text is looked up only then.
enum Merged<'a> {
    Token(u32),
    Text(&'a str),
}

fn hash(key: impl std::hash::Hash) -> u64 {
    FxBuildHasher.hash_one(key)
}

/// A browser optimises a function only between calls, so the work of a long loop at load is kept out of line.
#[inline(never)]
fn add_rank(sides: &Strings, rank: u32, ranks: &mut HashTable<u32>) {
    let pair = |&rank: &u32| sides.pair(rank as usize);
    ranks.entry(hash(pair(&rank)), |other| pair(other) == pair(&rank), |other| hash(pair(other))).insert(rank);
}

impl Bpe {
    pub fn new(tokens: Strings, kinds: &[TokenKind], merges: Merges, scheme: Scheme) -> Self {
        let mut ids = HashTable::with_capacity(tokens.len());
        // Leaving out control tokens means that no text can be merged into one.
        for ((text, id), _) in tokens.iter().zip(0..).zip(kinds).filter(|(_, kind)| **kind != TokenKind::Control) {
            let text_of = |&id: &u32| tokens.get(id as usize);
            ids.entry(
                hash(text),
                |other| text_of(other) == Some(text),
                |other| hash(text_of(other).unwrap_or_default()),
            )
            .insert(id);
        }
        let (is_byte_level, order) = (matches!(scheme, Scheme::Bytes(_)), Order::Scores(Vec::new()));
        let mut bpe = Self { tokens, ids, byte_tokens: [None; 256], is_byte_level, order };
        for (byte, letter) in byte_alphabet().into_iter().enumerate() {
            bpe.byte_tokens[byte] = bpe.id(&if is_byte_level { letter.into() } else { format!("<0x{byte:02X}>") });
        }
        bpe.order = match merges {
            Merges::Scores(scores) => Order::Scores(scores),
            Merges::Ranked(sides) => {
                let mut ranks = HashTable::with_capacity(sides.len() / 2);
                (0..sides.len() / 2).for_each(|rank| add_rank(&sides, rank as u32, &mut ranks));
                Order::Ranks(sides, ranks)
            }
        };
        bpe
    }

    /// Of a token that is no control token, as the vocabulary spells it.
    pub fn id(&self, text: &str) -> Option<u32> {
        self.ids.find(hash(text), |&id| self.tokens.get(id as usize) == Some(text)).copied()
    }

    /// The rank and the result of merging the symbol at `place` with the next.
    fn merge_at(&self, word: &str, symbols: &[Symbol], place: u32) -> Option<(u32, Merged<'_>)> {
        let left = symbols.get(place as usize).filter(|left| left.token != GONE)?;
        let right = symbols.get(left.after as usize)?;
        match &self.order {
            Order::Ranks(sides, ranks) => {
                let pair =
                    [self.tokens.get(left.token as usize)?, self.tokens.get(right.token as usize)?].map(str::as_bytes);
                let &rank = ranks.find(hash(pair), |&rank| sides.pair(rank as usize) == pair)?;
                Some((rank, Merged::Text(sides.joined_pair(rank as usize))))
            }
            Order::Scores(scores) => {
                let merged = self.id(word.get(place as usize..right.after as usize)?)?;
                Some((!order_key(scores[merged as usize]), Merged::Token(merged)))
            }
        }
    }

    fn token_of(&self, merged: Merged<'_>) -> Option<u32> {
        match merged {
            Merged::Token(token) => Some(token),
            Merged::Text(text) => self.id(text),
        }
    }

    fn first_symbols(&self, word: &str, symbols: &mut Vec<Symbol>) {
        symbols.clear();
        let mut before = GONE;
        let mut push = |token: u32, length: usize| {
            let place = symbols.len();
            symbols.push(Symbol { token, before, after: (place + length) as u32 });
            symbols.resize(place + length, Symbol { token: GONE, before: GONE, after: GONE });
            before = place as u32;
        };
        if self.is_byte_level {
            word.bytes().filter_map(|byte| self.byte_tokens[usize::from(byte)]).for_each(|token| push(token, 1));
        } else {
            word.matches(|_| true).for_each(|character| push(self.id(character).unwrap_or(UNKNOWN), character.len()));
        }
    }

    /// A byte that has no token is dropped, as Hugging Face's tokenizers drop it.
    pub fn encode_word(&self, word: &str, Scratch { symbols, queue }: &mut Scratch, tokens: &mut Vec<u32>) {
        self.first_symbols(word, symbols);
        let entry = |symbols: &[Symbol], place: u32| {
            Some(Reverse(u64::from(self.merge_at(word, symbols, place)?.0) << 32 | u64::from(place)))
        };
        queue.extend((0..symbols.len() as u32).filter_map(|place| entry(symbols, place)));

        while let Some(Reverse(next)) = queue.pop() {
            let (rank, place) = ((next >> 32) as u32, next as u32);
            let merged = self.merge_at(word, symbols, place).filter(|merge| merge.0 == rank);
            let Some(token) = merged.and_then(|(_, merged)| self.token_of(merged)) else { continue };
            let Symbol { before, after: absorbed, .. } = symbols[place as usize];
            let after = symbols[absorbed as usize].after;
            symbols[absorbed as usize].token = GONE;
            symbols[place as usize] = Symbol { token, before, after };
            if let Some(symbol) = symbols.get_mut(after as usize) {
                symbol.before = place;
            }
            queue.extend([before, place].into_iter().filter_map(|place| entry(symbols, place)));
        }
        for (place, symbol) in symbols.iter().enumerate() {
            match symbol.token {
                GONE => {}
                UNKNOWN => {
                    let bytes = &word.as_bytes()[place..symbol.after as usize];
                    tokens.extend(bytes.iter().filter_map(|&byte| self.byte_tokens[usize::from(byte)]));
                }
                token => tokens.push(token),
            }
        }
    }
}
