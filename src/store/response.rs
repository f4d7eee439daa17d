//! An HTTP response, as a browser or the native client gives it.

use crate::error::Result;
use futures_util::stream::LocalBoxStream;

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
