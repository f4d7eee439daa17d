//! Where a model's files come from: the hub, downloads and the cache.

mod download;
mod entry;
mod fetcher;
mod file;
mod gguf_choice;
mod hash;
mod host;
mod hub;
mod identity;
mod location;
mod manifest;
mod response;
pub mod shards;
mod shelf;
mod source;
mod storage;

pub use entry::entry_id;
pub use fetcher::Fetcher;
pub use file::RemoteFile;
pub use gguf_choice::{choose_gguf, choose_projector};
pub use hash::{checksum, hex, is_hash};
pub use host::{GetRequest, Host, ImageDecoder};
pub use hub::{escape, refuse_page_link};
pub use location::{is_url, without_query, without_secrets};
pub use manifest::{BLOCK_BYTES, Listing, MANIFEST, Manifest, Record};
pub use response::{HeaderLookup, Response};
pub use shelf::Shelf;
pub use source::{ADAPTER_WEIGHTS, INDEX, Source, WEIGHTS, has_safetensors};
pub use storage::{Scratch, Storage};
