//! Eight 32-bit lanes on each instruction set. In a matmul, a lane is a row of the weights.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod portable;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod simd128;

#[cfg(target_arch = "x86_64")]
pub use avx2::Avx2 as Native;
pub use portable::Portable;
#[cfg(not(any(target_arch = "x86_64", all(target_arch = "wasm32", target_feature = "simd128"))))]
pub use portable::Portable as Native;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
pub use simd128::Simd128 as Native;

pub const LANES: usize = 8;

/// Four bytes of each of eight rows.
pub type Words = [u8; 4 * LANES];
/// Two bytes of each of eight rows.
pub type Halves = [u8; 2 * LANES];

/// A value of such a type proves that the CPU has its instructions.
pub trait Simd: Copy + Send + Sync + 'static {
    const NAME: &'static str;
    type Floats: Copy;
    /// Running dot products.
    type Sums: Copy;
    /// Four weights a lane, unpacked.
    type Weights: Copy;
    /// Four activations, ready to be spread over the lanes.
    type Quad: Copy + Default + Send + Sync;

    fn detect() -> Option<Self>;
    /// Runs `work`, which must be inlined, with these instructions enabled.
    fn vectorize<R>(self, work: impl FnOnce() -> R) -> R;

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

    fn quad(activations: [i8; 4]) -> Self::Quad;
    fn zero_sums(self) -> Self::Sums;

    /// The low or the high nibble of each byte, as 0..=15.
    fn nibbles(self, words: &Words, high: bool) -> Self::Weights;
    /// At most eight of these may go into one sum, which may be 16 bits wide.
    fn dot_nibbles(self, sums: Self::Sums, weights: Self::Weights, quad: &Self::Quad) -> Self::Sums;
    /// The sums of [`Self::dot_nibbles`], plus `offset`.
    fn nibble_totals(self, sums: Self::Sums, offset: i32) -> Self::Floats;

    fn bytes(self, words: &Words) -> Self::Weights;
    /// Activations are within -127..=127; weights may be -128.
    fn dot_bytes(self, sums: Self::Sums, weights: Self::Weights, quad: &Self::Quad) -> Self::Sums;
    fn byte_totals(self, sums: Self::Sums) -> Self::Floats;
}
