//! Language models in the browser and natively, with the same bits on every GPU and CPU.
//!
//! ```no_run
//! # async fn example() -> samebit::Result<()> {
//! use samebit::{Endpoint, LoadOptions};
//!
//! let engine = samebit::load("HuggingFaceTB/SmolLM2-135M-Instruct", LoadOptions::default(), |_| {}).await?;
//! let request = serde_json::json!({ "messages": [{ "role": "user", "content": "Hi" }], "temperature": 0 });
//! let reply = engine.create(Endpoint::Chat, request)?.whole().await?;
//! println!("{}", reply["choices"][0]["message"]["content"]);
//! # Ok(())
//! # }
//! ```
//!
//! The names exported here are the crate's interface. Its modules are public only for its own tests and tools.

mod error;
mod reserve;

#[doc(hidden)]
pub mod agree;
#[doc(hidden)]
pub mod api;
#[doc(hidden)]
pub mod backend;
#[doc(hidden)]
pub mod check;
#[cfg(all(feature = "cli", not(target_arch = "wasm32")))]
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod exact;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod load;
#[doc(hidden)]
pub mod models;
#[cfg(not(target_arch = "wasm32"))]
#[doc(hidden)]
pub mod native;
#[doc(hidden)]
pub mod plan;
#[doc(hidden)]
pub mod platform;
#[doc(hidden)]
pub mod quant;
#[doc(hidden)]
pub mod request;
#[doc(hidden)]
pub mod sample;
#[doc(hidden)]
pub mod schedule;
#[doc(hidden)]
pub mod store;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod vocabulary;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod web;

#[doc(inline)]
pub use api::{
    CachePolicy, EngineEvent, EventHandler, Info, Limits, LoadOptions, Memory, Phase, Progress, Quantize, Route,
    SamplerPlace, Stats,
};
#[doc(inline)]
pub use backend::gpu::Counters;
#[doc(inline)]
pub use engine::{Completion, Engine};
pub use error::{Error, ErrorCode, Overflow, Result};
#[cfg(not(target_arch = "wasm32"))]
#[doc(inline)]
pub use native::load;
#[doc(inline)]
pub use request::{Endpoint, Normalized, PromptProgress, TowerProgress, normalize};
