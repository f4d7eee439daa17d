//! The deterministic automaton of a pattern that is read backwards.

use super::graph::Graph;
use crate::Result;
use crate::cost::Meter;
use regex_syntax::hir::ClassUnicode;
use std::collections::BTreeMap;

const MAX_STATES: usize = 200;

/// Reads a text from its end. State 0 is where it begins.
pub struct Automaton {
    /// For each state, the next one by each letter.
    pub moves: Vec<Vec<usize>>,
    pub accepts: Vec<bool>,
}

impl Automaton {
    pub fn new(graph: &Graph, letters: &[ClassUnicode], meter: &mut Meter) -> Result<Option<Self>> {
        // A state is the nodes that hold inside a text, and whether the pattern matches if the text starts here.
        let mut state = |ahead: Option<(char, &[bool])>| -> Result<_> {
            Ok((graph.holding(ahead, false, meter)?, graph.holding(ahead, true, meter)?[graph.start]))
        };
        let mut states = vec![state(None)?];
        let mut indices = BTreeMap::from([(states[0].clone(), 0)]);
        let mut moves = Vec::new();
        while let Some((holds, _)) = states.get(moves.len()).cloned() {
            if states.len() > MAX_STATES {
                return Ok(None);
            }
            let mut targets = Vec::new();
            for letter in letters {
                let next = state(Some((letter.ranges()[0].start(), &holds)))?;
                targets.push(*indices.entry(next).or_insert_with_key(|next| {
                    states.push(next.clone());
                    states.len() - 1
                }));
            }
            moves.push(targets);
        }
        Ok(Some(Self { moves, accepts: states.into_iter().map(|state| state.1).collect() }))
    }

    /// Joins the states that no text tells apart, by Moore's algorithm.
    pub fn minimized(self, meter: &mut Meter) -> Result<Self> {
        let mut groups = vec![0; self.moves.len()];
        loop {
            meter.spend(self.moves.iter().map(|targets| targets.len() as u64).sum())?;
            let mut indices = BTreeMap::new();
            let mut smaller = Self { moves: Vec::new(), accepts: Vec::new() };
            let mut refined = Vec::new();
            for (targets, &accepts) in self.moves.iter().zip(&self.accepts) {
                let targets: Vec<usize> = targets.iter().map(|&target| groups[target]).collect();
                refined.push(*indices.entry((accepts, targets.clone())).or_insert_with(|| {
                    smaller.moves.push(targets);
                    smaller.accepts.push(accepts);
                    smaller.moves.len() - 1
                }));
            }
            if refined == groups {
                return Ok(smaller);
            }
            groups = refined;
        }
    }
}
