//! The KV caches' buffers, which double in size as the context fills.

use super::device::Device;
use super::dispatch::Dispatch;
use super::resources::Resources;
use crate::backend::{Capacity, FIRST_CACHE_TILES};
use crate::error::Result;
use crate::exact::ATTENTION_TILE;
use crate::plan::Cache;
use wgpu::Buffer;

const PURPOSE: &str = "the KV cache";

pub struct CacheBuffers {
    /// Keys and values.
    pub buffers: [Buffer; 2],
    /// After this many tiles, the cache starts over.
    pub ring: usize,
    tiles: usize,
    tile_bytes: u64,
}

impl CacheBuffers {
    pub fn new(resources: &Resources, shape: Cache, capacity: Capacity) -> Result<Self> {
        let (ring, tile_bytes) = (shape.tiles(capacity.context, capacity.batch), shape.tile_bytes());
        resources.check_size(ring as u64 * tile_bytes, PURPOSE)?;
        // A window's ring is small, and is soon full.
        let tiles =
            if shape.window.is_some() && ring <= 2 * FIRST_CACHE_TILES { ring } else { ring.min(FIRST_CACHE_TILES) };
        let buffer = || resources.storage(tiles as u64 * tile_bytes, PURPOSE);
        Ok(Self { buffers: [buffer()?, buffer()?], ring, tiles, tile_bytes })
    }

    /// Makes room for the positions before `end`. If the GPU has none, all stays as it was.
    pub async fn grow(&mut self, end: usize, resources: &Resources, dispatches: [&mut [Dispatch]; 2]) -> Result<()> {
        let needed = end.div_ceil(ATTENTION_TILE).min(self.ring);
        if needed <= self.tiles {
            return Ok(());
        }
        let (tiles, device): (_, &Device) = (needed.next_power_of_two().min(self.ring), &resources.device);
        let (larger, verdict) =
            device.checked(|| [(); 2].map(|()| resources.plain_storage(tiles as u64 * self.tile_bytes)));
        if let Err(error) = verdict.await {
            larger.iter().for_each(|buffer| resources.release(buffer));
            return Err(error);
        }
        device.send(|encoder| {
            for (old, new) in self.buffers.iter().zip(&larger) {
                encoder.copy_buffer_to_buffer(old, 0, new, 0, old.size());
            }
        });
        dispatches.into_iter().flatten().for_each(|dispatch| dispatch.replace(device, &self.buffers, &larger));
        std::mem::replace(&mut self.buffers, larger).iter().for_each(|old| resources.release(old));
        self.tiles = tiles;
        Ok(())
    }
}
