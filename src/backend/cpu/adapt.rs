//! A LoRA adapter's share of a matmul. A SIMD lane is a column of A, and then a row of B.

use super::elementwise::Settler;
use super::simd::{MAX_VECTORS, Simd, unrolled};
use super::state::Cpu;
use crate::backend::inputs::Row;
use crate::exact::{BLOCK, Norm, lane_sum, round_to_13_bits, settle};
use crate::plan::Adapt;
use bytemuck::cast_slice;

/// How many rows of A, and blocks of B's rows, a thread takes at once.
const RUN: usize = 8;

/// 32 f16 values.
type Halves = [u8; 2 * BLOCK];

impl<S: Simd> Cpu<S> {
    pub(super) fn adapt(&mut self, op: &Adapt, rows: &[Row]) {
        if rows.iter().all(|row| row.adapter.is_none()) {
            return self.floats[op.output][..rows.len() * op.starts[3] * BLOCK].fill(0.0);
        }
        self.lower(op, rows);
        self.raise(op, rows);
    }

    /// Leaves the products with A in the scratch, by token, matrix and row of A.
    fn lower(&mut self, op: &Adapt, rows: &[Row]) {
        let Self { simd, vectors, .. } = self;
        let packed = &self.packed[op.input];
        let factors = &mut self.factors[..rows.len()];
        packed.fill_factors(op.norm, op.scale, factors);
        let factors = &*factors;
        let lowered = &mut self.scratch[..rows.len() * op.lowered_width()];
        self.fault |= self.pool.for_each_chunk(lowered, RUN, |run, lowered| {
            let mut fault = false;
            for (index, value) in (run * RUN..).zip(lowered) {
                let token = index / op.lowered_width();
                let row = index % op.most_rank;
                let update = op.update(rows[token].adapter, index / op.most_rank % op.matrices);
                let Some(update) = update.filter(|update| row < update.rank) else { continue };
                let weights = &blocks_of(&vectors[update.down])[row * packed.blocks..][..packed.blocks];
                let sum = dot(*simd, weights, &packed.floats[token * packed.blocks..][..packed.blocks]);
                *value = round_to_13_bits(settle(settle(sum * factors[token], &mut fault) * update.scale, &mut fault));
            }
            fault
        });
    }

    fn raise(&mut self, op: &Adapt, rows: &[Row]) {
        let Self { simd, vectors, scratch, .. } = self;
        let blocks = op.starts[3];
        let output = &mut self.floats[op.output].as_chunks_mut().0[..rows.len() * blocks];
        self.fault |= self.pool.for_each_chunk(output, RUN, |run, output| {
            let mut token = run * RUN / blocks;
            let mut block = run * RUN % blocks;
            let mut fault = false;
            for sums in output {
                let matrix = usize::from(block >= op.starts[1]) + usize::from(block >= op.starts[2]);
                match op.update(rows[token].adapter, matrix) {
                    None => *sums = [0.0; BLOCK],
                    Some(update) => {
                        let weights = &blocks_of(&vectors[update.up])[(block - op.starts[matrix]) * update.rank..];
                        let lowered = &scratch[token * op.lowered_width() + matrix * op.most_rank..][..update.rank];
                        fault |= weighted_sum(*simd, weights, lowered, sums);
                    }
                }
                (token, block) = if block + 1 == blocks { (token + 1, 0) } else { (token, block + 1) };
            }
            fault
        });
    }
}

/// Vectors keep their bytes as floats, whatever their format.
fn blocks_of(vector: &[f32]) -> &[Halves] {
    cast_slice::<_, u8>(vector).as_chunks().0
}

/// `lane_sum` of the products. Its 64 lanes are two blocks.
fn dot<S: Simd>(simd: S, weights: &[Halves], input: &[[f32; BLOCK]]) -> f32 {
    simd.vectorize(
        #[inline(always)]
        || {
            let mut lanes = [0.0; Norm::LANES];
            for (parity, lanes) in lanes.as_chunks_mut::<BLOCK>().0.iter_mut().enumerate() {
                let mut sums = [simd.splat(0.0); MAX_VECTORS];
                for block in (parity..input.len()).step_by(2) {
                    unrolled!(vector < S::VECTORS => {
                        let weights = simd.load_normal_f16(&weights[block][2 * vector * S::LANES..]);
                        let input = simd.load_f32(cast_slice(&input[block][vector * S::LANES..]));
                        sums[vector] = simd.add_exact_product(sums[vector], weights, input);
                    });
                }
                unrolled!(vector < S::VECTORS => { simd.store(sums[vector], &mut lanes[vector * S::LANES..]) });
            }
            lane_sum(&lanes, |lane| lane)
        },
    )
}

/// Adds the blocks in order, each times its factor. Returns the fault flag.
fn weighted_sum<S: Simd>(simd: S, blocks: &[Halves], factors: &[f32], result: &mut [f32; BLOCK]) -> bool {
    simd.vectorize(
        #[inline(always)]
        || {
            let mut sums = [simd.splat(0.0); MAX_VECTORS];
            for (block, &factor) in blocks.iter().zip(factors) {
                let factor = simd.splat(factor);
                unrolled!(vector < S::VECTORS => {
                    let weights = simd.load_normal_f16(&block[2 * vector * S::LANES..]);
                    sums[vector] = simd.add_exact_product(sums[vector], weights, factor);
                });
            }
            unrolled!(vector < S::VECTORS => { simd.store(sums[vector], &mut result[vector * S::LANES..]) });
            let mut settler = Settler::new(simd);
            settler.scale(result, 1.0);
            settler.fault()
        },
    )
}
