//! One layer's KV cache of f16 values, in pages.

use crate::backend::Pages;
use crate::error::Result;
use crate::exact::{ATTENTION_TILE as TILE, cache_half};
use crate::plan::{self, PageId};
use crate::reserve::filled;
use std::ops::Range;

/// The cache is read in runs of this many values, each of which is one or two vectors.
pub const RUN: usize = 8;
/// The most runs that attention sums side by side.
pub const STRIP: usize = 4;

pub type Halves = [u8; 2 * RUN];

pub struct Cache {
    /// In a page, each KV head has its keys, by element and position, then its values, by position and element.
    pages: Vec<Vec<Halves>>,
    pub shape: plan::Cache,
    /// Runs in a head, padded to whole strips.
    pub runs: usize,
}

/// One KV head of one sequence.
#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub cache: &'a Cache,
    pub table: &'a [Pages],
    pub index: usize,
}

impl<'a> Head<'a> {
    /// The keys and the values of one tile.
    #[inline(always)]
    pub fn entries(self, tile: usize) -> (&'a [Halves], &'a [Halves]) {
        let page = &self.cache.pages[self.table[tile][self.cache.shape.kind()]];
        page[self.cache.place(self.index)].split_at(TILE * self.cache.runs)
    }
}

impl Cache {
    pub fn new(shape: plan::Cache) -> Self {
        Self { pages: Vec::new(), shape, runs: shape.size.div_ceil(RUN).next_multiple_of(STRIP) }
    }

    pub fn grow(&mut self, count: usize) -> Result<()> {
        let length = self.place(self.shape.kv - 1).end;
        while self.pages.len() < count {
            self.pages.push(filled(Halves::default(), length as u64, "the KV cache")?);
        }
        Ok(())
    }

    pub fn copy(&mut self, from: PageId, to: PageId) {
        let [from, to] = self.pages.get_disjoint_mut([from.0, to.0]).expect("a copy is between two pages");
        to.copy_from_slice(from);
    }

    /// Where a KV head's keys and values are in a page.
    #[inline(always)]
    fn place(&self, head: usize) -> Range<usize> {
        let length = 2 * TILE * self.runs;
        head * length..(head + 1) * length
    }

    /// Returns whether any value does not fit.
    #[inline(always)]
    pub fn store(&mut self, table: &[Pages], position: usize, head: usize, key: &[f32], value: &[f32]) -> bool {
        let place = self.place(head);
        let page = &mut self.pages[table[position / TILE][self.shape.kind()]];
        let (keys, values) = page[place].split_at_mut(TILE * self.runs);
        let slot = position % TILE;
        let mut fault = false;
        let row = values[slot * self.runs..].as_flattened_mut().as_chunks_mut().0;
        // The values' row holds the key for a moment, so that narrowing is vectorised and only the scatter is not.
        row.iter_mut().zip(key).for_each(|(half, &key)| *half = cache_half(key, &mut fault).to_le_bytes());
        for (column, half) in keys.as_flattened_mut().as_chunks_mut().0.chunks_mut(TILE).zip(&row[..key.len()]) {
            column[slot] = *half;
        }
        row.iter_mut().zip(value).for_each(|(half, &value)| *half = cache_half(value, &mut fault).to_le_bytes());
        fault
    }
}
