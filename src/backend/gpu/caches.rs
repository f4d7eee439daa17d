//! The buffers of a KV cache or of a state, which double in size as more pages are needed.

use super::dispatch::Dispatch;
use super::resources::Resources;
use crate::backend::{Capacity, STEP_STATES};
use crate::error::Result;
use crate::exact::ATTENTION_TILE;
use crate::plan::{Cache, PageId, PageKind, State};
use wgpu::{Buffer, CommandEncoder};

const PURPOSE: &str = "the KV cache";
const FIRST_PAGES: usize = 8;

/// The most tiles that a query sees, wherever it is.
pub fn window_tiles(shape: Cache) -> usize {
    shape.most_visible().map_or(u32::MAX as usize, |window| (window - 1).div_ceil(ATTENTION_TILE) + 1)
}

pub struct CacheBuffers {
    /// Keys and values, or a state's one.
    pub buffers: Vec<Buffer>,
    pub kind: PageKind,
    pub pages: usize,
    max_pages: usize,
    page_bytes: u64,
}

impl CacheBuffers {
    pub fn new(resources: &Resources, shape: Cache, capacity: Capacity) -> Result<Self> {
        Self::with_pages(resources, capacity, shape.kind(), 2, shape.padded_tile_bytes())
    }

    pub fn of_state(resources: &Resources, shape: State, capacity: Capacity) -> Result<Self> {
        Self::with_pages(resources, capacity, shape.kind(), 1, shape.page_bytes())
    }

    fn with_pages(
        resources: &Resources,
        capacity: Capacity,
        kind: PageKind,
        count: usize,
        page_bytes: u64,
    ) -> Result<Self> {
        let max_pages = capacity.pages[kind];
        resources.check_size(max_pages as u64 * page_bytes, PURPOSE)?;
        let pages = max_pages.min(if kind == PageKind::Recurrent { STEP_STATES } else { FIRST_PAGES });
        let buffers = (0..count).map(|_| resources.plain_storage(pages as u64 * page_bytes)).collect();
        Ok(Self { buffers, kind, pages, max_pages, page_bytes })
    }

    /// Makes room for `count` pages. If the GPU has none, all stays as it was.
    pub async fn grow(
        &mut self,
        count: usize,
        resources: &Resources,
        dispatches: impl Iterator<Item = &mut Dispatch>,
    ) -> Result<()> {
        assert!(count <= self.max_pages);
        if count <= self.pages {
            return Ok(());
        }
        let device = &resources.device;
        let pages = count.next_power_of_two().min(self.max_pages);
        let allocate = |_| resources.plain_storage(pages as u64 * self.page_bytes);
        let (larger, verdict): (Vec<_>, _) = device.checked(|| self.buffers.iter().map(allocate).collect());
        if let Err(error) = verdict.await {
            larger.iter().for_each(|buffer| resources.release(buffer));
            return Err(error);
        }
        device.send(|encoder| {
            for (old, new) in self.buffers.iter().zip(&larger) {
                encoder.copy_buffer_to_buffer(old, 0, new, 0, old.size());
            }
        });
        dispatches.for_each(|dispatch| dispatch.replace(device, &self.buffers, &larger));
        std::mem::replace(&mut self.buffers, larger).iter().for_each(|old| resources.release(old));
        self.pages = pages;
        Ok(())
    }

    /// The page goes by way of `spare`.
    pub fn copy(&self, encoder: &mut CommandEncoder, spare: &Buffer, from: PageId, to: PageId) {
        for buffer in &self.buffers {
            encoder.copy_buffer_to_buffer(buffer, from.0 as u64 * self.page_bytes, spare, 0, self.page_bytes);
            encoder.copy_buffer_to_buffer(spare, 0, buffer, to.0 as u64 * self.page_bytes, self.page_bytes);
        }
    }
}
