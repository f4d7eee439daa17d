//! A vector of 32-bit lanes on each instruction set. In a matmul, a lane is a row of the weights.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod simd128;

#[cfg(target_arch = "x86_64")]
pub type Native = avx2::Avx2<false>;
#[cfg(target_arch = "x86_64")]
pub type Vnni = avx2::Avx2<true>;
#[cfg(target_arch = "aarch64")]
pub use neon::Neon as Native;
pub use portable::Portable;
#[cfg(not(any(
    target_arch = "x86_64",
    target_arch = "aarch64",
    all(target_arch = "wasm32", target_feature = "simd128")
)))]
pub use portable::Portable as Native;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
pub type Native = Simd128<{ cfg!(target_feature = "relaxed-simd") }>;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
pub use simd128::Simd128;

pub(crate) use lanes::unrolled;
pub use lanes::{Lanes, MAX_VECTORS, Simd};
