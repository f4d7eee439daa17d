//! The shapes of what a layer keeps of a sequence, in pages: a KV cache, or a state.

use crate::exact::ATTENTION_TILE;
use std::ops::{Index, IndexMut, Range};

/// The attention kernels keep one head's sums in fast memory.
pub const MAX_HEAD_SIZE: usize = 512;

/// One KV cache, and the heads that read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cache {
    pub queries: usize,
    pub kv: usize,
    pub size: usize,
    /// How many positions a query sees, its own among them.
    pub window: Option<usize>,
    /// As [`super::Layer::reach`]. Such a cache keeps its pages, since all of a text's queries come at once.
    pub reach: Option<usize>,
}

impl Cache {
    /// How far from a query the keys that it sees may lie.
    #[inline(always)]
    pub fn farthest(self) -> usize {
        self.reach.or(self.window.map(|window| window - 1)).unwrap_or(usize::MAX)
    }

    /// The positions that the query at `position` sees, in a text that it may read up to `viewpoint`.
    #[inline(always)]
    pub fn visible(self, position: usize, viewpoint: usize) -> Range<usize> {
        let ahead = (viewpoint - position).min(self.farthest());
        position.saturating_sub(self.farthest())..position + ahead + 1
    }

    /// The most positions that any query sees, in a layer that slides.
    pub fn most_visible(self) -> Option<usize> {
        self.reach.map(|reach| 2 * reach + 1).or(self.window)
    }

    #[inline(always)]
    pub fn kind(self) -> PageKind {
        if self.window.is_some() { PageKind::Sliding } else { PageKind::Full }
    }

    /// The size of one page's f16 keys, and of its values.
    pub fn tile_bytes(self) -> u64 {
        (2 * ATTENTION_TILE) as u64 * (self.kv * self.size) as u64
    }

    /// A head in units of 8 elements, which a GPU loads at once.
    pub fn units(self) -> usize {
        self.size.div_ceil(8)
    }

    /// As [`Self::tile_bytes`], with whole units.
    pub fn padded_tile_bytes(self) -> u64 {
        Self { size: 8 * self.units(), ..self }.tile_bytes()
    }
}

/// The floats that a convolution or the delta rule keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    /// A page has `slots` times `width` floats.
    pub slots: usize,
    pub width: usize,
    /// For a state that is kept by position: how many a row sees, its own among them. Any other is recurrent.
    pub window: Option<usize>,
}

impl State {
    pub fn kind(self) -> PageKind {
        if self.window.is_some() { PageKind::Sliding } else { PageKind::Recurrent }
    }

    pub fn page_bytes(self) -> u64 {
        4 * self.slots as u64 * self.width as u64
    }
}

/// Each kind is given up at its own time, so each has pages of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageKind {
    /// One attention tile.
    Full,
    /// The same, until it is behind the window.
    Sliding,
    /// All that recurrent layers know of a sequence at one position. A step reads one such page, and writes another.
    Recurrent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByKind<T> {
    pub full: T,
    pub sliding: T,
    pub recurrent: T,
}

impl<T> Index<PageKind> for ByKind<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, kind: PageKind) -> &T {
        match kind {
            PageKind::Full => &self.full,
            PageKind::Sliding => &self.sliding,
            PageKind::Recurrent => &self.recurrent,
        }
    }
}

impl<T> IndexMut<PageKind> for ByKind<T> {
    fn index_mut(&mut self, kind: PageKind) -> &mut T {
        match kind {
            PageKind::Full => &mut self.full,
            PageKind::Sliding => &mut self.sliding,
            PageKind::Recurrent => &mut self.recurrent,
        }
    }
}
