//! Byte-pair merging, in n log n for a word of any length.

use crate::format::{TokenKind, Vocabulary};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Marks a symbol that was merged into its left neighbour.
const GONE: u32 = u32::MAX;

/// Byte-level vocabularies spell each byte as a printable character: itself if it is one, else the next from U+0100.
pub fn byte_alphabet() -> [char; 256] {
    let mut substitutes = '\u{100}'..;
    std::array::from_fn(|byte| match byte as u8 {
        printable @ (b'!'..=b'~' | 0xa1..=0xac | 0xae..) => char::from(printable),
        _ => substitutes.next().unwrap_or_default(),
    })
}

pub struct Bpe {
    byte_tokens: [Option<u32>; 256],
    /// From a pair of tokens to the rank and the result of their merge.
    merges: FxHashMap<(u32, u32), (u32, u32)>,
}

/// Working memory, kept from word to word.
#[derive(Default)]
pub struct Scratch {
    /// A token, and the places of its neighbours.
    symbols: Vec<(u32, usize, usize)>,
    /// Ranks and places of possible merges, some of them outdated.
    queue: BinaryHeap<Reverse<(u32, usize)>>,
}

impl Bpe {
    pub fn new(vocabulary: &Vocabulary) -> Self {
        // Leaving out control tokens means that no text can be merged into one.
        let entries = vocabulary.tokens.iter().zip(0u32..).zip(&vocabulary.kinds);
        let ids: FxHashMap<&str, u32> =
            entries.filter(|(_, kind)| **kind != TokenKind::Control).map(|(entry, _)| entry).collect();
        let mut merges = FxHashMap::with_capacity_and_hasher(vocabulary.merges.len() / 2, Default::default());
        let (mut sides, mut joined) = (vocabulary.merges.iter(), String::new());
        for (rank, (left, right)) in (0..).zip(std::iter::from_fn(|| sides.next().zip(sides.next()))) {
            joined.clear();
            joined.extend([left, right]);
            if let (Some(&left), Some(&right), Some(&merged)) = (ids.get(left), ids.get(right), ids.get(&*joined)) {
                merges.insert((left, right), (rank, merged));
            }
        }
        Self { byte_tokens: byte_alphabet().map(|letter| ids.get(&*letter.encode_utf8(&mut [0; 4])).copied()), merges }
    }

    /// A byte that has no token is dropped, as Hugging Face's tokenizers drop it.
    pub fn encode_word(&self, word: &str, Scratch { symbols, queue }: &mut Scratch, tokens: &mut Vec<u32>) {
        symbols.clear();
        let bytes = word.bytes().filter_map(|byte| self.byte_tokens[usize::from(byte)]);
        symbols.extend(bytes.enumerate().map(|(place, token)| (token, place.wrapping_sub(1), place + 1)));
        let merge_at = |symbols: &[(u32, usize, usize)], place: usize| {
            let &(token, _, next) = symbols.get(place)?;
            self.merges.get(&(token, symbols.get(next)?.0)).copied()
        };
        queue.extend((0..symbols.len()).filter_map(|place| Some(Reverse((merge_at(symbols, place)?.0, place)))));

        while let Some(Reverse((rank, place))) = queue.pop() {
            let Some((_, merged)) = merge_at(symbols, place).filter(|merge| merge.0 == rank) else { continue };
            let (_, before, absorbed) = symbols[place];
            let after = symbols[absorbed].2;
            symbols[absorbed].0 = GONE;
            symbols[place] = (merged, before, after);
            if let Some(symbol) = symbols.get_mut(after) {
                symbol.1 = place;
            }
            queue.extend(
                [before, place].into_iter().filter_map(|place| Some(Reverse((merge_at(symbols, place)?.0, place)))),
            );
        }
        tokens.extend(symbols.iter().map(|symbol| symbol.0).filter(|&token| token != GONE));
    }
}
