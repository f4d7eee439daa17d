//! A KV cache of f16 values, which grows a page at a time.

use super::simd::{Halves, LANES};
use crate::backend::{Capacity, FIRST_CACHE_TILES as PAGE_TILES};
use crate::error::Result;
use crate::exact::{ATTENTION_TILE as TILE, cache_half};
use crate::plan;
use crate::reserve::reserved;

/// The most vectors that attention sums side by side.
pub const STRIP: usize = 4;

pub struct Cache {
    /// Each tile and KV head has a run of keys, by element and position, then one of values, by position and element.
    pages: Vec<Vec<Halves>>,
    pub shape: plan::Cache,
    /// After this many tiles, the cache starts over.
    ring: usize,
    /// Vectors in a head, padded to whole strips.
    pub vectors: usize,
}

impl Cache {
    pub fn new(shape: plan::Cache, capacity: Capacity) -> Result<Self> {
        let vectors = shape.size.div_ceil(LANES).next_multiple_of(STRIP);
        let mut cache = Self { pages: Vec::new(), shape, ring: shape.tiles(capacity.context, capacity.batch), vectors };
        cache.grow(0)?;
        Ok(cache)
    }

    /// Makes room for the positions before `end`. Memory is only touched as the context reaches it.
    pub fn grow(&mut self, end: usize) -> Result<()> {
        let (tiles, tile_length) = (end.div_ceil(TILE).min(self.ring), 2 * self.shape.kv * TILE * self.vectors);
        while self.pages.len() < tiles.max(1).div_ceil(PAGE_TILES) {
            let count = PAGE_TILES.min(self.ring - self.pages.len() * PAGE_TILES);
            self.pages.push(reserved(count as u64 * tile_length as u64, "the KV cache")?);
        }
        for (index, page) in self.pages.iter_mut().enumerate() {
            let length = PAGE_TILES.min(tiles.saturating_sub(index * PAGE_TILES)) * tile_length;
            page.resize(length.max(page.len()), Halves::default());
        }
        Ok(())
    }

    fn place(&self, tile: usize, head: usize) -> (usize, std::ops::Range<usize>) {
        let (tile, length) = (tile % self.ring, 2 * TILE * self.vectors);
        let start = (tile % PAGE_TILES * self.shape.kv + head) * length;
        (tile / PAGE_TILES, start..start + length)
    }

    /// A KV head's keys and values in one tile.
    #[inline(always)]
    pub fn runs(&self, tile: usize, head: usize) -> (&[Halves], &[Halves]) {
        let (page, runs) = self.place(tile, head);
        self.pages[page][runs].split_at(TILE * self.vectors)
    }

    /// Returns whether any value does not fit.
    #[inline(always)]
    pub fn store(&mut self, position: usize, head: usize, key: &[f32], value: &[f32]) -> bool {
        let ((page, runs), slot, mut fault) = (self.place(position / TILE, head), position % TILE, false);
        let (keys, values) = self.pages[page][runs].split_at_mut(TILE * self.vectors);
        let row = values[slot * self.vectors..].as_flattened_mut().as_chunks_mut().0;
        // The values' row holds the key for a moment, so that narrowing is vectorised and only the scatter is not.
        row.iter_mut().zip(key).for_each(|(half, &key)| *half = cache_half(key, &mut fault).to_le_bytes());
        for (column, half) in keys.as_flattened_mut().as_chunks_mut().0.chunks_mut(TILE).zip(&row[..key.len()]) {
            column[slot] = *half;
        }
        row.iter_mut().zip(value).for_each(|(half, &value)| *half = cache_half(value, &mut fault).to_le_bytes());
        fault
    }
}
