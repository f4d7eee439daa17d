//! The element-wise steps of `exact`, for many values at once.
//!
//! A long chain of dependent steps fills a core's scheduler with one value's work. So the functions here run their
//! stages as separate short loops, in which many values are under way together.

use super::simd::{Lanes, unrolled};
use crate::exact::{Activation, BLOCK, exp_of_reduced, reduce_exponent, settle};
use bytemuck::cast_slice;

/// The most values that go through the stages together.
const CHUNK: usize = 64;

/// `exact::exp` of each value.
#[inline(always)]
pub fn exp_each(values: &mut [f32]) {
    for values in values.chunks_mut(CHUNK) {
        let mut rests = [0.0; CHUNK];
        let mut twos = [0; CHUNK];
        for ((&value, rest), twos) in values.iter().zip(&mut rests).zip(&mut twos) {
            (*rest, *twos) = reduce_exponent(value);
        }
        for ((value, &rest), &twos) in values.iter_mut().zip(&rests).zip(&twos) {
            *value = exp_of_reduced(*value, rest, twos);
        }
    }
}

/// `Activation::apply` of each value.
#[inline(always)]
pub fn activate_each(activation: Activation, values: &mut [f32]) {
    // With a loop for each kind, each is vectorised.
    macro_rules! each_kind {
        ($kind:ident => $body:expr) => {
            match activation {
                Activation::Silu => {
                    let $kind = Activation::Silu;
                    $body
                }
                Activation::Gelu => {
                    let $kind = Activation::Gelu;
                    $body
                }
                Activation::SoftCap(cap) => {
                    let $kind = Activation::SoftCap(cap);
                    $body
                }
            }
        };
    }
    for values in values.chunks_mut(CHUNK) {
        let decays = &mut [0.0; CHUNK][..values.len()];
        each_kind!(kind => for (decay, &value) in decays.iter_mut().zip(&*values) { *decay = kind.exponent(value) });
        exp_each(decays);
        each_kind!(kind => for (value, &decay) in values.iter_mut().zip(&*decays) {
            *value = kind.finish(*value, decay);
        });
    }
}

/// Sets each value to the settled `join` of it and its partner, if there are partners. Returns the fault flag.
#[inline(always)]
pub fn combine_with(values: &mut [f32], partners: Option<&[f32]>, join: impl Fn(f32, f32) -> f32) -> bool {
    let mut fault = false;
    for (value, &partner) in values.iter_mut().zip(partners.unwrap_or_default()) {
        *value = settle(join(*value, partner), &mut fault);
    }
    fault
}

#[inline(always)]
pub fn add_products(sums: &mut [f32], values: &[f32], factor: f32) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value * factor;
    }
}

/// Settles whole blocks, and gathers their faults in a vector.
pub struct Settler<S: Lanes> {
    simd: S,
    largest: S::Integers,
}

impl<S: Lanes> Settler<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { simd, largest: simd.splat_integer(0) }
    }

    #[inline(always)]
    pub fn scale(&mut self, block: &mut [f32; BLOCK], factor: f32) {
        self.join(block, &[factor; BLOCK], false);
    }

    #[inline(always)]
    pub fn add(&mut self, block: &mut [f32; BLOCK], addends: &[f32; BLOCK]) {
        self.join(block, addends, true);
    }

    #[inline(always)]
    pub fn multiply(&mut self, block: &mut [f32; BLOCK], factors: &[f32; BLOCK]) {
        self.join(block, factors, false);
    }

    #[inline(always)]
    fn join(&mut self, block: &mut [f32; BLOCK], partners: &[f32; BLOCK], adds: bool) {
        let simd = self.simd;
        unrolled!(vector < S::VECTORS => {
            let values = simd.load_f32(cast_slice(&block[vector * S::LANES..]));
            let partners = simd.load_f32(cast_slice(&partners[vector * S::LANES..]));
            let joined = if adds { simd.add(values, partners) } else { simd.mul(values, partners) };
            simd.store(simd.settle(joined, &mut self.largest), &mut block[vector * S::LANES..]);
        });
    }

    /// Whether any value so far has left the arithmetic's range.
    #[inline(always)]
    pub fn fault(&self) -> bool {
        let mut largest = [0.0; BLOCK];
        self.simd.store(self.simd.floats_of_bits(self.largest), &mut largest);
        let mut fault = false;
        for &magnitude in &largest[..S::LANES] {
            settle(magnitude, &mut fault);
        }
        fault
    }
}
