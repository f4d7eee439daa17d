//! Reads one vector of rows out of a strip's block of an integer format.
//!
//! `F` indexes `Format::ALL`. All that is said about the format is then a constant, and each gets a kernel of its own.

use super::matrix::STRIP_ROWS;
use super::simd::Simd;
use crate::quant::{Format, Packing, Scales};

/// In a strip, four bytes of each row.
const WORDS: usize = 4 * STRIP_ROWS;
/// In a strip, two bytes of each row.
const HALVES: usize = 2 * STRIP_ROWS;

#[inline(always)]
pub const fn packing<const F: usize>() -> Packing {
    const { Format::ALL[F].packing().expect("only integer formats come here") }
}

#[inline(always)]
pub const fn is_signed<const F: usize>() -> bool {
    packing::<F>().low_bits == 8 || packing::<F>().table.is_some()
}

/// One quad of each row from `row` on, out of the planes. Below 8 bits, `quad` has to be a constant.
#[inline(always)]
pub fn weights<S: Simd, const F: usize>(simd: S, block: &[u8], row: usize, quad: usize) -> S::Weights {
    let Packing { low_bits, high_bits, table, .. } = packing::<F>();
    let words = &block[4 * row..];
    if low_bits == 8 {
        return simd.signed(simd.load_bytes(&words[quad * WORDS..]));
    }
    let (word, shift) = Packing::place(low_bits, quad);
    let mut values = simd.bits(simd.load_bytes(&words[word * WORDS..]), shift, low_bits, 0);
    if high_bits > 0 {
        let (word, shift) = Packing::place(high_bits, quad);
        let high = simd.load_bytes(&words[(low_bits + word) * WORDS..]);
        values = simd.or(values, simd.bits(high, shift, high_bits, low_bits));
    }
    match &table {
        Some(table) => simd.signed(simd.look_up(&table.values, values)),
        None => simd.unsigned(values),
    }
}

/// What a vector's dot products are multiplied by. A format uses only some of the fields.
#[derive(Clone, Copy)]
pub struct Factors<S: Simd, const F: usize> {
    group: [S::Floats; 2],
    pub scale: S::Floats,
    pub offset: S::Floats,
    /// For each half of the block.
    pub scale_multiples: [S::Floats; 2],
    pub offset_multiples: [S::Floats; 2],
}

impl<S: Simd, const F: usize> Factors<S, F> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        let zero = simd.splat(0.0);
        Self { group: [zero; 2], scale: zero, offset: zero, scale_multiples: [zero; 2], offset_multiples: [zero; 2] }
    }

    /// Reads the scale and the offset that go before a group of blocks.
    #[inline(always)]
    pub fn read_group(&mut self, simd: S, group: &[u8], row: usize) {
        let both = [simd.load_f16(&group[2 * row..]), simd.load_f16(&group[HALVES + 2 * row..])];
        if packing::<F>().scales.has_halves() {
            [self.scale, self.offset] = both;
            if let Some(table) = packing::<F>().table {
                self.scale = simd.mul(self.scale, simd.splat(table.unit));
            }
        } else {
            self.group = both;
        }
    }

    /// With `are_normal`, none of the block's f16 values may be subnormal.
    #[inline(always)]
    pub fn read_block(&mut self, simd: S, block: &[u8], row: usize, are_normal: bool) {
        let halves = &block[STRIP_ROWS * packing::<F>().value_bytes() + 2 * row..];
        match packing::<F>().scales {
            Scales::Scale => self.scale = widen(simd, halves, are_normal),
            Scales::ScaleAndOffset => {
                self.scale = widen(simd, halves, are_normal);
                self.offset = widen(simd, &halves[HALVES..], are_normal);
            }
            // These products are exact, so those with a dot product are still rounded once, as they are defined.
            Scales::Grouped => {
                self.scale = simd.mul(self.group[0], simd.load_field(halves, 0, 8, true));
                self.offset = simd.mul(self.group[1], simd.load_field(halves, 8, 8, true));
            }
            Scales::GroupedHalves => {
                self.scale_multiples = [simd.load_field(halves, 0, 8, true), simd.load_field(halves, 8, 8, true)];
            }
            Scales::GroupedNibbles => {
                self.scale_multiples = [simd.load_field(halves, 0, 4, false), simd.load_field(halves, 8, 4, false)];
                self.offset_multiples = [simd.load_field(halves, 4, 4, false), simd.load_field(halves, 12, 4, false)];
            }
        }
    }
}

#[inline(always)]
fn widen<S: Simd>(simd: S, halves: &[u8], are_normal: bool) -> S::Floats {
    if are_normal { simd.load_normal_f16(halves) } else { simd.load_f16(halves) }
}
