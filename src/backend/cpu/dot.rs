//! One block of a token, times integer weights. `F` indexes `Format::ALL`.

use super::simd::{MAX_VECTORS, Simd, unrolled};
use super::unpack::{self, Factors, is_signed, packing};
use crate::exact::BLOCK;
use std::mem::replace;

pub const QUADS: usize = BLOCK / 4;

/// A tile's dot products, by vector: of each half of the block where the halves have scales
/// of their own, and otherwise of the whole block, in the first list.
pub struct Dots<S: Simd>([[S::Integers; MAX_VECTORS]; 2]);

impl<S: Simd> Dots<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self([[simd.splat_integer(0); MAX_VECTORS]; 2])
    }
}

/// The quads in each of the [`Dots`].
#[inline(always)]
const fn span<const F: usize>() -> usize {
    if packing::<F>().scales.has_halves() { QUADS / 2 } else { QUADS }
}

/// The quads of unsigned weights whose running sums fit 16 bits. For 4-bit weights, 8 * 2 * 15 * 127 is 30,480.
#[inline(always)]
const fn run<const F: usize>() -> usize {
    match packing::<F>().low_bits + packing::<F>().high_bits {
        0..=4 => span::<F>(),
        5 => 4,
        _ => 2,
    }
}

/// One packed block of activations, as integer formats read it.
#[derive(Clone, Copy)]
pub struct Operand<S: Simd> {
    quads: S::Quads,
    scale: f32,
    /// For each half of the block: the sum of its integers, and of their [shortfalls](Simd::signed_shortfall).
    sums: [i32; 2],
    shortfalls: [i32; 2],
}

impl<S: Simd> Operand<S> {
    #[inline(always)]
    pub fn new(scale: f32, integers: &[i8; BLOCK]) -> Self {
        let mut operand = Self { quads: S::quads(integers), scale, sums: [0; 2], shortfalls: [0; 2] };
        for (half, integers) in integers.as_chunks::<{ BLOCK / 2 }>().0.iter().enumerate() {
            operand.sums[half] = integers.iter().map(|&integer| i16::from(integer)).sum::<i16>().into();
            operand.shortfalls[half] = integers.iter().map(|&integer| i32::from(S::signed_shortfall(integer))).sum();
        }
        operand
    }

    /// What each of the [`Dots`] starts from: the weights' zero point, and what the instructions leave out.
    #[inline(always)]
    fn corrections<const F: usize>(&self) -> [i32; 2] {
        let of_half = |half: usize| {
            let shortfall = if is_signed::<F>() { self.shortfalls[half] } else { 0 };
            shortfall - self.sums[half] * i32::from(packing::<F>().zero)
        };
        if span::<F>() == QUADS { [of_half(0) + of_half(1), 0] } else { [of_half(0), of_half(1)] }
    }

    /// Times one vector of a strip's unsigned weights, which are unpacked on the way. The activations stay in
    /// registers from one vector to the next.
    #[inline(always)]
    pub fn dot_vector<const F: usize>(&self, simd: S, block: &[u8], row: usize, dots: &mut Dots<S>, vector: usize) {
        let zero = simd.splat_integer(0);
        let corrections = self.corrections::<F>();
        let mut total = simd.splat_integer(corrections[0]);
        let mut sums = zero;
        let mut pair = zero;
        unrolled!(step < QUADS => {
            // A word holds the quads i and i + 4, so it is done with soonest if they come together.
            let quad = if span::<F>() == QUADS { step / 2 + step % 2 * 4 } else { step };
            pair = simd.dot_unsigned(pair, unpack::weights::<S, F>(simd, block, row, quad), &self.quads, quad);
            if step % 2 == 1 {
                sums = simd.join_sums(sums, replace(&mut pair, zero));
            }
            if (step + 1).is_multiple_of(run::<F>()) {
                total = simd.add_sums(total, replace(&mut sums, zero));
            }
            if (step + 1).is_multiple_of(span::<F>()) {
                dots.0[step / span::<F>()][vector] = replace(&mut total, simd.splat_integer(corrections[1]));
            }
        });
    }

    /// Times all of a tile's vectors, whose sums stay in registers from one quad to the next. `weights` takes a quad
    /// and a vector.
    #[inline(always)]
    pub fn dot_tile<const F: usize>(&self, simd: S, weights: impl Fn(usize, usize) -> S::Weights) -> Dots<S> {
        let first = self.dot_span::<F>(simd, &weights, 0);
        let second = if const { span::<F>() < QUADS } { self.dot_span::<F>(simd, &weights, QUADS / 2) } else { first };
        Dots([first, second])
    }

    /// One of each vector's [`Dots`], from the quad `first` on.
    #[inline(always)]
    fn dot_span<const F: usize>(
        &self,
        simd: S,
        weights: &impl Fn(usize, usize) -> S::Weights,
        first: usize,
    ) -> [S::Integers; MAX_VECTORS] {
        let mut totals = [simd.splat_integer(self.corrections::<F>()[first / span::<F>()]); MAX_VECTORS];
        // The remainders change nothing. They show the compiler that an index is in range.
        if const { is_signed::<F>() } {
            for step in 0..simd.turns(span::<F>()) {
                let quad = first + step % span::<F>();
                unrolled!(vector < S::VECTORS => {
                    totals[vector] = simd.dot_signed(totals[vector], weights(quad, vector), &self.quads, quad);
                });
            }
        } else {
            for step in 0..simd.turns(span::<F>() / run::<F>()) {
                let sums = self.dot_run::<F>(simd, weights, first + step * run::<F>() % span::<F>());
                unrolled!(vector < S::VECTORS => { totals[vector] = simd.add_sums(totals[vector], sums[vector]) });
            }
        }
        totals
    }

    /// The running sums of one run of unsigned quads.
    #[inline(always)]
    fn dot_run<const F: usize>(
        &self,
        simd: S,
        weights: &impl Fn(usize, usize) -> S::Weights,
        first: usize,
    ) -> [S::Integers; MAX_VECTORS] {
        let mut sums = self.dot_pair::<F>(simd, weights, first);
        if const { run::<F>() > 2 } {
            for step in 0..simd.turns(run::<F>() / 2 - 1) {
                let pairs = self.dot_pair::<F>(simd, weights, first + (1 + step) % (run::<F>() / 2));
                unrolled!(vector < S::VECTORS => { sums[vector] = simd.join_sums(sums[vector], pairs[vector]) });
            }
        }
        sums
    }

    /// A quad from the first half of a run, with its like from the second. In a 4-bit plane, the two share a word.
    #[inline(always)]
    fn dot_pair<const F: usize>(
        &self,
        simd: S,
        weights: &impl Fn(usize, usize) -> S::Weights,
        quad: usize,
    ) -> [S::Integers; MAX_VECTORS] {
        let other = quad + run::<F>() / 2;
        let mut sums = [simd.splat_integer(0); MAX_VECTORS];
        unrolled!(vector < S::VECTORS => {
            let sum = simd.dot_unsigned(sums[vector], weights(quad, vector), &self.quads, quad);
            sums[vector] = simd.dot_unsigned(sum, weights(other, vector), &self.quads, other);
        });
        sums
    }

    /// The block's term for each of a vector's rows.
    #[inline(always)]
    pub fn term<const F: usize>(&self, simd: S, dots: &Dots<S>, vector: usize, factors: &Factors<S, F>) -> S::Floats {
        let kind = packing::<F>().scales;
        let dots = [simd.to_floats(dots.0[0][vector]), simd.to_floats(dots.0[1][vector])];
        let (dot, sum) = if kind.has_halves() {
            let sums = [simd.splat(self.sums[0] as f32), simd.splat(self.sums[1] as f32)];
            (exact_dot(simd, dots, factors.scale_multiples), exact_dot(simd, sums, factors.offset_multiples))
        } else {
            (dots[0], simd.splat((self.sums[0] + self.sums[1]) as f32))
        };
        let scale = simd.splat(self.scale);
        if kind.has_offset() {
            simd.mul(simd.add(simd.mul(dot, factors.scale), simd.mul(sum, factors.offset)), scale)
        } else {
            simd.mul(dot, simd.mul(factors.scale, scale))
        }
    }
}

/// For integers whose result is below 2^24.
#[inline(always)]
fn exact_dot<S: Simd>(simd: S, a: [S::Floats; 2], b: [S::Floats; 2]) -> S::Floats {
    simd.add_exact_product(simd.mul(a[0], b[0]), a[1], b[1])
}
