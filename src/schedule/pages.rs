//! Counted references to a back end's pages, and a sequence's table of them.

use crate::backend::{Pages, RecurrentPages, WINDOW_SLACK};
use crate::exact::ATTENTION_TILE;
use crate::plan::{PageId, PageKind};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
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

/// Where one sequence's keys, values and states are.
///
/// Only the sequence that filled a shared page may append to it. That harms no other holder, since each reads only
/// the positions that it came with.
#[derive(Clone, Default)]
pub struct PageTable {
    full: Vec<Page>,
    /// From the tile `first_sliding` on. A model without windows has none.
    sliding: VecDeque<Page>,
    first_sliding: usize,
    /// Recurrent pages, each with how many positions it has taken in, the earliest first. None is ever written twice.
    states: Vec<(usize, Page)>,
    /// The last page is partly filled and came from another sequence, so it has to be copied before it is written.
    pub is_tail_borrowed: bool,
}

impl PageTable {
    /// Shares the pages of the first `length` positions.
    pub fn prefix(&self, length: usize) -> Self {
        let mut table = self.clone();
        table.truncate(length);
        table.keep_states(length..length + 1);
        table.is_tail_borrowed = !length.is_multiple_of(ATTENTION_TILE);
        table
    }

    pub fn truncate(&mut self, length: usize) {
        self.full.truncate(tiles(length));
        self.first_sliding = self.first_sliding.min(tiles(length));
        self.sliding.truncate(tiles(length) - self.first_sliding);
        self.keep_states(0..length + 1);
    }

    pub fn keep_states(&mut self, positions: Range<usize>) {
        self.states.retain(|(position, _)| positions.contains(position));
    }

    pub fn push_state(&mut self, position: usize, page: Page) {
        self.states.push((position, page));
    }

    /// For a segment of these positions. A model without recurrent layers reads neither page.
    pub fn recurrent_pages(&self, positions: Range<usize>) -> RecurrentPages {
        let page = |wanted| self.states.iter().find(|(position, _)| *position == wanted).map(|(_, page)| page.id());
        RecurrentPages {
            before: page(positions.start).unwrap_or_default(),
            after: page(positions.end).unwrap_or_default(),
        }
    }

    /// How far back a sequence has to go to carry on from `position`: to there, to the last recurrent state before
    /// that, or to 0 if the state or the window is gone.
    pub fn rewind(&self, mut position: usize, window: Option<usize>) -> usize {
        if !self.states.is_empty() {
            position = self.states.iter().map(|&(kept, _)| kept).rfind(|&kept| kept <= position).unwrap_or(0);
        }
        let first_seen = window.map_or(0, |window| (position + 1).saturating_sub(window));
        if self.first_sliding <= first_seen / ATTENTION_TILE { position } else { 0 }
    }

    /// Whether this has sliding pages and recurrent states at least as far back as `other` has.
    pub fn reaches_as_far_as(&self, other: &Self) -> bool {
        let first_state = |table: &Self| table.states.first().map(|&(position, _)| position);
        self.first_sliding <= other.first_sliding && first_state(self) <= first_state(other)
    }

    /// Lets go of the sliding pages that are behind the window of `position`.
    pub fn slide(&mut self, position: usize, window: usize) {
        let first_kept = (position + 1).saturating_sub(window + WINDOW_SLACK) / ATTENTION_TILE;
        while self.first_sliding < first_kept {
            self.sliding.pop_front();
            self.first_sliding += 1;
        }
    }

    /// The tile after the last that has a full page, or a sliding one.
    pub fn end(&self, kind: PageKind) -> usize {
        if kind == PageKind::Full { self.full.len() } else { self.first_sliding + self.sliding.len() }
    }

    pub fn push(&mut self, kind: PageKind, page: Page) {
        if kind == PageKind::Full { self.full.push(page) } else { self.sliding.push_back(page) }
    }

    pub fn last_mut(&mut self, kind: PageKind) -> Option<&mut Page> {
        if kind == PageKind::Full { self.full.last_mut() } else { self.sliding.back_mut() }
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
