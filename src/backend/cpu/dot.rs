//! One block of eight rows times one block of a token.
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

/// Repeats a statement for each quad, since every shift in it has to be a constant.
macro_rules! each_quad {
    ($quad:ident => $body:block) => { each_quad!($quad, $body, 0 1 2 3 4 5 6 7) };
    ($quad:ident, $body:block, $($index:literal)*) => { $({ let $quad: usize = $index; $body })* };
}

/// A block of an integer format, made ready once for all the tokens of a batch. A format uses only some of the
/// fields, and the compiler drops the others.
pub struct Unpacked<S: Simd, const F: usize> {
    unsigned: [S::Unsigned; BLOCK / 4],
    signed: [S::Signed; BLOCK / 4],
    scale: S::Floats,
    offset: S::Floats,
    /// For each half of the block.
    scale_multiples: [S::Floats; 2],
    offset_multiples: [S::Floats; 2],
}

impl<S: Simd, const F: usize> Unpacked<S, F> {
    /// `group` is the scale and the offset of the block's group, if it has one.
    #[inline(always)]
    pub fn new(simd: S, block: &[u8], group: [S::Floats; 2]) -> Self {
        let kind = packing::<F>().scales;
        let (words, scales) = block.split_at(LANES * packing::<F>().value_bytes());
        let (words, scales): (&[Words], &[Halves]) = (words.as_chunks().0, scales.as_chunks().0);
        let bits = if kind == Scales::GroupedNibbles { 4 } else { 8 };
        let multiples = [simd.field(&scales[0], 0, bits, bits == 8), simd.field(&scales[0], 8, bits, bits == 8)];
        let [scale, offset] = match kind {
            Scales::Scale => [simd.load_f16(&scales[0]); 2],
            Scales::ScaleAndOffset => [simd.load_f16(&scales[0]), simd.load_f16(&scales[1])],
            // These products are exact, so those with a dot product are still rounded once, as they are defined.
            Scales::Grouped => [simd.mul(group[0], multiples[0]), simd.mul(group[1], multiples[1])],
            Scales::GroupedHalves | Scales::GroupedNibbles => group,
        };
        let first = simd.load_bytes(&words[0]);
        let (mut unsigned, mut signed) = ([simd.unsigned(first); BLOCK / 4], [simd.signed(first); BLOCK / 4]);
        each_quad!(quad => {
            let values = Self::values(simd, words, quad);
            (unsigned[quad], signed[quad]) = (simd.unsigned(values), simd.signed(values));
        });
        let offset_multiples = [simd.field(&scales[0], 4, 4, false), simd.field(&scales[0], 12, 4, false)];
        Self { unsigned, signed, scale, offset, scale_multiples: multiples, offset_multiples }
    }

    /// One quad of each row, out of the planes.
    #[inline(always)]
    fn values(simd: S, words: &[Words], quad: usize) -> S::Bytes {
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

    /// The exact dot product of the quads `FROM..TO`.
    #[inline(always)]
    fn dot<const FROM: usize, const TO: usize>(&self, simd: S, operand: &Operand<S>) -> S::Floats {
        let Packing { low_bits, high_bits, table, zero, .. } = packing::<F>();
        // So many pairs of products fit 16 bits: 8 * 2 * 15 * 127 is 30,480.
        let run = (128 >> (low_bits + high_bits)).clamp(1, TO - FROM);
        let is_signed = low_bits == 8 || table.is_some();
        let (mut total, mut sums) = (simd.zero_integers(), simd.zero_sums());
        each_quad!(quad => {
            if (FROM..TO).contains(&quad) && is_signed {
                total = simd.dot_signed(total, self.signed[quad], &operand.quads[quad]);
            } else if (FROM..TO).contains(&quad) {
                sums = simd.dot_unsigned(sums, self.unsigned[quad], &operand.quads[quad]);
                if (quad + 1).is_multiple_of(run) {
                    total = simd.add_sums(total, std::mem::replace(&mut sums, simd.zero_sums()));
                }
            }
        });
        let sum = simd.splat(operand.sums[if TO - FROM == 8 { 2 } else { FROM / 4 }]);
        let dot = simd.to_floats(total);
        let zero = if is_signed { zero + S::SIGNED_BIAS } else { zero };
        if zero > 0 { simd.add_exact_product(dot, sum, simd.splat(-f32::from(zero))) } else { dot }
    }

    /// A token's term for each of the rows.
    #[inline(always)]
    pub fn term(&self, simd: S, operand: &Operand<S>) -> S::Floats {
        let kind = packing::<F>().scales;
        let (dot, sum) = if kind.has_halves() {
            let dots = [self.dot::<0, 4>(simd, operand), self.dot::<4, 8>(simd, operand)];
            let sums = [simd.splat(operand.sums[0]), simd.splat(operand.sums[1])];
            (exact_dot(simd, dots, self.scale_multiples), exact_dot(simd, sums, self.offset_multiples))
        } else {
            (self.dot::<0, 8>(simd, operand), simd.splat(operand.sums[2]))
        };
        match kind.has_offset() {
            true => {
                simd.mul(simd.add(simd.mul(dot, self.scale), simd.mul(sum, self.offset)), simd.splat(operand.scale))
            }
            false => simd.mul(dot, simd.mul(self.scale, simd.splat(operand.scale))),
        }
    }
}

/// For integers whose result is below 2^24.
#[inline(always)]
fn exact_dot<S: Simd>(simd: S, a: [S::Floats; 2], b: [S::Floats; 2]) -> S::Floats {
    simd.add_exact_product(simd.mul(a[0], b[0]), a[1], b[1])
}

/// The terms of `N` tokens, whose sums are separate chains of adds.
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
