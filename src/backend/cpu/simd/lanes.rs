//! What the kernels ask of an instruction set.

use crate::exact::BLOCK;
use bytemuck::AnyBitPattern;

/// The most vectors that a tile's 32 rows take: those of four lanes.
pub const MAX_VECTORS: usize = BLOCK / 4;

/// Repeats a block for each index below a constant of at most 8. An array stays in registers only if no loop indexes
/// it, and LLVM unrolls little in wasm.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:block) => { unrolled!($index, $count, $body, 0 1 2 3 4 5 6 7) };
    ($index:ident, $count:expr, $body:block, $($value:literal)*) => {
        $(if const { $value < $count } { let $index = const { $value % $count }; $body })*
    };
}
pub(crate) use unrolled;

/// One vector of 32-bit lanes. A value of such a type proves that the CPU has its instructions.
///
/// A load reads one item for each lane from the start of its slice.
pub trait Lanes: Copy + Send + Sync + 'static {
    const LANES: usize;
    /// The vectors that a tile's 32 rows take.
    const VECTORS: usize = BLOCK / Self::LANES;
    /// Whether one instruction widens f16 values.
    const HAS_F16: bool = false;
    type Floats: Copy;
    type Integers: Copy;
    /// Four bytes a lane.
    type Bytes: Copy;

    fn detect() -> Option<Self>;
    /// Runs `work`, which must be inlined, with these instructions enabled.
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R;

    /// The turns of a loop whose order has to survive the compiler, where unrolling would lose it.
    #[inline(always)]
    fn turns(self, count: usize) -> usize {
        count
    }

    /// Starts to bring a cache line in, where an instruction does that. It is a hint, so any address will do.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}

    fn splat(self, value: f32) -> Self::Floats;
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// sum + a * b, where the product is exact and so may be fused.
    #[inline(always)]
    fn add_exact_product(self, sum: Self::Floats, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        self.add(sum, self.mul(a, b))
    }
    /// `exact::flush` of each lane.
    fn flush(self, floats: Self::Floats) -> Self::Floats;
    /// `exact::settle` of each lane. In place of a fault, `largest` keeps the bits of the largest magnitude.
    fn settle(self, floats: Self::Floats, largest: &mut Self::Integers) -> Self::Floats;
    fn store(self, floats: Self::Floats, target: &mut [f32]);

    fn load_f32(self, bytes: &[u8]) -> Self::Floats;
    fn load_bf16(self, bytes: &[u8]) -> Self::Floats;
    fn load_f16(self, bytes: &[u8]) -> Self::Floats;
    /// For f16 values that are known not to be subnormal.
    #[inline(always)]
    fn load_normal_f16(self, bytes: &[u8]) -> Self::Floats {
        self.load_f16(bytes)
    }
    /// `count` bits of each lane's 16, from bit `from` on.
    fn load_field(self, bytes: &[u8], from: usize, count: usize, is_signed: bool) -> Self::Floats;

    fn load_bytes(self, bytes: &[u8]) -> Self::Bytes;
    /// Moves `count` bits of each byte from bit `from` to bit `to`, and clears the others.
    fn bits(self, bytes: Self::Bytes, from: usize, count: usize, to: usize) -> Self::Bytes;
    fn or(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    fn look_up(self, table: &[i8; 16], indices: Self::Bytes) -> Self::Bytes;

    fn splat_integer(self, value: i32) -> Self::Integers;
    fn add_integers(self, a: Self::Integers, b: Self::Integers) -> Self::Integers;
    fn to_floats(self, integers: Self::Integers) -> Self::Floats;
    /// The floats with the same bits.
    fn floats_of_bits(self, integers: Self::Integers) -> Self::Floats;
}

/// Adds exact dot products: in each lane, four weights times the same four activations.
pub trait Simd: Lanes {
    const NAME: &'static str;
    /// Bytes, ready for a dot product.
    type Weights: Copy;
    /// A block of activations, whose quads are ready to be spread over the lanes.
    type Quads: Copy + Send + Sync;

    /// Activations are within -127..=127.
    fn quads(activations: &[i8; BLOCK]) -> Self::Quads;

    /// For bytes below 64.
    fn unsigned(self, bytes: Self::Bytes) -> Self::Weights;
    /// Adds a quad's dot products to running sums, which start at 0 and may be pairs of 16-bit numbers. The caller
    /// keeps the sum of two products from each call within 16 bits.
    fn dot_unsigned(
        self,
        sums: Self::Integers,
        weights: Self::Weights,
        quads: &Self::Quads,
        quad: usize,
    ) -> Self::Integers;
    /// Adds running sums to running sums.
    #[inline(always)]
    fn join_sums(self, a: Self::Integers, b: Self::Integers) -> Self::Integers {
        self.add_integers(a, b)
    }
    /// Adds running sums to 32-bit totals.
    #[inline(always)]
    fn add_sums(self, totals: Self::Integers, sums: Self::Integers) -> Self::Integers {
        self.add_integers(totals, sums)
    }

    /// For any bytes, -128 too.
    fn signed(self, bytes: Self::Bytes) -> Self::Weights;
    /// Adds a quad's dot products to 32-bit totals, less each activation's [`Self::signed_shortfall`].
    fn dot_signed(
        self,
        totals: Self::Integers,
        weights: Self::Weights,
        quads: &Self::Quads,
        quad: usize,
    ) -> Self::Integers;
    /// What [`Self::dot_signed`] leaves out of a product with this activation, whatever the weight.
    #[inline(always)]
    fn signed_shortfall(_activation: i8) -> i16 {
        0
    }
}

/// The byte that keeps `count` bits from bit `to` on.
#[inline(always)]
pub(super) fn mask(count: usize, to: usize) -> u8 {
    ((1 << count) - 1) << to
}

/// The vector that `bytes` start with.
#[inline(always)]
pub(super) fn read<Vector: AnyBitPattern>(bytes: &[u8]) -> Vector {
    bytemuck::pod_read_unaligned(&bytes[..size_of::<Vector>()])
}
