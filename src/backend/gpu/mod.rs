//! The GPU back end, in browsers and natively. A step records dispatches that were built at load.

mod adapt;
mod adapter;
mod backend;
#[cfg(not(target_arch = "wasm32"))]
mod bandwidth;
mod caches;
mod counters;
mod device;
mod dispatch;
mod experts;
mod fields;
mod greedy;
mod matmul;
mod memory;
mod ops;
mod outputs;
mod pipelines;
mod readback;
mod recurrence;
mod resources;
mod sampler;
mod scopes;
mod shader;
mod table;
mod timing;
mod tuning;
mod uncomment;
mod unroll;
mod variants;

pub use adapter::{Adapter, destroy_late_devices};
pub use backend::Gpu;
pub use counters::Counters;
pub use device::{Device, DeviceOptions};
pub use shader::{AttentionShader, MatmulForm, Shader};
pub use tuning::Tuning;
pub use variants::{Dot, Forced, Halves, Variants};
