//! What the sampler needs of a grammar engine. grammar/src/lib.rs is the one that there is, and describes the formats.

/// Fails with the engine's own words.
pub type GrammarResult<T> = Result<T, String>;

/// Natively a request is made on one thread, and runs on another.
#[cfg(not(target_arch = "wasm32"))]
pub trait SendSyncNatively: Send + Sync {}
#[cfg(not(target_arch = "wasm32"))]
impl<T: Send + Sync> SendSyncNatively for T {}
#[cfg(target_arch = "wasm32")]
pub trait SendSyncNatively {}
#[cfg(target_arch = "wasm32")]
impl<T> SendSyncNatively for T {}

/// Serves one model.
pub trait Grammars: SendSyncNatively {
    /// `vocabulary` is asked for once.
    fn compile(&self, vocabulary: &dyn Fn() -> Vec<u8>, parts: &str) -> GrammarResult<Box<dyn Matcher>>;
}

pub trait Matcher: SendSyncNatively {
    /// A bit for each token that may come next.
    fn allowed(&mut self) -> GrammarResult<Vec<u32>>;
    fn accept(&mut self, token: u32) -> GrammarResult<()>;
    /// Another at the same place, which goes on by itself.
    fn fork(&self) -> GrammarResult<Box<dyn Matcher>>;
}
