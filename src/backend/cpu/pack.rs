//! Readies activations for a matmul.

use super::dot::Operand;
use super::elementwise::Settler;
use super::packed::Packed;
use super::pool::Pool;
use super::simd::Simd;
use super::state::{Cpu, vector};
use crate::exact::{BLOCK, quantize, round_to_13_bits, sum_of_squares};
use crate::plan::Pack;

impl<S: Simd> Cpu<S> {
    pub(super) fn pack(&mut self, op: &Pack, tokens: usize) {
        let Packed { integers, floats, squares, blocks } = &mut self.packed[op.output];
        let input = &self.floats[op.input].as_chunks().0[..tokens * *blocks];
        let mut packer = Packer { simd: self.simd, pool: &mut self.pool, input, blocks: *blocks };
        let gain = vector(&self.vectors, op.gain);
        self.fault |= packer.fill(integers, gain, integer_operand)
            | packer.fill(floats, gain, float_operand)
            | packer.fill(squares, None, sum_of_squares);
    }
}

struct Packer<'a, S> {
    simd: S,
    pool: &'a mut Pool,
    input: &'a [[f32; BLOCK]],
    blocks: usize,
}

impl<S: Simd> Packer<'_, S> {
    /// Makes one form of every block, unless `packed` is empty. Returns the fault flag.
    fn fill<T: Send>(
        &mut self,
        packed: &mut [T],
        gain: Option<&[f32]>,
        form: impl Fn(&[f32; BLOCK]) -> T + Sync,
    ) -> bool {
        let (simd, input, blocks) = (self.simd, self.input, self.blocks);
        self.pool.for_each_chunk(packed.get_mut(..input.len()).unwrap_or_default(), blocks, |token, row| {
            simd.vectorize(
                #[inline(always)]
                || {
                    let mut settler = Settler::new(simd);
                    for (block, packed) in row.iter_mut().enumerate() {
                        let mut values = input[token * blocks + block];
                        if let Some(gain) = gain {
                            settler.multiply(&mut values, &gain.as_chunks().0[block]);
                        }
                        *packed = form(&values);
                    }
                    settler.fault()
                },
            )
        })
    }
}

#[inline(always)]
fn integer_operand<S: Simd>(values: &[f32; BLOCK]) -> Operand<S> {
    let (scale, integers) = quantize(values);
    Operand::new(scale, &integers)
}

#[inline(always)]
fn float_operand(values: &[f32; BLOCK]) -> [f32; BLOCK] {
    let mut rounded = *values;
    rounded.iter_mut().for_each(|value| *value = round_to_13_bits(*value));
    rounded
}
