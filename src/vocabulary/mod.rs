//! Reads a tokenizer's description out of a GGUF header or a folder, into one spelling.

mod folder;
mod gguf;
mod pipeline;
mod prefixes;
mod tokens;

pub use folder::{TextFiles, from_folder};
pub use gguf::from_gguf;
pub use prefixes::{PREFIXES_FILE, Prefixes};
pub use tokens::{Merges, Pair, Scheme, SpacePrefix, Spaces, SplitRule, Strip, TokenKind, Vocabulary};
