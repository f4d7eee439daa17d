//! One block of eight rows times one block of a few tokens.
//!
//! `F` indexes `Format::ALL`. All that is said about the format is then a constant, and each gets a kernel of its own.

use super::simd::{Halves, LANES, Simd, Words};
use crate::exact::BLOCK;
use crate::quant::{Format, Layout, Packing, Scales};

/// One packed block of activations, as integer formats read it.
#[derive(Clone, Copy)]
pub struct Operand<S: Simd> {
    pub quads: [S::Quad; BLOCK / 4],
    pub scale: f32,
    /// Of the integers: the first half's, the second's, and both.
    pub sums: [f32; 3],
}

impl<S: Simd> Default for Operand<S> {
    fn default() -> Self {
        Self { quads: Default::default(), scale: 0.0, sums: [0.0; 3] }
    }
}

/// A lane's share of a load is one float weight, or four bytes of integer ones.
pub fn layout(format: Format) -> Layout {
    Layout { rows: LANES, unit: if format.is_float() { format.block_bytes() / BLOCK } else { 4 } }
}

#[inline(always)]
const fn packing<const F: usize>() -> Packing {
    const {
        match Format::ALL[F].packing() {
            Some(packing) => packing,
            // Never used: this only lets the integer kernel's branch compile for a float format.
            None => Format::Q8_0.packing().unwrap(),
        }
    }
}

/// One quad of each row, as the planes hold it.
#[inline(always)]
fn quad_values<S: Simd, const F: usize>(simd: S, words: &[Words], quad: usize) -> S::Bytes {
    let Packing { low_bits, high_bits, table, .. } = packing::<F>();
    let (word, shift) = Packing::place(low_bits, quad);
    if low_bits == 8 {
        return simd.load_bytes(&words[word]);
    }
    let mut values = simd.bits(simd.load_bytes(&words[word]), shift, low_bits, 0);
    if high_bits > 0 {
        let (word, shift) = Packing::place(high_bits, quad);
        values = simd.or(values, simd.bits(simd.load_bytes(&words[low_bits + word]), shift, high_bits, low_bits));
    }
    match &table {
        Some(table) => simd.look_up(table, values),
        None => values,
    }
}

/// Repeats a statement for each quad, since every shift in it has to be a constant.
macro_rules! each_quad {
    ($quad:ident => $body:block) => { each_quad!($quad, $body, 0 1 2 3 4 5 6 7) };
    ($quad:ident, $body:block, $($index:literal)*) => { $({ let $quad: usize = $index; $body })* };
}

/// Each token's exact dot product with the quads `FROM..TO`.
#[inline(always)]
fn dots<S: Simd, const F: usize, const N: usize, const FROM: usize, const TO: usize>(
    simd: S,
    words: &[Words],
    operands: [&Operand<S>; N],
) -> [S::Floats; N] {
    let Packing { low_bits, high_bits, table, zero, .. } = packing::<F>();
    // So many pairs of products fit 16 bits: 8 * 2 * 15 * 127 is 30,480.
    let run = (128 >> (low_bits + high_bits)).clamp(1, TO - FROM);
    let (mut totals, mut sums) = ([simd.zero_integers(); N], [simd.zero_sums(); N]);
    each_quad!(quad => {
        if (FROM..TO).contains(&quad) {
            let values = quad_values::<S, F>(simd, words, quad);
            if low_bits == 8 || table.is_some() {
                let weights = simd.signed(values);
                for token in 0..N {
                    totals[token] = simd.dot_signed(totals[token], weights, &operands[token].quads[quad]);
                }
            } else {
                let weights = simd.unsigned(values);
                for token in 0..N {
                    sums[token] = simd.dot_unsigned(sums[token], weights, &operands[token].quads[quad]);
                    if (quad + 1).is_multiple_of(run) {
                        (totals[token], sums[token]) = (simd.add_sums(totals[token], sums[token]), simd.zero_sums());
                    }
                }
            }
        }
    });
    let mut dots = [simd.splat(0.0); N];
    for token in 0..N {
        dots[token] = simd.to_floats(totals[token]);
        if zero > 0 {
            let sum = simd.splat(operands[token].sums[if TO - FROM == 8 { 2 } else { FROM / 4 }]);
            dots[token] = simd.add_exact_product(dots[token], sum, simd.splat(-f32::from(zero)));
        }
    }
    dots
}

/// Each token's term for each of the rows. `group` is the scale and the offset of the block's group, if it has one.
#[inline(always)]
pub fn integer_terms<S: Simd, const F: usize, const N: usize>(
    simd: S,
    block: &[u8],
    group: [S::Floats; 2],
    operands: [&Operand<S>; N],
) -> [S::Floats; N] {
    let kind = packing::<F>().scales;
    let (words, scales) = block.split_at(LANES * packing::<F>().value_bytes());
    let (words, scales): (&[Words], &[Halves]) = (words.as_chunks().0, scales.as_chunks().0);
    // A group's scale times a byte is exact, so the product with a dot product is rounded once, as it is defined.
    let [scale, offset] = match kind {
        Scales::Scale => [simd.load_f16(&scales[0]); 2],
        Scales::ScaleAndOffset => [simd.load_f16(&scales[0]), simd.load_f16(&scales[1])],
        Scales::Grouped => [
            simd.mul(group[0], simd.field(&scales[0], 0, 8, true)),
            simd.mul(group[1], simd.field(&scales[0], 8, 8, true)),
        ],
        Scales::GroupedHalves | Scales::GroupedNibbles => group,
    };
    let mut terms;
    if kind.has_halves() {
        let bits = if kind == Scales::GroupedNibbles { 4 } else { 8 };
        terms = dots::<S, F, N, 0, 4>(simd, words, operands);
        for term in &mut terms {
            *term = simd.mul(*term, simd.field(&scales[0], 0, bits, bits == 8));
        }
        for (term, second) in terms.iter_mut().zip(dots::<S, F, N, 4, 8>(simd, words, operands)) {
            *term = simd.add_exact_product(*term, second, simd.field(&scales[0], 8, bits, bits == 8));
        }
    } else {
        terms = dots::<S, F, N, 0, 8>(simd, words, operands);
    }
    for (term, operand) in terms.iter_mut().zip(operands) {
        *term = if kind.has_offset() {
            let mut sum = simd.splat(operand.sums[2]);
            if kind.has_halves() {
                sum = simd.mul(simd.splat(operand.sums[0]), simd.field(&scales[0], 4, 4, false));
                sum = simd.add_exact_product(sum, simd.splat(operand.sums[1]), simd.field(&scales[0], 12, 4, false));
            }
            simd.mul(simd.add(simd.mul(*term, scale), simd.mul(sum, offset)), simd.splat(operand.scale))
        } else {
            simd.mul(*term, simd.mul(scale, simd.splat(operand.scale)))
        };
    }
    terms
}

#[inline(always)]
pub fn float_terms<S: Simd, const F: usize, const N: usize>(
    simd: S,
    block: &[u8],
    operands: [&[f32; BLOCK]; N],
) -> [S::Floats; N] {
    let (format, mut sums) = (const { Format::ALL[F] }, [simd.splat(0.0); N]);
    for column in 0..BLOCK {
        let weights = match format {
            Format::F16 => simd.load_f16(&block.as_chunks().0[column]),
            Format::BF16 => simd.load_bf16(&block.as_chunks().0[column]),
            _ => simd.load_f32(&block.as_chunks().0[column]),
        };
        for (sum, operand) in sums.iter_mut().zip(operands) {
            *sum = match format {
                Format::F32 => simd.add(*sum, simd.mul(weights, simd.splat(operand[column]))),
                _ => simd.add_exact_product(*sum, weights, simd.splat(operand[column])),
            };
        }
    }
    sums
}
