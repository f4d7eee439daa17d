//! Tells a file's format by its first bytes.

use crate::failure::{Failure, Result};

const SUPPORTED: &str = "JPEG, PNG, WebP or GIF";

#[derive(Clone, Copy)]
pub enum Format {
    Jpeg,
    Png,
    WebP,
    Gif,
}

impl Format {
    pub fn of(file: &[u8]) -> Result<Self> {
        match file {
            [] => Err(Failure::invalid("the file is empty")),
            [0xff, 0xd8, 0xff, ..] => Ok(Self::Jpeg),
            [0x89, b'P', b'N', b'G', ..] => Ok(Self::Png),
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Ok(Self::WebP),
            [b'G', b'I', b'F', b'8', ..] => Ok(Self::Gif),
            _ => Err(match other_format(file) {
                Some(name) => {
                    Failure::unsupported(format!("{name} is not supported; convert the image to {SUPPORTED}"))
                }
                None => Failure::invalid(format!("the file is no {SUPPORTED} image, whatever its label says")),
            }),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Jpeg => "JPEG",
            Self::Png => "PNG",
            Self::WebP => "WebP",
            Self::Gif => "GIF",
        }
    }
}

fn other_format(file: &[u8]) -> Option<&'static str> {
    let start = &file[..file.len().min(512)];
    let mentions = |word: &[u8; 4]| start.windows(4).any(|window| window == word);
    match file {
        // An ISO media file lists its brands first.
        [_, _, _, _, b'f', b't', b'y', b'p', ..] if mentions(b"avif") || mentions(b"avis") => Some("AVIF"),
        [_, _, _, _, b'f', b't', b'y', b'p', ..] if [b"heic", b"heix", b"mif1"].into_iter().any(mentions) => {
            Some("HEIC")
        }
        [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => Some("TIFF"),
        [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => Some("BMP"),
        [0xff, 0x0a, ..] | [0, 0, 0, 12, b'J', b'X', b'L', ..] => Some("JPEG XL"),
        [b'%', b'P', b'D', b'F', ..] => Some("PDF"),
        _ => (mentions(b"<svg") && !mentions(b"html")).then_some("SVG"),
    }
}
