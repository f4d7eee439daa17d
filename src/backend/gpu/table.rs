//! A step's rows and page tables, in one buffer. shaders/table.wgsl reads it.

use crate::backend::inputs::Row;
use crate::backend::{Capacity, Segment};
use crate::exact::ATTENTION_TILE;

/// A row's token, position, token type and viewpoint, where its page table starts, and where its segment ends.
pub const ROW_WORDS: usize = 6;
/// A tile's pages, in the order of `PageKind`.
pub const TILE_WORDS: usize = 2;
/// Before its page table, a segment has its first row, its adapter and its two recurrent pages.
const HEADER_WORDS: usize = 4;

pub fn bytes(capacity: Capacity) -> u64 {
    let tiles = capacity.sequences as u64 * capacity.context.div_ceil(ATTENTION_TILE) as u64;
    4 * ((capacity.batch * ROW_WORDS + capacity.sequences * HEADER_WORDS) as u64 + tiles * TILE_WORDS as u64)
}

/// In bytes.
pub fn token_offset(row: usize) -> u64 {
    (4 * ROW_WORDS * row) as u64
}

pub fn encode(rows: &[Row], segments: &[Segment<'_>]) -> Vec<u32> {
    let mut words = vec![0; rows.len() * ROW_WORDS];
    let mut table_starts = Vec::new();
    for (index, segment) in segments.iter().enumerate() {
        let first_row = rows.partition_point(|row| row.segment < index);
        let adapter = segment.adapter.map_or(usize::MAX, |adapter| adapter.0);
        words.extend(
            [first_row, adapter, segment.recurrent.before.0, segment.recurrent.after.0].map(|word| word as u32),
        );
        table_starts.push(words.len() as u32);
        words.extend(segment.pages.iter().flat_map(|pages| [pages.full.0 as u32, pages.sliding.0 as u32]));
    }
    for (words, row) in words.as_chunks_mut::<ROW_WORDS>().0.iter_mut().zip(rows) {
        let segment_end = rows.partition_point(|other| other.segment <= row.segment) as u32;
        let pages = table_starts[row.segment];
        *words = [row.token, row.position as u32, row.token_type as u32, row.viewpoint as u32, pages, segment_end];
    }
    words
}
