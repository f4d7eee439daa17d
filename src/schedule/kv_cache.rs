//! Finds pages for sequences: free ones first, then new ones, then those of the oldest cached prompt.

use super::pages::{Page, PageTable, Pool, tiles};
use super::prompts::{MAX_ENTRIES, Prompts};
use crate::backend::{Backend, Capacity, SEQUENCE_STATES, STEP_STATES};
use crate::error::{Error, ErrorCode, Result, error};
use crate::plan::{ByKind, PageKind};
use std::collections::BTreeSet;
use std::ops::Range;

pub struct KvCache {
    pub prompts: Prompts,
    pub capacity: Capacity,
    pools: ByKind<Pool>,
    /// The capacity's pages, or fewer once the device has refused more.
    limits: ByKind<usize>,
    refusal: Option<Error>,
    window: Option<usize>,
    window_pages: usize,
    pub is_recurrent: bool,
}

impl KvCache {
    /// Empty, whatever the back end's pages hold.
    pub fn new(backend: &dyn Backend) -> Self {
        let capacity = backend.capacity();
        let window = backend.plan().window();
        let is_recurrent = backend.plan().is_recurrent();
        // Each entry then holds a state of many megabytes.
        let most_entries = if is_recurrent { (capacity.pages.recurrent / SEQUENCE_STATES).max(2) } else { MAX_ENTRIES };
        Self {
            prompts: Prompts::new(window, most_entries),
            is_recurrent,
            capacity,
            pools: ByKind::default(),
            limits: capacity.pages,
            refusal: None,
            window,
            window_pages: capacity.window_pages(backend.plan()),
        }
    }

    /// Whether all of these sequences would fit with no prompt cached. Each is its table and its count of tokens.
    pub fn fits<'a>(&self, sequences: impl Iterator<Item = (&'a PageTable, usize)>) -> bool {
        let mut held = BTreeSet::new();
        let mut wanted = ByKind::<usize>::default();
        for (table, length) in sequences {
            held.extend(table.lasting_pages().iter().map(Page::id));
            wanted.full += tiles(length).saturating_sub(table.lasting_pages().len());
            wanted.sliding += tiles(length).min(self.window_pages);
            wanted.recurrent += if self.is_recurrent { STEP_STATES } else { 0 };
        }
        held.len() + wanted.full <= self.limits.full
            && wanted.sliding <= self.limits.sliding
            && wanted.recurrent <= self.limits.recurrent
    }

    /// Whether so many sequences could each have so many steps in flight, at no cached prompt's cost. Each step writes
    /// a recurrent page of its own.
    pub fn has_states_for(&self, sequences: usize, steps: usize) -> bool {
        !self.is_recurrent || sequences * (steps + 1) + self.prompts.count() <= self.limits.recurrent
    }

    /// Readies `table` for writing `positions`. It will never go back before `computed`.
    /// Returns false if running sequences hold the room that this takes.
    pub async fn reserve(
        &mut self,
        backend: &mut dyn Backend,
        table: &mut PageTable,
        computed: usize,
        positions: Range<usize>,
    ) -> Result<bool> {
        let mut kinds = &[PageKind::Full][..];
        if let Some(window) = self.window {
            table.slide(computed, window);
            kinds = &[PageKind::Full, PageKind::Sliding];
        }
        if table.is_tail_borrowed {
            for &kind in kinds {
                if !self.own_tail(backend, table, kind).await? {
                    return Ok(false);
                }
            }
            table.is_tail_borrowed = false;
        }
        for &kind in kinds {
            while table.end(kind) < tiles(positions.end) {
                let Some(page) = self.page(backend, kind).await? else { return Ok(false) };
                table.push(kind, page);
            }
        }
        if self.is_recurrent {
            // Later states are of steps that were given up.
            table.keep_states(computed..positions.start + 1);
            let Some(page) = self.page(backend, PageKind::Recurrent).await? else { return Ok(false) };
            table.push_state(positions.end, page);
        }
        Ok(true)
    }

    /// Why a sequence has found no room though it runs alone.
    pub fn take_refusal(&mut self) -> Error {
        let refusal = self.refusal.take();
        self.forget_refusal();
        refusal.unwrap_or_else(|| error!(Internal, "the KV cache has no room for one sequence"))
    }

    /// Lets the device be asked for more pages again.
    pub fn forget_refusal(&mut self) {
        self.limits = self.capacity.pages;
        self.refusal = None;
    }

    /// Copies the last page, unless evicting leaves this table its only holder.
    async fn own_tail(&mut self, backend: &mut dyn Backend, table: &mut PageTable, kind: PageKind) -> Result<bool> {
        while let Some(tail) = table.last_mut(kind).filter(|tail| tail.is_shared()) {
            match self.unused_page(backend, kind).await? {
                Some(page) => {
                    backend.copy(kind, tail.id(), page.id());
                    *tail = page;
                }
                None if self.prompts.evict() => {}
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Evicts as many prompts as it takes.
    async fn page(&mut self, backend: &mut dyn Backend, kind: PageKind) -> Result<Option<Page>> {
        loop {
            let page = self.unused_page(backend, kind).await?;
            if page.is_some() || !self.prompts.evict() {
                return Ok(page);
            }
        }
    }

    async fn unused_page(&mut self, backend: &mut dyn Backend, kind: PageKind) -> Result<Option<Page>> {
        let pool = &mut self.pools[kind];
        if let Some(page) = pool.take() {
            return Ok(Some(page));
        }
        if pool.count < self.limits[kind] {
            match backend.grow(kind, pool.count + 1).await {
                Ok(()) => pool.add(),
                Err(error) if error.code == ErrorCode::OutOfMemory && !backend.is_lost() => {
                    self.limits[kind] = pool.count;
                    self.refusal = Some(error);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(pool.take())
    }
}
