//! Clocks, randomness and the event loop, which the browser or the operating system supplies.

use futures_util::future::LocalBoxFuture;

#[derive(Clone, Copy)]
pub struct Platform {
    /// A steady clock, for timings.
    pub milliseconds: fn() -> f64,
    pub unix_seconds: fn() -> u64,
    /// For reply ids, and for requests that bring no seed.
    pub entropy: fn() -> u64,
    /// Lets messages such as a cancel reach this thread between steps.
    pub pause: fn() -> LocalBoxFuture<'static, ()>,
    pub sleep: fn(milliseconds: u64) -> LocalBoxFuture<'static, ()>,
    /// The most bytes that a model could have, where that is known.
    pub memory: fn(on_gpu: bool) -> Option<u64>,
    /// Whether there is an API to ask for a GPU. Where there is none, as in Node, asking would panic.
    pub has_gpu_api: fn() -> bool,
}
