//! Where the cache keeps one model.

use super::{Listing, Manifest, Record, Storage};
use crate::error::Result;
use futures_util::future::LocalBoxFuture;
use std::rc::Rc;

/// Keeps one cache entry: its manifest, and its files in blocks. Whatever it returns may be damaged.
pub trait Shelf {
    fn manifest(&self) -> LocalBoxFuture<'_, Option<Manifest>>;

    fn save<'a>(&'a self, manifest: &'a Manifest) -> LocalBoxFuture<'a, Result<()>>;

    /// A block, and the checksum that was stored with it.
    fn block<'a>(&'a self, file: &'a Record, index: u64) -> LocalBoxFuture<'a, Option<(Vec<u8>, u64)>>;

    fn store<'a>(
        &'a self,
        file: &'a Record,
        index: u64,
        bytes: &'a [u8],
        checksum: u64,
    ) -> LocalBoxFuture<'a, Result<()>>;

    /// A file's bytes as they are stored, unchecked. The entry counts as in use for as long as this lives.
    fn storage(self: Rc<Self>, file: &Record) -> Box<dyn Storage>;

    /// Whether unfinished files could grow to `bytes` in all. Unless it has to `be_sure`, an estimate will do.
    fn has_room(&self, bytes: u64, be_sure: bool) -> LocalBoxFuture<'_, bool>;

    fn clear(&self) -> LocalBoxFuture<'_, ()>;

    /// Lets the next load in.
    fn unlock(&self);

    /// Offers a whole, checked file of the hub's to the other programs that share the cache.
    fn share(&self, _file: &Record, _branch: &str) -> Result<()> {
        Ok(())
    }

    /// Takes over such a file from them, and returns its size.
    fn adopt(&self, _file: &Record) -> Option<u64> {
        None
    }

    /// What they have of a branch, for when the hub cannot be asked.
    fn shared_listing(&self, _branch: &str) -> Option<Listing> {
        None
    }
}
