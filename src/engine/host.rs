//! What the engine needs from the browser or the operating system.

use super::EngineEvent;
use super::fetch::{Listing, Manifest, Record};
use crate::error::Result;
use crate::sample::Grammars;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::LocalBoxStream;
use std::rc::Rc;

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

/// Files, the network, the cache and the app.
pub trait Host {
    /// A path, or a file that a page handed in, and its size. `None` means that there is no such file.
    fn local(&self, location: &str) -> Result<Option<(Box<dyn Storage>, u64)>>;

    /// One GET, for the bytes from `offset` on. Dropping the future or the response ends it.
    fn get<'a>(&'a self, url: &'a str, offset: u64, token: Option<&'a str>) -> LocalBoxFuture<'a, Result<Response>>;

    /// Empty storage outside the engine's memory, which is freed when it is dropped.
    fn scratch(&self) -> Result<Box<dyn Scratch>>;

    fn scratch_has_room(&self, bytes: u64) -> LocalBoxFuture<'_, bool>;

    /// A cache entry's place, once no other load is writing there. `repository` is the hub's name for the model.
    fn shelf<'a>(&'a self, id: &'a str, repository: Option<&'a str>) -> LocalBoxFuture<'a, Result<Rc<dyn Shelf>>>;

    /// A grammar engine for one model.
    fn grammars(&self) -> Box<dyn Grammars>;

    fn notify(&self, event: EngineEvent);
}

/// Bytes that can be read in any order.
pub trait Storage {
    /// May return fewer bytes, but none only at the end.
    fn read(&self, offset: u64, length: usize) -> LocalBoxFuture<'_, Result<Vec<u8>>>;
}

pub trait Scratch: Storage {
    fn append<'a>(&'a mut self, bytes: &'a [u8]) -> LocalBoxFuture<'a, Result<()>>;
}

pub struct Response {
    pub status: u16,
    pub header: Box<HeaderLookup>,
    /// A page sees only some of another origin's headers.
    pub hides_headers: bool,
    /// Already decompressed.
    pub pieces: LocalBoxStream<'static, Result<Vec<u8>>>,
}

/// Takes a name in lower case.
pub type HeaderLookup = dyn Fn(&str) -> Option<String>;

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
