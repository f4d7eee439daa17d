//! Bytes outside the engine's memory.

use crate::error::Result;
use futures_util::future::LocalBoxFuture;

/// Bytes that can be read in any order.
pub trait Storage {
    /// May return fewer bytes, but none only at the end.
    fn read(&self, offset: u64, length: usize) -> LocalBoxFuture<'_, Result<Vec<u8>>>;
}

pub trait Scratch: Storage {
    fn append<'a>(&'a mut self, bytes: &'a [u8]) -> LocalBoxFuture<'a, Result<()>>;
}
