//! What the engine needs from the browser or the operating system.

use super::{Response, Scratch, Shelf, Storage};
use crate::api::EngineEvent;
use crate::error::Result;
use crate::sample::{Grammars, SendSyncNatively};
use futures_util::future::LocalBoxFuture;
use std::rc::Rc;

/// One GET, for the bytes from `offset` on, and before any `end`.
#[derive(Clone, Copy)]
pub struct GetRequest<'a> {
    pub url: &'a str,
    pub offset: u64,
    pub end: Option<u64>,
    pub token: Option<&'a str>,
    /// Whether a browser has to leave out the `Referer` header.
    pub hides_referrer: bool,
}

impl GetRequest<'_> {
    /// The `Range` header, unless the whole file is wanted.
    pub fn range(&self) -> Option<String> {
        match self.end {
            Some(end) => Some(format!("bytes={}-{}", self.offset, end - 1)),
            None => (self.offset > 0).then(|| format!("bytes={}-", self.offset)),
        }
    }
}

/// images/src/lib.rs is the one that there is, and describes the formats.
pub trait ImageDecoder: SendSyncNatively {
    /// In a page it has to be fetched first.
    fn is_ready(&self) -> bool {
        true
    }

    fn lay_out(&self, settings: &str, url: &str) -> Result<Vec<u8>>;

    fn cut(&self, settings: &str, url: &str) -> Result<Vec<u8>>;
}

/// Files, the network, the cache and the app.
pub trait Host {
    /// A path, or a file that a page handed in, and its size. `None` means that there is no such file.
    fn local(&self, location: &str) -> Result<Option<(Box<dyn Storage>, u64)>>;

    /// Dropping the future or the response ends the request.
    fn get<'a>(&'a self, request: GetRequest<'a>) -> LocalBoxFuture<'a, Result<Response>>;

    /// Empty storage outside the engine's memory, which is freed when it is dropped.
    fn scratch(&self) -> Result<Box<dyn Scratch>>;

    fn scratch_has_room(&self, bytes: u64) -> LocalBoxFuture<'_, bool>;

    /// A cache entry's place, once no other load is writing there. `repository` is the hub's name for the model.
    /// A wait of more than a moment is told to the app.
    fn shelf<'a>(&'a self, id: &'a str, repository: Option<&'a str>) -> LocalBoxFuture<'a, Result<Rc<dyn Shelf>>>;

    /// A grammar engine for one model.
    fn grammars(&self) -> Box<dyn Grammars>;

    fn image_decoder(&self) -> Box<dyn ImageDecoder>;

    fn notify(&self, event: EngineEvent);
}
