//! Counted references to a back end's pages, and a sequence's table of them.

use crate::backend::{Pages, WINDOW_SLACK};
use crate::exact::ATTENTION_TILE;
use crate::plan::{PageId, PageKind};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

/// How many pages it takes to hold so many positions.
pub fn tiles(positions: usize) -> usize {
    positions.div_ceil(ATTENTION_TILE)
}

/// Goes back to its pool when its last clone is dropped.
#[derive(Clone)]
pub struct Page(Rc<Lease>);

struct Lease {
    id: PageId,
    free: Rc<RefCell<Vec<PageId>>>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.free.borrow_mut().push(self.id);
    }
}

impl Page {
    pub fn id(&self) -> PageId {
        self.0.id
    }

    pub fn is_shared(&self) -> bool {
        Rc::strong_count(&self.0) > 1
    }
}

/// The pages of one kind that the back end has been asked for.
#[derive(Default)]
pub struct Pool {
    free: Rc<RefCell<Vec<PageId>>>,
    pub count: usize,
}

impl Pool {
    pub fn take(&mut self) -> Option<Page> {
        let id = self.free.borrow_mut().pop()?;
        Some(Page(Rc::new(Lease { id, free: self.free.clone() })))
    }

    /// For a page that the back end has just made room for.
    pub fn add(&mut self) {
        self.free.borrow_mut().push(PageId(self.count));
        self.count += 1;
    }
}

/// Where one sequence's keys and values are.
///
/// Only the sequence that filled a shared page may append to it. That harms no other holder, since each reads only
/// the positions that it came with.
#[derive(Clone, Default)]
pub struct PageTable {
    full: Vec<Page>,
    /// From the tile `first_sliding` on. A model without windows has none.
    sliding: VecDeque<Page>,
    first_sliding: usize,
    /// The last page is partly filled and came from another sequence, so it has to be copied before it is written.
    pub is_tail_borrowed: bool,
}

impl PageTable {
    /// Shares the pages of the first `length` positions.
    pub fn prefix(&self, length: usize) -> Self {
        let mut table = self.clone();
        table.truncate(length);
        table.is_tail_borrowed = !length.is_multiple_of(ATTENTION_TILE);
        table
    }

    pub fn truncate(&mut self, length: usize) {
        self.full.truncate(tiles(length));
        self.first_sliding = self.first_sliding.min(tiles(length));
        self.sliding.truncate(tiles(length) - self.first_sliding);
    }

    /// How far back a sequence has to go to carry on from `position`: to there, or to 0 if its window is gone.
    pub fn rewind(&self, position: usize, window: Option<usize>) -> usize {
        let first_seen = window.map_or(0, |window| (position + 1).saturating_sub(window));
        if self.first_sliding <= first_seen / ATTENTION_TILE { position } else { 0 }
    }

    /// Whether this has sliding pages at least as far back as `other` has.
    pub fn reaches_as_far_as(&self, other: &Self) -> bool {
        self.first_sliding <= other.first_sliding
    }

    /// Lets go of the sliding pages that are behind the window of `position`.
    pub fn slide(&mut self, position: usize, window: usize) {
        let first_kept = (position + 1).saturating_sub(window + WINDOW_SLACK) / ATTENTION_TILE;
        while self.first_sliding < first_kept {
            self.sliding.pop_front();
            self.first_sliding += 1;
        }
    }

    /// The tile after the last that has a page of this kind.
    pub fn end(&self, kind: PageKind) -> usize {
        match kind {
            PageKind::Full => self.full.len(),
            PageKind::Sliding => self.first_sliding + self.sliding.len(),
        }
    }

    pub fn push(&mut self, kind: PageKind, page: Page) {
        match kind {
            PageKind::Full => self.full.push(page),
            PageKind::Sliding => self.sliding.push_back(page),
        }
    }

    pub fn last_mut(&mut self, kind: PageKind) -> Option<&mut Page> {
        match kind {
            PageKind::Full => self.full.last_mut(),
            PageKind::Sliding => self.sliding.back_mut(),
        }
    }

    /// The full pages that the sequence will go on using: all but a borrowed tail.
    pub fn lasting_pages(&self) -> &[Page] {
        &self.full[..self.full.len() - usize::from(self.is_tail_borrowed)]
    }

    /// As a segment that ends before `end` has it.
    pub fn ids(&self, end: usize) -> Vec<Pages> {
        let pages = |tile: usize| {
            let sliding = tile.checked_sub(self.first_sliding).and_then(|index| self.sliding.get(index));
            Pages { full: self.full[tile].id(), sliding: sliding.map(Page::id).unwrap_or_default() }
        };
        (0..tiles(end)).map(pages).collect()
    }
}
