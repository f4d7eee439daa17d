//! The buffers of a plan: weights, values and caches.

use super::caches::{CacheBuffers, window_tiles};
use super::resources::Resources;
use super::shader::{LONGEST_RUN, OPERAND_SIZE};
use super::table;
use crate::backend::Capacity;
use crate::error::{Result, error};
use crate::exact::{ATTENTION_TILE, BLOCK};
use crate::plan::{Matmul, Op, PageKind, Plan, Role, Value, ValueId, Weight, WeightId};
use crate::quant::Layout;
use wgpu::Buffer;

/// See matrix.wgsl.
const LAYOUT: Layout = Layout { rows: BLOCK, unit: 16 };

/// The tiles, of all rows together, that attention has room to keep apart, unless one row alone sees more.
const PARTIAL_TILES: usize = 1024;

/// A matrix, split by rows over as many buffers as the binding limit demands.
#[derive(Default)]
pub struct Shards {
    pub buffers: Vec<Buffer>,
    /// Tiles in each buffer but the last. If there are several, a power of two of tiles or of experts, so that matrices
    /// split in step.
    pub tiles: usize,
    shard_bytes: u64,
}

impl Shards {
    /// No buffer ends within a run of `unit` tiles.
    fn new(resources: &Resources, weight: &Weight, unit: usize) -> Result<Self> {
        if weight.role != Role::Matrix {
            return Ok(Self::default());
        }
        let limit = resources.device.options.weight_binding_bytes.unwrap_or(resources.device.facts.binding_bytes);
        let tile_bytes = weight.bytes() / weight.tiles() as u64;
        let fitting_units = (limit / (tile_bytes * unit as u64)).max(1);
        let tiles = if weight.bytes() <= limit { weight.tiles() } else { unit << fitting_units.ilog2() };
        let sizes =
            (0..weight.tiles()).step_by(tiles).map(|first| tiles.min(weight.tiles() - first) as u64 * tile_bytes);
        let buffers = sizes.map(|bytes| resources.storage(bytes, "a matrix")).collect::<Result<_>>()?;
        Ok(Self { buffers, tiles, shard_bytes: tiles as u64 * tile_bytes })
    }

    fn write(&self, resources: &Resources, weight: &Weight, first_row: usize, rows: &[u8]) {
        let mut packed = Vec::new();
        LAYOUT.repack(weight.format, weight.blocks(), rows, &mut packed);
        let mut bytes = &packed[..];
        let mut start = first_row as u64 * weight.row_bytes() as u64;
        while !bytes.is_empty() {
            let (shard, offset) = ((start / self.shard_bytes) as usize, start % self.shard_bytes);
            let (piece, rest) = bytes.split_at(bytes.len().min((self.shard_bytes - offset) as usize));
            resources.device.write(&self.buffers[shard], offset, piece);
            start += piece.len() as u64;
            bytes = rest;
        }
    }
}

pub struct Memory {
    /// By weight; a weight is either here or in `vectors`, where it has its start.
    pub matrices: Vec<Shards>,
    pub vector_starts: Vec<u32>,
    pub vectors: Buffer,
    pub values: Vec<Buffer>,
    pub caches: Vec<CacheBuffers>,
    pub states: Vec<CacheBuffers>,
    /// What an op's first dispatch leaves for its next, such as the queries that wait for the keys of their batch.
    pub queries: Buffer,
    /// See experts/seats.wgsl.
    pub seats: Buffer,
    /// What attention makes of each tile in a step of a few rows, and how many tiles it has room for.
    pub partials: Buffer,
    pub partial_tiles: usize,
    /// The batch's cosines and sines, by rope.
    pub angles: Vec<Buffer>,
    /// The batch's rows and page tables.
    pub table: Buffer,
    /// Holds a page or a row while it is moved, since WebGPU cannot copy within a buffer.
    pub spare: Buffer,
}

impl Memory {
    pub fn new(resources: &Resources, plan: &Plan, capacity: Capacity) -> Result<Self> {
        let values = ValueId::each(&plan.values)
            .map(|(id, value)| resources.storage(capacity.rows(plan, id) as u64 * row_bytes(value), "a batch"));
        let angles =
            plan.ropes.iter().map(|rope| resources.storage((8 * capacity.batch * rope.pairs()) as u64, "RoPE"));
        let mut query_width = 0;
        let mut seats = 0;
        let mut units = vec![1; plan.weights.len()];
        for op in plan.ops() {
            match op {
                Op::Attend(op) => query_width = query_width.max(plan.values[op.output].width()),
                Op::Adapt(op) => query_width = query_width.max(op.lowered_width()),
                Op::DeltaRule(op) => query_width = query_width.max(op.shape.readied_width()),
                Op::Matmul(Matmul { experts: Some(experts), weights, .. }) => {
                    seats = seats.max(capacity.batch * experts.used + experts.count * LONGEST_RUN);
                    weights.iter().for_each(|&stack| units[stack] = plan.weights[stack].tiles() / experts.count);
                }
                _ => {}
            }
        }
        let matrices = plan.weights.iter().zip(units).map(|(weight, unit)| Shards::new(resources, weight, unit));
        let widest = plan.caches.iter().map(|&cache| window_tiles(cache)).max().unwrap_or(0);
        let row_tiles = widest.min(capacity.context.div_ceil(ATTENTION_TILE));
        // A back end whose steps are all short has no staged attention to fall back on.
        let partial_tiles = if capacity.batch < resources.device.variants.get().staged_from {
            row_tiles * capacity.batch
        } else {
            PARTIAL_TILES.clamp(row_tiles, row_tiles * capacity.batch)
        };
        let partial_bytes =
            plan.caches.iter().map(|cache| 4 * partial_tiles as u64 * (cache.queries * (2 + cache.size)) as u64);
        let page_sizes = plan.caches.iter().map(|cache| cache.padded_tile_bytes());
        let page_sizes =
            page_sizes.chain(plan.states_of(PageKind::Sliding).map(|state| plan.states[state].page_bytes()));
        let (mut vector_starts, mut vector_bytes) = (Vec::new(), 0);
        for weight in &plan.weights {
            vector_starts.push((vector_bytes / 4) as u32);
            vector_bytes += if weight.role == Role::Vector { weight.bytes() } else { 0 };
        }
        let limit = resources.device.facts.binding_bytes;
        if plan.adapters > 0 && vector_bytes > limit {
            let (needed, allowed) = (vector_bytes >> 20, limit >> 20);
            let error = error!(OutOfMemory, "the adapters need a {needed} MiB buffer and the GPU allows {allowed}");
            return Err(error.with_param("adapters"));
        }
        let caches = plan.caches.iter().map(|&shape| CacheBuffers::new(resources, shape, capacity));
        let states = plan.states.iter().map(|&shape| CacheBuffers::of_state(resources, shape, capacity));
        Ok(Self {
            states: states.collect::<Result<_>>()?,
            seats: resources.storage(4 * seats as u64, "a batch")?,
            caches: caches.collect::<Result<_>>()?,
            queries: resources.storage(4 * capacity.batch as u64 * query_width as u64, "a batch")?,
            partials: resources.storage(partial_bytes.max().unwrap_or(0), "attention")?,
            partial_tiles,
            values: values.collect::<Result<_>>()?,
            angles: angles.collect::<Result<_>>()?,
            matrices: matrices.collect::<Result<_>>()?,
            vectors: resources.storage(vector_bytes, "the gains")?,
            vector_starts,
            table: resources.storage(table::bytes(capacity), "a batch")?,
            spare: resources.plain_storage(page_sizes.chain(plan.values.iter().map(row_bytes)).max().unwrap_or(0)),
        })
    }

    pub fn paged(&self) -> impl Iterator<Item = &CacheBuffers> {
        self.caches.iter().chain(&self.states)
    }

    pub fn upload(&self, resources: &Resources, id: WeightId, weight: &Weight, first_row: usize, rows: &[u8]) {
        match weight.role {
            Role::Matrix => self.matrices[id].write(resources, weight, first_row, rows),
            _ => resources.device.write(&self.vectors, 4 * u64::from(self.vector_starts[id]), rows),
        }
    }

    /// Makes these rows of a value, which are in ascending order, its first ones.
    pub fn move_to_front(&self, encoder: &mut wgpu::CommandEncoder, plan: &Plan, value: ValueId, rows: &[usize]) {
        let bytes = row_bytes(&plan.values[value]);
        for (place, &row) in rows.iter().enumerate().filter(|&(place, &row)| place != row) {
            encoder.copy_buffer_to_buffer(&self.values[value], row as u64 * bytes, &self.spare, 0, bytes);
            encoder.copy_buffer_to_buffer(&self.spare, 0, &self.values[value], place as u64 * bytes, bytes);
        }
    }
}

fn row_bytes(value: &Value) -> u64 {
    let block_bytes = if value.packed { 16 * OPERAND_SIZE } else { 4 * BLOCK };
    block_bytes as u64 * value.blocks as u64
}
