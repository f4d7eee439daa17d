//! The image decoder, linked in.

use crate::error::{Error, ErrorCode, Result, error};
use crate::store::ImageDecoder;
use samebit_images::Failure;

pub struct NativeImages;

type Call = fn(&[u8], &[u8]) -> std::result::Result<Vec<u8>, Failure>;

/// A decoder's panic is the file's fault, as its trap is in a page.
fn call(work: Call, settings: &str, url: &str) -> Result<Vec<u8>> {
    let outcome = std::panic::catch_unwind(|| work(settings.as_bytes(), url.as_bytes()));
    outcome.map_err(|_| error!(InvalidRequest, "the file is damaged: it broke the decoder"))?.map_err(|failure| {
        let code = if failure.is_unsupported { ErrorCode::UnsupportedParameter } else { ErrorCode::InvalidRequest };
        Error::new(code, failure.message)
    })
}

impl ImageDecoder for NativeImages {
    fn lay_out(&self, settings: &str, url: &str) -> Result<Vec<u8>> {
        call(samebit_images::lay_out, settings, url)
    }

    fn cut(&self, settings: &str, url: &str) -> Result<Vec<u8>> {
        call(samebit_images::cut, settings, url)
    }
}
