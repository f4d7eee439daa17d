//! Turns an automaton back into a pattern, by taking its states out one at a time.

use super::automaton::Automaton;
use super::star;
use crate::Result;
use crate::cost::Meter;
use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind};
use std::collections::BTreeMap;

const MAX_PATTERN_NODES: usize = 2_000;

/// The texts that the automaton accepts, read from left to right. `None` if that pattern is too large.
pub fn pattern(automaton: &Automaton, letters: &[ClassUnicode], meter: &mut Meter) -> Result<Option<Hir>> {
    let count = automaton.moves.len();
    let (first, last) = (count, count + 1);
    let mut edges = Edges::default();
    edges.add(0, last, Piece::empty());
    for (state, targets) in automaton.moves.iter().enumerate() {
        if automaton.accepts[state] {
            edges.add(first, state, Piece::empty());
        }
        for (letter, &target) in letters.iter().zip(targets) {
            edges.add(target, state, Piece { hir: Hir::class(Class::Unicode(letter.clone())), size: 1 });
        }
    }
    let mut states: Vec<usize> = (0..count).collect();
    // The state with the least to copy goes first, which keeps the pattern short.
    while let Some(index) = (0..states.len()).min_by_key(|&index| edges.growth(states[index])) {
        meter.spend((states.len() * edges.0.len()) as u64 / 16)?;
        if !edges.eliminate(states.swap_remove(index), meter)? {
            return Ok(None);
        }
    }
    Ok(Some(edges.0.remove(&(first, last)).map_or_else(Hir::fail, |piece| piece.hir)))
}

/// A pattern, and about how many nodes it has.
struct Piece {
    hir: Hir,
    size: usize,
}

impl Piece {
    fn empty() -> Self {
        Self { hir: Hir::empty(), size: 0 }
    }
}

/// The texts that lead from one state to another.
#[derive(Default)]
struct Edges(BTreeMap<(usize, usize), Piece>);

impl Edges {
    fn add(&mut self, from: usize, to: usize, mut piece: Piece) {
        if let Some(other) = self.0.remove(&(from, to)) {
            let hir = Hir::alternation(vec![other.hir, piece.hir]);
            let is_one_class = matches!(hir.kind(), HirKind::Class(_));
            piece = Piece { hir, size: if is_one_class { 1 } else { other.size + piece.size + 1 } };
        }
        self.0.insert((from, to), piece);
    }

    /// The size of the edges that would replace a state's.
    fn growth(&self, state: usize) -> usize {
        let side = |is_on_side: fn(usize, usize, usize) -> bool| {
            let edges = self.0.iter().filter(|&(&(from, to), _)| from != to && is_on_side(state, from, to));
            edges.fold((0, 0), |(count, size), (_, piece)| (count + 1, size + piece.size))
        };
        let (entries, entry_size) = side(|state, _, to| to == state);
        let (exits, exit_size) = side(|state, from, _| from == state);
        entry_size * exits + exit_size * entries + entries * exits * self.0.get(&(state, state)).map_or(0, |it| it.size)
    }

    /// Returns false if a piece grows too large.
    fn eliminate(&mut self, state: usize, meter: &mut Meter) -> Result<bool> {
        let repeated = self.0.remove(&(state, state)).map_or_else(Piece::empty, |it| Piece { hir: star(it.hir), ..it });
        let entries: Vec<_> = self.0.extract_if(.., |&(_, to), _| to == state).collect();
        let exits: Vec<_> = self.0.extract_if(.., |&(from, _), _| from == state).collect();
        for ((from, _), entry) in &entries {
            for ((_, to), exit) in &exits {
                let size = entry.size + repeated.size + exit.size;
                meter.spend(4 * size as u64)?;
                if size > MAX_PATTERN_NODES {
                    return Ok(false);
                }
                let hir = Hir::concat(vec![entry.hir.clone(), repeated.hir.clone(), exit.hir.clone()]);
                self.add(*from, *to, Piece { hir, size });
            }
        }
        Ok(true)
    }
}
