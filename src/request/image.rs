//! OpenAI's `image_url` part.

use super::fields::Field;
use crate::error::{Error, Result};

pub const IMAGE_TYPE: &str = "image_url";

pub struct ImagePart {
    /// The index of the message that has it.
    pub message: usize,
    /// A `data:` URL; or why there is none, which is told once the model is known to see.
    pub url: Result<String>,
    /// Asks for one tile.
    pub is_low: bool,
    path: String,
}

impl ImagePart {
    pub(super) fn parse(part: &Field<'_>, message: usize) -> Result<Self> {
        let image = part.get(IMAGE_TYPE);
        let is_low = image.get("detail").read("auto, low, high or original", |detail| match detail.as_str()? {
            "low" => Some(true),
            "auto" | "high" | "original" => Some(false),
            _ => None,
        })?;
        // Mistral's and Ollama's clients give the URL by itself.
        let url = if image.value.is_string() { image } else { image.get("url") };
        Ok(Self { message, url: data_url(&url), is_low: is_low == Some(true), path: part.path().to_owned() })
    }

    /// Names this part in an error.
    pub fn blame(&self, error: Error) -> Error {
        error.about(&self.path).with_param(&self.path)
    }
}

fn data_url(field: &Field<'_>) -> Result<String> {
    let url = field.require("a data: URL", |url| url.as_str().filter(|url| url.contains(':')))?;
    if !url.trim_start().get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:")) {
        return Err(field.unsupported("only a page fetches an image's URL, and a server never does; send a data: URL"));
    }
    Ok(url.to_owned())
}
