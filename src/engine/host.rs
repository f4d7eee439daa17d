//! What the engine needs from the browser or the operating system.

use crate::error::{Result, bail};
use futures_util::future::LocalBoxFuture;
use futures_util::stream::{self, LocalBoxStream, StreamExt};

#[derive(Clone, Copy)]
pub struct Platform {
    /// A steady clock, for timings.
    pub milliseconds: fn() -> f64,
    pub unix_seconds: fn() -> u64,
    /// For reply ids, and for requests that bring no seed.
    pub entropy: fn() -> u64,
    /// Lets messages such as a cancel reach this thread between steps.
    pub pause: fn() -> LocalBoxFuture<'static, ()>,
}

/// Fetches bytes from URLs, paths or a page's files.
pub trait Files {
    /// Starts reading at `offset`, or as near before it as the source can. `None` means that there is no such file.
    fn open<'a>(
        &'a self,
        location: &'a str,
        offset: u64,
        token: Option<&'a str>,
    ) -> LocalBoxFuture<'a, Result<Option<Opened>>>;

    /// The file itself, if it is on this device.
    fn in_place(&self, location: &str) -> Result<Option<Box<dyn Storage>>>;

    /// Empty storage outside the engine's memory, which is freed when it is dropped.
    fn scratch(&self) -> Result<Box<dyn Storage>>;
}

/// Bytes that are read in small pieces for as long as a model is loaded.
pub trait Storage {
    /// Returns fewer bytes at the end. A range never spans two appends.
    fn read(&self, offset: u64, length: usize) -> LocalBoxFuture<'_, Result<Vec<u8>>>;
    /// Only for [`Files::scratch`].
    fn append<'a>(&'a mut self, bytes: &'a [u8]) -> LocalBoxFuture<'a, Result<()>>;
}

pub struct Opened {
    pub start: u64,
    /// Of the whole file. Only a hint: a compressing server states a smaller one.
    pub size: Option<u64>,
    pub pieces: LocalBoxStream<'static, Result<Vec<u8>>>,
}

/// An HTTP response to a GET that asked for the bytes from some offset on.
pub struct Response {
    pub status: u16,
    pub content_length: Option<u64>,
    /// A page may not be allowed to see this.
    pub content_range: Option<String>,
    pub pieces: LocalBoxStream<'static, Result<Vec<u8>>>,
}

impl Response {
    pub fn into_opened(self, offset: u64) -> Result<Option<Opened>> {
        let stated_start =
            self.content_range.and_then(|range| range.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok());
        let start = match self.status {
            200 => 0,
            206 => stated_start.unwrap_or(offset),
            416 => return Ok(Some(Opened { start: offset, size: None, pieces: stream::empty().boxed_local() })),
            404 | 410 => return Ok(None),
            status @ (401 | 403) => bail!(
                AccessDenied,
                "the server answered {status}: the model is private, gated or misspelt; check the name, or pass a token"
            ),
            status => bail!(ReadFailed, "the server answered {status}; try again later"),
        };
        if start > offset {
            bail!(ReadFailed, "the server sent bytes from {start} on, when asked for those from {offset}");
        }
        Ok(Some(Opened {
            start,
            size: self.content_length.map(|length| start.saturating_add(length)),
            pieces: self.pieces,
        }))
    }
}
