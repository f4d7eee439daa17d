//! The one shape that every integer format has in memory, so that each back end needs one kernel for them all.
//!
//! A block is its scales, a plane of its values' low bits, and a plane of their high bits. Planes are made of 4-byte
//! words, and byte i of a word belongs to weight i of a *quad*: four neighbouring weights. One shift and one mask of a
//! word therefore give the operand of a four-way dot product.

use crate::exact::{BLOCK, half_to_float};
use std::array::from_fn;

/// Blocks that share two f16 scales, in the formats that have such groups.
pub const GROUP: usize = 8;

#[derive(Clone, Copy)]
pub struct Packing {
    /// 2, 4 or 8. Values of 8 bits are signed.
    pub low_bits: usize,
    /// 0, 1 or 2.
    pub high_bits: usize,
    /// What is subtracted from each value.
    pub zero: u8,
    /// What the values stand for, if not themselves.
    pub table: Option<Table>,
    pub scales: Scales,
}

#[derive(Clone, Copy)]
pub struct Table {
    pub values: [i8; 16],
    /// A power of two that a group's scale is multiplied by.
    pub unit: f32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scales {
    /// An f16 scale.
    Scale,
    /// An f16 scale and an f16 offset.
    ScaleAndOffset,
    /// A byte that multiplies the group's scale, and one that multiplies its offset.
    Grouped,
    /// For each half of the block, a signed byte that multiplies the group's scale.
    GroupedHalves,
    /// For each half, a low nibble that multiplies the group's scale and a high one that multiplies its offset.
    GroupedNibbles,
}

impl Scales {
    pub const fn block_bytes(self) -> usize {
        if matches!(self, Self::ScaleAndOffset) { 4 } else { 2 }
    }

    pub const fn group_bytes(self) -> usize {
        if matches!(self, Self::Scale | Self::ScaleAndOffset) { 0 } else { 4 }
    }

    pub const fn has_offset(self) -> bool {
        !matches!(self, Self::Scale | Self::GroupedHalves)
    }

    pub const fn has_halves(self) -> bool {
        matches!(self, Self::GroupedHalves | Self::GroupedNibbles)
    }
}

/// A float, and a whole multiple of it for each half of a block.
#[derive(Clone, Copy)]
pub struct Factor {
    pub unit: f32,
    pub multiples: [i32; 2],
}

/// A weight is its value times `scale`, plus `offset`.
pub struct Integers {
    pub values: [i8; BLOCK],
    pub scale: Factor,
    pub offset: Option<Factor>,
}

impl Integers {
    pub fn to_floats(&self) -> [f32; BLOCK] {
        from_fn(|index| {
            let times = |value: i32, factor: Factor| (value * factor.multiples[index / 16]) as f32 * factor.unit;
            let scaled = times(self.values[index].into(), self.scale);
            self.offset.map_or(scaled, |offset| scaled + times(1, offset))
        })
    }
}

impl Packing {
    pub const fn value_bytes(self) -> usize {
        (self.low_bits + self.high_bits) * BLOCK / 8
    }

    /// The word of a plane of `bits` that holds a quad, and the lowest bit of the quad in each of its bytes.
    #[inline(always)]
    pub const fn place(bits: usize, quad: usize) -> (usize, usize) {
        (quad % bits, quad / bits * bits)
    }

    pub(super) fn decode(self, group: &[u8], block: &[u8]) -> Integers {
        let (scales, planes) = block.split_at(self.scales.block_bytes());
        let (low, high) = planes.split_at(4 * self.low_bits);
        let read = |plane: &[u8], bits: usize, index: usize| match bits {
            0 => 0,
            _ => {
                let (word, shift) = Self::place(bits, index / 4);
                u32::from(plane[4 * word + index % 4] >> shift) & ((1 << bits) - 1)
            }
        };
        let values = from_fn(|index| {
            let value = read(low, self.low_bits, index) | read(high, self.high_bits, index) << self.low_bits;
            self.table.map_or((value as u8).wrapping_sub(self.zero) as i8, |table| table.values[value as usize % 16])
        });

        let halves = if group.is_empty() { scales } else { group };
        let unit = self.table.map_or(1.0, |table| table.unit);
        let factor = |index: usize, multiples| Factor {
            unit: unit * half_to_float(u16::from_le_bytes([halves[2 * index], halves[2 * index + 1]])),
            multiples,
        };
        let bytes = [scales[0], scales[1]].map(|byte| i32::from(byte as i8));
        let (scale, offset) = match self.scales {
            Scales::Scale => ([1; 2], None),
            Scales::ScaleAndOffset => ([1; 2], Some([1; 2])),
            Scales::Grouped => ([bytes[0]; 2], Some([bytes[1]; 2])),
            Scales::GroupedHalves => (bytes, None),
            Scales::GroupedNibbles => (bytes.map(|byte| byte & 15), Some(bytes.map(|byte| byte >> 4 & 15))),
        };
        Integers { values, scale: factor(0, scale), offset: offset.map(|offset| factor(1, offset)) }
    }

    /// Writes unsigned values into zeroed planes.
    #[inline(always)]
    pub(super) fn write_values(self, values: &[u8; BLOCK], planes: &mut [u8]) {
        let (low, high) = planes.as_chunks_mut::<4>().0.split_at_mut(self.low_bits);
        for (plane, bits, lowest) in [(low, self.low_bits, 0), (high, self.high_bits, self.low_bits)] {
            for (quad, values) in values.as_chunks().0.iter().enumerate().filter(|_| bits > 0) {
                let (word, shift) = Self::place(bits, quad);
                let field = u32::from_le_bytes(*values) >> lowest & (0x0101_0101 * ((1 << bits) - 1));
                plane[word] = (u32::from_le_bytes(plane[word]) | field << shift).to_le_bytes();
            }
        }
    }

    /// Writes a zeroed group from its f16 scale, the f16 that files subtract, and each block's multiples and values.
    #[inline(always)]
    pub(super) fn write_group(
        self,
        group: &mut [u8],
        scale: &[u8],
        minimum: &[u8],
        block: impl Fn(usize) -> ([u8; 2], [u8; BLOCK]),
    ) {
        let (halves, blocks) = group.split_at_mut(4);
        halves.copy_from_slice(&[scale[0], scale[1], minimum[0], minimum[1] ^ 0x80]);
        for (index, bytes) in blocks.chunks_exact_mut(2 + self.value_bytes()).enumerate() {
            let (multiples, values) = block(index);
            bytes[..2].copy_from_slice(&multiples);
            self.write_values(&values, &mut bytes[2..]);
        }
    }
}

/// A field of `bits` bits from each of a run of 32 stored bytes.
#[inline(always)]
pub(super) fn fields(run: &[u8], shift: usize, bits: usize) -> [u8; BLOCK] {
    let mut fields = [0; BLOCK];
    for (field, byte) in fields.iter_mut().zip(&run[..BLOCK]) {
        *field = byte >> shift & ((1 << bits) - 1);
    }
    fields
}

#[inline(always)]
pub(super) fn joined(mut low: [u8; BLOCK], high: [u8; BLOCK], low_bits: usize) -> [u8; BLOCK] {
    for (low, high) in low.iter_mut().zip(high) {
        *low |= high << low_bits;
    }
    low
}
