//! Weight formats. Each has a file here, a decoder of the same name in shaders/quant, and a row in `formats!`.
//!
//! A file's bytes are *stored*. Loading turns them into *blocks* of 32 weights, which is what kernels read.

mod codebook;
mod grids;
mod layout;
mod packing;
mod row;

use crate::error::{Result, bail};
use crate::exact::BLOCK;
pub use layout::Layout;
pub use packing::{GROUP, Integers, Packing, Scales, Table};
pub use row::{FormatRow, Kind};

macro_rules! formats {
    ($($variant:ident: $file:ident,)*) => {
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Format { $($variant),* }

        impl Format {
            pub const ALL: [Self; [$(Self::$variant),*].len()] = [$(Self::$variant),*];

            pub const fn row(self) -> &'static FormatRow {
                match self { $(Self::$variant => &$file::ROW),* }
            }

            /// The WGSL that reads one block.
            pub const fn decoder(self) -> &'static str {
                match self {
                    $(Self::$variant => include_str!(concat!("../../shaders/quant/", stringify!($file), ".wgsl"))),*
                }
            }
        }
    };
}

mod bf16;
mod f16;
mod f32;
mod iq2_s;
mod iq2_xs;
mod iq2_xxs;
mod iq3_s;
mod iq3_xxs;
mod iq4_nl;
mod iq4_xs;
mod mxfp4;
mod q2_k;
mod q3_k;
mod q4_0;
mod q4_1;
mod q4_k;
mod q5_0;
mod q5_1;
mod q5_k;
mod q6_k;
mod q8_0;

formats! {
    F32: f32,
    F16: f16,
    BF16: bf16,
    Q8_0: q8_0,
    Q4_0: q4_0,
    Q4_1: q4_1,
    Q5_0: q5_0,
    Q5_1: q5_1,
    Q2_K: q2_k,
    Q3_K: q3_k,
    Q4_K: q4_k,
    Q5_K: q5_k,
    Q6_K: q6_k,
    IQ4_NL: iq4_nl,
    IQ4_XS: iq4_xs,
    IQ2_XXS: iq2_xxs,
    IQ2_XS: iq2_xs,
    IQ2_S: iq2_s,
    IQ3_XXS: iq3_xxs,
    IQ3_S: iq3_s,
    MXFP4: mxfp4,
}

/// What 32 weights mean, whatever their format.
pub enum Block {
    Integers(Integers),
    Floats([f32; BLOCK]),
}

impl Block {
    pub fn to_floats(&self) -> [f32; BLOCK] {
        match self {
            Self::Integers(integers) => integers.to_floats(),
            Self::Floats(values) => *values,
        }
    }
}

impl Format {
    pub const fn packing(self) -> Option<Packing> {
        match self.row().kind {
            Kind::Integers(packing) => Some(packing),
            Kind::Floats { .. } => None,
        }
    }

    pub const fn is_float(self) -> bool {
        self.packing().is_none()
    }

    /// The bytes of scales that open a block.
    pub const fn scale_bytes(self) -> usize {
        if let Some(packing) = self.packing() { packing.scales.block_bytes() } else { 0 }
    }

    pub const fn block_bytes(self) -> usize {
        match self.packing() {
            Some(packing) => packing.scales.block_bytes() + packing.value_bytes(),
            None => self.row().stored_bytes,
        }
    }

    /// The bytes of scales that go before every [`GROUP`] blocks.
    pub const fn group_bytes(self) -> usize {
        if let Some(packing) = self.packing() { packing.scales.group_bytes() } else { 0 }
    }

    /// How many weights [`FormatRow::stored_bytes`] hold.
    const fn stored_weights(self) -> usize {
        if self.group_bytes() > 0 { GROUP * BLOCK } else { BLOCK }
    }

    /// The size in a file of a row of `columns` weights; `None` where the format cannot hold such a row.
    pub fn stored_row_bytes(self, columns: u64) -> Option<u64> {
        let weights = self.stored_weights() as u64;
        let is_whole = self.is_float() || columns.is_multiple_of(weights);
        Some(columns.checked_mul(self.row().stored_bytes as u64)? / weights).filter(|_| is_whole)
    }

    /// The size of a row of so many blocks.
    pub const fn row_bytes(self, blocks: usize) -> usize {
        blocks * self.block_bytes() + blocks.div_ceil(GROUP) * self.group_bytes()
    }

    /// Where in its row a block's group starts, and where the block does.
    #[inline(always)]
    pub const fn offsets(self, block: usize) -> [usize; 2] {
        let group = block / GROUP * self.row_bytes(GROUP);
        [group, block * self.block_bytes() + (block / GROUP + 1) * self.group_bytes()]
    }

    pub fn decode(self, row: &[u8], block: usize) -> Block {
        let [group, start] = self.offsets(block);
        self.decode_parts(&row[group..][..self.group_bytes()], &row[start..][..self.block_bytes()])
    }

    fn decode_parts(self, group: &[u8], block: &[u8]) -> Block {
        match self.row().kind {
            Kind::Floats { decode, .. } => Block::Floats(decode(block)),
            Kind::Integers(packing) => Block::Integers(packing.decode(group, block)),
        }
    }

    /// Turns stored bytes into blocks of the format `target`, within the arithmetic's range.
    pub fn convert(self, stored: Vec<u8>, target: Format) -> Result<Vec<u8>> {
        let count = stored.len() / self.row().stored_bytes * (self.stored_weights() / BLOCK);
        let mut blocks = self.arranged(stored, count);
        // Before quantising, which would hide a NaN.
        let mut fault = self.settle(&mut blocks);
        if self != target {
            let encode = target.row().encode.expect("weights are converted only to formats that can be written");
            let mut converted = vec![0; target.row_bytes(count)];
            for (index, block) in converted.chunks_exact_mut(target.block_bytes()).enumerate() {
                encode(&self.decode(&blocks, index).to_floats(), block);
            }
            fault |= target.settle(&mut converted);
            blocks = converted;
        }
        if fault {
            bail!(Numerical, "a weight is NaN, infinite or too large for {}; the file is damaged", target.row().name);
        }
        Ok(blocks)
    }

    fn arranged(self, stored: Vec<u8>, count: usize) -> Vec<u8> {
        let Some(arrange) = self.row().arrange else { return stored };
        let mut blocks = vec![0; self.row_bytes(count)];
        let targets = blocks.chunks_exact_mut(self.row_bytes(self.stored_weights() / BLOCK));
        stored.chunks_exact(self.row().stored_bytes).zip(targets).for_each(|(stored, target)| arrange(stored, target));
        blocks
    }

    /// Returns whether any weight is out of range.
    fn settle(self, blocks: &mut [u8]) -> bool {
        let mut fault = false;
        match self.row().kind {
            Kind::Floats { settle, .. } => settle(blocks, &mut fault),
            Kind::Integers(_) => {
                let halves = if self.group_bytes() > 0 { self.group_bytes() } else { self.scale_bytes() };
                for unit in blocks.chunks_exact_mut(self.row_bytes(self.stored_weights() / BLOCK)) {
                    f16::check_finite(&mut unit[..halves], &mut fault);
                }
            }
        }
        fault
    }
}
