//! Turns an image's `data:` URL into the tiles that a model's tower reads. Everything crosses as bytes, natively as in a
//! browser, and every route gets the same pixels.

mod decode;
mod failure;
#[cfg(target_arch = "wasm32")]
mod module;
mod picture;
mod resize;
mod sniff;
mod tiling;

use data_url::DataUrl;
pub use failure::Failure;
use failure::Result;
use serde_json::json;
use tiling::{Settings, Tiling};

/// Reads only the image's header, and returns a JSON object:
/// - `text` stands for the image in a prompt, and has the placeholder `token` once for each row that the tower makes;
/// - `tiles` has each tile's width and height;
/// - a channel's byte times its `scale`, plus its `offset`, is what the tower reads.
///
/// `settings` is JSON, as `tiling::Settings` describes it.
pub fn lay_out(settings: &[u8], url: &[u8]) -> Result<Vec<u8>> {
    let settings = Settings::parse(settings)?;
    let tiling = Tiling::new(&settings, decode::upright_size(&file_of(url)?)?)?;
    let tiles: Vec<_> = tiling.tiles().map(|size| [size.width, size.height]).collect();
    let (scale, offset) = settings.levels();
    let layout =
        json!({ "text": tiling.text, "token": tiling.token, "tiles": tiles, "scale": scale, "offset": offset });
    Ok(layout.to_string().into())
}

/// The RGB bytes of those tiles, one tile after another and row by row.
pub fn cut(settings: &[u8], url: &[u8]) -> Result<Vec<u8>> {
    let settings = Settings::parse(settings)?;
    let picture = decode::upright(&file_of(url)?)?;
    Ok(Tiling::new(&settings, picture.size)?.cut(picture))
}

/// The whole image as it is shown: its width, its height and its RGB bytes.
pub fn pixels(file: &[u8]) -> Result<(usize, usize, Vec<u8>)> {
    decode::upright(file).map(|picture| (picture.size.width, picture.size.height, picture.rgb))
}

/// The URL's media type is not read: clients write `image/jpeg` before any file.
fn file_of(url: &[u8]) -> Result<Vec<u8>> {
    let url = str::from_utf8(url).map_err(Failure::invalid)?;
    let url = DataUrl::process(url).map_err(|cause| Failure::invalid(format!("this is no data: URL ({cause})")))?;
    let decoded = url.decode_to_vec().map_err(|cause| Failure::invalid(format!("its base64 is damaged ({cause})")))?;
    Ok(decoded.0)
}
