//! The native host: loading from disk and the network, and the engine's thread.

mod cache;
mod files;
mod grammars;
mod host;
pub mod http;
mod images;
mod loader;

pub use files::read_failed;
pub use loader::{PLATFORM, load, loader};

use crate::error::{Error, error};

pub(crate) fn internal(cause: impl std::fmt::Display) -> Error {
    error!(Internal, "{cause}")
}
