//! From a file to its pixels. Colour profiles and gamma are not applied, as in Pillow, which the models were trained with.

use crate::failure::{Failure, Result};
use crate::picture::{Orientation, Picture, Size};
use crate::sniff::Format;
use std::io::Cursor;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

/// Phones save up to 64 megapixels unless they are asked for more.
const MAX_PIXELS: u64 = 1 << 26;
const MAX_SIDE: usize = 65_535;
/// For what a PNG or a WebP file holds beside its pixels.
const MAX_METADATA_BYTES: usize = 64 << 20;

/// A decoder's own words.
type Decoded<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A file whose header has been read.
struct Opened<'a> {
    size: Size,
    orientation: Orientation,
    /// Gives the bytes that [`Picture::new`] takes.
    decode: Box<dyn FnOnce() -> Decoded<Vec<u8>> + 'a>,
}

pub fn upright_size(file: &[u8]) -> Result<Size> {
    open(Format::of(file)?, file).map(|opened| opened.orientation.upright_size(opened.size))
}

pub fn upright(file: &[u8]) -> Result<Picture> {
    let format = Format::of(file)?;
    let Opened { size, orientation, decode } = open(format, file)?;
    let bytes = decode().map_err(|cause| damaged(format, &cause))?;
    if !(1..=4).any(|channels| bytes.len() == channels * size.area()) {
        return Err(damaged(format, &"its pixels do not fill its size"));
    }
    Ok(Picture::new(size, bytes).upright(orientation))
}

fn open(format: Format, file: &[u8]) -> Result<Opened<'_>> {
    let opened = match format {
        Format::Jpeg => open_jpeg(file),
        Format::Png => open_png(file),
        Format::WebP => open_webp(file),
        Format::Gif => open_gif(file),
    };
    let opened = opened.map_err(|cause| damaged(format, &cause))?;
    let Size { width, height } = opened.size;
    if width.min(height) == 0 {
        return Err(damaged(format, &"it has no pixels"));
    }
    if width as u64 * height as u64 > MAX_PIXELS || width.max(height) > MAX_SIDE {
        return Err(Failure::invalid(format!(
            "the image has {width} by {height} pixels, and the limit is {MAX_PIXELS} in all and {MAX_SIDE} on a side"
        )));
    }
    Ok(opened)
}

fn damaged(format: Format, cause: &dyn std::fmt::Display) -> Failure {
    Failure::invalid(format!("the {} file is cut short or damaged: {}", format.name(), cause.to_string().trim()))
}

fn open_jpeg(file: &[u8]) -> Decoded<Opened<'_>> {
    // Strict mode would refuse the stray bytes that some cameras write between segments.
    let options = DecoderOptions::default().set_use_unsafe(false).set_strict_mode(false);
    let options = options.set_max_width(MAX_SIDE).set_max_height(MAX_SIDE);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    // Otherwise the rest of a file that is cut short would be grey, in silence.
    decoder.set_incremental_mode(true);
    decoder.decode_headers()?;
    let (width, height) = decoder.dimensions().ok_or("it has no frame")?;
    Ok(Opened {
        size: Size { width, height },
        orientation: Orientation::from_exif(decoder.exif().map(Vec::as_slice)),
        decode: Box::new(move || Ok(decoder.decode()?)),
    })
}

fn open_png(file: &[u8]) -> Decoded<Opened<'_>> {
    let mut decoder = png::Decoder::new_with_limits(Cursor::new(file), png::Limits { bytes: MAX_METADATA_BYTES });
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let header = decoder.read_header_info()?;
    let size = Size { width: header.width as usize, height: header.height as usize };
    // Reading on would fail for a huge image, and with other words on a 32-bit target.
    if size.width as u64 * size.height as u64 > MAX_PIXELS {
        return Ok(Opened { size, orientation: Orientation::from_exif(None), decode: Box::new(|| Ok(Vec::new())) });
    }
    let mut reader = decoder.read_info()?;
    let orientation = Orientation::from_exif(reader.info().exif_metadata.as_deref());
    let decode = move || {
        let mut bytes = vec![0; reader.output_buffer_size().ok_or("it is too large")?];
        reader.next_frame(&mut bytes)?;
        Ok(bytes)
    };
    Ok(Opened { size, orientation, decode: Box::new(decode) })
}

fn open_webp(file: &[u8]) -> Decoded<Opened<'_>> {
    // The lossy decoder would take zeros for what is missing.
    let stated_length = file[4..].first_chunk().map_or(0, |&length| u32::from_le_bytes(length));
    if (file.len() as u64) < 8 + u64::from(stated_length) {
        return Err("it is shorter than its header says".into());
    }
    let mut decoder = image_webp::WebPDecoder::new(Cursor::new(file))?;
    decoder.set_memory_limit(MAX_METADATA_BYTES);
    let (width, height) = decoder.dimensions();
    let orientation = Orientation::from_exif(decoder.exif_metadata().ok().flatten().as_deref());
    let decode = move || {
        let mut bytes = vec![0; decoder.output_buffer_size().ok_or("it is too large")?];
        decoder.read_image(&mut bytes)?;
        Ok(bytes)
    };
    let size = Size { width: width as usize, height: height as usize };
    Ok(Opened { size, orientation, decode: Box::new(decode) })
}

/// The first frame may cover only a part of the screen, whose rest is transparent.
fn open_gif(file: &[u8]) -> Decoded<Opened<'_>> {
    let mut options = gif::DecodeOptions::new();
    options.set_color_output(gif::ColorOutput::RGBA);
    options.set_memory_limit(gif::MemoryLimit::Unlimited);
    options.check_frame_consistency(true);
    let mut decoder = options.read_info(file)?;
    let size = Size { width: decoder.width().into(), height: decoder.height().into() };
    let decode = move || {
        let frame = decoder.read_next_frame()?.ok_or("it has no frame")?;
        let mut screen = vec![0; 4 * size.area()];
        let rows = frame.buffer.chunks_exact(4 * usize::from(frame.width.max(1)));
        for (row, y) in rows.zip(usize::from(frame.top)..) {
            screen[4 * (y * size.width + usize::from(frame.left))..][..row.len()].copy_from_slice(row);
        }
        Ok(screen)
    };
    Ok(Opened { size, orientation: Orientation::from_exif(None), decode: Box::new(decode) })
}
