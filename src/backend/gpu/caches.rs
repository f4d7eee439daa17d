//! A KV cache's buffers, which double in size as more pages are needed.

use super::dispatch::Dispatch;
use super::resources::Resources;
use crate::backend::Capacity;
use crate::error::Result;
use crate::exact::ATTENTION_TILE;
use crate::plan::{Cache, PageId};
use wgpu::{Buffer, CommandEncoder};

const PURPOSE: &str = "the KV cache";
const FIRST_PAGES: usize = 8;

/// The most tiles that a query sees, wherever it is.
pub fn window_tiles(shape: Cache) -> usize {
    shape.most_visible().map_or(u32::MAX as usize, |window| (window - 1).div_ceil(ATTENTION_TILE) + 1)
}

pub struct CacheBuffers {
    /// Keys and values.
    pub buffers: [Buffer; 2],
    pub pages: usize,
    max_pages: usize,
    page_bytes: u64,
}

impl CacheBuffers {
    pub fn new(resources: &Resources, shape: Cache, capacity: Capacity) -> Result<Self> {
        let max_pages = capacity.pages[shape.kind()];
        let page_bytes = shape.padded_tile_bytes();
        resources.check_size(max_pages as u64 * page_bytes, PURPOSE)?;
        let pages = max_pages.min(FIRST_PAGES);
        let buffers = [(); 2].map(|()| resources.plain_storage(pages as u64 * page_bytes));
        Ok(Self { buffers, pages, max_pages, page_bytes })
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
        let (larger, verdict) =
            device.checked(|| [(); 2].map(|()| resources.plain_storage(pages as u64 * self.page_bytes)));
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
