//! The GPU back end, in browsers and natively. A step records dispatches that were built at load.

mod adapter;
mod backend;
mod caches;
mod device;
mod dispatch;
mod fields;
#[cfg(not(target_arch = "wasm32"))]
mod measure;
mod memory;
mod ops;
mod outputs;
mod pick;
mod readback;
mod resources;
mod shader;
mod table;

pub use adapter::{Adapter, destroy_late_devices};
pub(super) use backend::Gpu;
pub use device::{Counters, Device, DeviceOptions};
pub use shader::{AttentionShader, Shader};
