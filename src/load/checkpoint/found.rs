//! What the readers of both containers return.

use crate::error::{Error, error};
use crate::load::reader::Reader;
use crate::models::Checkpoint;
use crate::store::without_secrets;

pub struct Found {
    pub checkpoint: Checkpoint,
    /// Of the files that hold the weights.
    pub readers: Vec<Reader>,
    /// GGUF files are used as they are.
    pub is_safetensors: bool,
    pub tower: Option<TowerFiles>,
}

/// Where a model's vision tower is.
#[derive(Clone)]
pub enum TowerFiles {
    /// What goes before and after a file's name.
    Folder(String, String),
    Gguf(String),
}

pub fn not_found(location: &str) -> Error {
    error!(ModelNotFound, "{} was not found; check the model's name or address", without_secrets(location))
}
