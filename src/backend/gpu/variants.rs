//! The forms that kernels come in. All give the same bits; which is fastest depends on the GPU.

use crate::error::{Error, Result, error};
use std::fmt;
use std::str::FromStr;

/// Threads for each row of a matrix in a step of one row. The larger needs workgroups of 1,024.
pub const ROW_THREADS: [usize; 2] = [8, 32];
/// Tokens that a workgroup of the staged matmul takes.
pub const TILE_TOKENS: [usize; 2] = [32, 64];

/// How integers are multiplied; see shaders/dot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dot {
    Packed,
    Float,
}

/// How f16 weights and scales are widened; see shaders/halves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halves {
    Native,
    Manual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variants {
    pub dot: Dot,
    pub halves: Halves,
    pub row_threads: usize,
    pub tile_tokens: usize,
    /// A step of this many rows or more runs the kernels that stage their inputs in workgroup memory.
    pub staged_from: usize,
}

impl Variants {
    /// With the choices that ask least of a GPU.
    pub fn portable(self) -> Self {
        Self {
            dot: Dot::Float,
            halves: Halves::Manual,
            row_threads: ROW_THREADS[0],
            tile_tokens: TILE_TOKENS[0],
            ..self
        }
    }
}

/// As [`Forced`] reads it.
impl fmt::Display for Variants {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { row_threads, tile_tokens, staged_from, .. } = self;
        let dot = if self.dot == Dot::Packed { "packed" } else { "float" };
        let halves = if self.halves == Halves::Native { "native" } else { "manual" };
        write!(out, "dot={dot},halves={halves},row={row_threads},tile={tile_tokens},staged={staged_from}")
    }
}

/// The choices that the load option `kernels` has made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Forced {
    pub dot: Option<Dot>,
    pub halves: Option<Halves>,
    pub row_threads: Option<usize>,
    pub tile_tokens: Option<usize>,
    pub staged_from: Option<usize>,
}

impl Forced {
    pub fn over(self, others: Variants) -> Variants {
        Variants {
            dot: self.dot.unwrap_or(others.dot),
            halves: self.halves.unwrap_or(others.halves),
            row_threads: self.row_threads.unwrap_or(others.row_threads),
            tile_tokens: self.tile_tokens.unwrap_or(others.tile_tokens),
            staged_from: self.staged_from.unwrap_or(others.staged_from),
        }
    }
}

impl FromStr for Forced {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        let mut forced = Self::default();
        for choice in list.split(',').map(str::trim).filter(|choice| !choice.is_empty()) {
            let (name, value) = choice.split_once('=').unwrap_or((choice, ""));
            match (name, value, value.parse().unwrap_or(0)) {
                ("dot", "packed", _) => forced.dot = Some(Dot::Packed),
                ("dot", "float", _) => forced.dot = Some(Dot::Float),
                ("halves", "native", _) => forced.halves = Some(Halves::Native),
                ("halves", "manual", _) => forced.halves = Some(Halves::Manual),
                ("row", _, threads) if ROW_THREADS.contains(&threads) => forced.row_threads = Some(threads),
                ("tile", _, tokens) if TILE_TOKENS.contains(&tokens) => forced.tile_tokens = Some(tokens),
                ("staged", _, rows @ 2..=64) => forced.staged_from = Some(rows),
                _ => {
                    let choices = "dot=packed|float, halves=native|manual, row=8|32, tile=32|64 and staged=2 to 64";
                    let error = error!(InvalidOption, "kernels has {choice:.40}, and the choices are {choices}");
                    return Err(error.with_param("kernels"));
                }
            }
        }
        Ok(forced)
    }
}
