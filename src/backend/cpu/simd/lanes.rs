//! What the kernels ask of an instruction set.

pub const LANES: usize = 8;

/// Four bytes of each of eight rows.
pub type Words = [u8; 4 * LANES];
/// Two bytes of each of eight rows.
pub type Halves = [u8; 2 * LANES];

/// A value of such a type proves that the CPU has its instructions.
pub trait Simd: Copy + Send + Sync + 'static {
    const NAME: &'static str;
    /// What [`Self::signed`] adds to every byte. The caller takes it out of the dot product again.
    const SIGNED_BIAS: u8 = 0;
    type Floats: Copy;
    type Integers: Copy;
    /// Running dot products, which may be 16 bits wide.
    type Sums: Copy;
    /// Four bytes a lane.
    type Bytes: Copy;
    /// Those bytes, ready for a dot product.
    type Unsigned: Copy;
    type Signed: Copy;
    /// Four activations, ready to be spread over the lanes.
    type Quad: Copy + Default + Send + Sync;

    fn detect() -> Option<Self>;
    /// Runs `work`, which must be inlined, with these instructions enabled.
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R;

    /// Asks for the memory some way after `bytes`, where there is an instruction for that.
    #[inline(always)]
    fn prefetch_after(self, _bytes: &[u8]) {}

    fn splat(self, value: f32) -> Self::Floats;
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn mul(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// sum + a * b, where the product is exact and so may be fused.
    #[inline(always)]
    fn add_exact_product(self, sum: Self::Floats, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        self.add(sum, self.mul(a, b))
    }
    fn to_array(self, floats: Self::Floats) -> [f32; LANES];

    fn load_f32(self, words: &Words) -> Self::Floats;
    fn load_bf16(self, halves: &Halves) -> Self::Floats;
    fn load_f16(self, halves: &Halves) -> Self::Floats;
    /// For f16 values that are known not to be subnormal.
    #[inline(always)]
    fn load_normal_f16(self, halves: &Halves) -> Self::Floats {
        self.load_f16(halves)
    }

    /// `count` bits of each lane's 16, from bit `from` on.
    fn field(self, halves: &Halves, from: usize, count: usize, is_signed: bool) -> Self::Floats;

    fn load_bytes(self, words: &Words) -> Self::Bytes;
    /// Moves `count` bits of each byte from bit `from` to bit `to`, and clears the others.
    fn bits(self, bytes: Self::Bytes, from: usize, count: usize, to: usize) -> Self::Bytes;
    fn or(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    fn look_up(self, table: &[i8; 16], indices: Self::Bytes) -> Self::Bytes;

    /// Activations are within -127..=127.
    fn quad(activations: [i8; 4]) -> Self::Quad;
    fn zero_integers(self) -> Self::Integers;
    fn zero_sums(self) -> Self::Sums;
    fn to_floats(self, integers: Self::Integers) -> Self::Floats;

    /// For bytes below 64.
    fn unsigned(self, bytes: Self::Bytes) -> Self::Unsigned;
    /// The caller keeps the sum of two products from each call within 16 bits.
    fn dot_unsigned(self, sums: Self::Sums, weights: Self::Unsigned, quad: &Self::Quad) -> Self::Sums;
    fn add_sums(self, integers: Self::Integers, sums: Self::Sums) -> Self::Integers;

    /// For any bytes, -128 too.
    fn signed(self, bytes: Self::Bytes) -> Self::Signed;
    fn dot_signed(self, integers: Self::Integers, weights: Self::Signed, quad: &Self::Quad) -> Self::Integers;
}

/// The byte that keeps `count` bits from bit `to` on.
#[inline(always)]
pub(super) fn mask(count: usize, to: usize) -> u8 {
    ((1 << count) - 1) << to
}
