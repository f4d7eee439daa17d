//! The buffers of a plan: weights, values and caches.

use super::dispatch::Resources;
use crate::backend::Capacity;
use crate::error::Result;
use crate::exact::{ATTENTION_TILE, BLOCK};
use crate::plan::{Plan, Weight};
use crate::quant::Layout;
use wgpu::Buffer;

/// See operand.wgsl for both.
const LAYOUT: Layout = Layout { rows: BLOCK, unit: 16 };
const OPERAND_BYTES: usize = 11 * 16;

/// A weight, split by rows over as many buffers as the binding limit demands.
pub struct Shards {
    pub buffers: Vec<Buffer>,
    /// Tiles in each buffer but the last. If there are several, a power of two, so that matrices split in step.
    pub tiles: usize,
    shard_bytes: u64,
    uploaded: u64,
}

impl Shards {
    fn new(resources: &Resources, weight: &Weight) -> Result<Self> {
        let limit = resources.device.options.weight_binding_bytes.unwrap_or(resources.device.binding_bytes);
        let tile_bytes = weight.bytes() / weight.tiles() as u64;
        let tiles = if weight.bytes() <= limit { weight.tiles() } else { 1 << (limit / tile_bytes).max(1).ilog2() };
        let sizes =
            (0..weight.tiles()).step_by(tiles).map(|first| tiles.min(weight.tiles() - first) as u64 * tile_bytes);
        let buffers = sizes.map(|bytes| resources.storage(bytes, "a matrix")).collect::<Result<_>>()?;
        Ok(Self { buffers, tiles, shard_bytes: tiles as u64 * tile_bytes, uploaded: 0 })
    }

    pub fn append(&mut self, resources: &Resources, weight: &Weight, rows: &[u8]) {
        let mut packed = Vec::new();
        if !weight.is_gain {
            LAYOUT.repack(weight.format, weight.columns, rows, &mut packed);
        }
        let mut bytes = if weight.is_gain { rows } else { &packed };
        while !bytes.is_empty() {
            let (shard, offset) = ((self.uploaded / self.shard_bytes) as usize, self.uploaded % self.shard_bytes);
            let (piece, rest) = bytes.split_at(bytes.len().min((self.shard_bytes - offset) as usize));
            resources.device.write(&self.buffers[shard], offset, piece);
            self.uploaded += piece.len() as u64;
            bytes = rest;
        }
    }
}

pub struct Memory {
    pub weights: Vec<Shards>,
    pub values: Vec<Buffer>,
    /// Keys and values.
    pub caches: Vec<[Buffer; 2]>,
    /// The batch's cosines and sines, by rope.
    pub angles: Vec<Buffer>,
    /// The batch's tokens.
    pub ids: Buffer,
    /// The gain of a pack that has none.
    pub ones: Buffer,
}

impl Memory {
    pub fn new(resources: &Resources, plan: &Plan, capacity: Capacity) -> Result<Self> {
        let values = plan.values.iter().enumerate().map(|(id, value)| {
            let block_bytes = if value.packed { OPERAND_BYTES } else { 4 * BLOCK };
            resources.storage((capacity.rows(plan, id) * block_bytes) as u64 * value.blocks as u64, "a batch")
        });
        let caches = plan.caches.iter().map(|heads| {
            let bytes = capacity.context.next_multiple_of(ATTENTION_TILE) as u64 * (2 * heads.kv * heads.size) as u64;
            Ok([resources.storage(bytes, "the KV cache")?, resources.storage(bytes, "the KV cache")?])
        });
        let angles =
            plan.ropes.iter().map(|rope| resources.storage((8 * capacity.batch * rope.pairs()) as u64, "RoPE"));

        let widest = plan.values.iter().filter(|value| value.packed).map(|value| value.width()).max().unwrap_or(0);
        let ones = resources.storage(4 * widest as u64, "a gain")?;
        resources.device.write(&ones, 0, bytemuck::cast_slice(&vec![1f32; widest]));
        Ok(Self {
            caches: caches.collect::<Result<_>>()?,
            values: values.collect::<Result<_>>()?,
            angles: angles.collect::<Result<_>>()?,
            weights: plan.weights.iter().map(|weight| Shards::new(resources, weight)).collect::<Result<_>>()?,
            ids: resources.storage(4 * capacity.batch as u64, "a batch")?,
            ones,
        })
    }
}
