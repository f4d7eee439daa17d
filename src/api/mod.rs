//! What a caller chooses at load, and what it is told.

mod events;
mod info;
mod options;
mod route;

pub use events::{EngineEvent, EventHandler};
pub use info::{Info, Memory, Phase, Progress, Stats};
#[cfg(all(feature = "cli", not(target_arch = "wasm32")))]
pub(crate) use options::QuantizeName;
pub use options::{CachePolicy, DEFAULT_HUB, Limits, LoadOptions, Quantize, SamplerPlace};
pub use route::Route;
