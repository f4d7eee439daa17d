//! Pixels in memory.

const WHITE: u32 = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl Size {
    pub fn square(side: usize) -> Self {
        Self { width: side, height: side }
    }

    pub fn transposed(self) -> Self {
        Self { width: self.height, height: self.width }
    }

    pub fn area(self) -> usize {
        self.width * self.height
    }
}

/// EXIF's number for how stored pixels have to be turned, from 1 to 8.
#[derive(Clone, Copy)]
pub struct Orientation(u32);

impl Orientation {
    /// Browsers show an image whose EXIF is damaged as it is stored.
    pub fn from_exif(exif: Option<&[u8]>) -> Self {
        let read = || {
            let tiff = exif.map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(exif))?;
            let fields = exif::Reader::new().continue_on_error(true).read_raw(tiff.to_vec());
            let fields = fields.or_else(|error| error.distill_partial_result(drop)).ok()?;
            fields.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0)
        };
        Self(read().filter(|number| (1..=8).contains(number)).unwrap_or(1))
    }

    pub fn upright_size(self, stored: Size) -> Size {
        if self.transposes() { stored.transposed() } else { stored }
    }

    fn transposes(self) -> bool {
        self.0 >= 5
    }
}

pub struct Picture {
    pub size: Size,
    /// Three bytes a pixel, row by row.
    pub rgb: Vec<u8>,
}

impl Picture {
    /// `bytes` has grey, grey and alpha, RGB or RGBA pixels. What is transparent lies on white.
    pub fn new(size: Size, mut bytes: Vec<u8>) -> Self {
        let rgb = match bytes.len() / size.area() {
            1 => bytes.iter().flat_map(|&grey| [grey; 3]).collect(),
            2 => bytes.as_chunks().0.iter().flat_map(|&[grey, alpha]| [on_white(grey, alpha); 3]).collect(),
            3 => bytes,
            _ => {
                for pixel in 0..size.area() {
                    let alpha = bytes[4 * pixel + 3];
                    for channel in 0..3 {
                        bytes[3 * pixel + channel] = on_white(bytes[4 * pixel + channel], alpha);
                    }
                }
                bytes.truncate(3 * size.area());
                bytes
            }
        };
        Self { size, rgb }
    }

    pub fn upright(self, orientation: Orientation) -> Self {
        if orientation.0 == 1 {
            return self;
        }
        let size = orientation.upright_size(self.size);
        let mirrors_columns = matches!(orientation.0, 2 | 3 | 7 | 8);
        let mirrors_rows = matches!(orientation.0, 3 | 4 | 6 | 7);
        let stored = self.rgb.as_chunks::<3>().0;
        let mut pixels = Vec::with_capacity(size.area());
        for y in 0..size.height {
            pixels.extend((0..size.width).map(|x| {
                let (column, row) = if orientation.transposes() { (y, x) } else { (x, y) };
                let column = if mirrors_columns { self.size.width - 1 - column } else { column };
                let row = if mirrors_rows { self.size.height - 1 - row } else { row };
                stored[row * self.size.width + column]
            }));
        }
        Self { size, rgb: pixels.into_flattened() }
    }

    pub fn row(&self, y: usize) -> &[u8] {
        &self.rgb[3 * self.size.width * y..][..3 * self.size.width]
    }
}

fn on_white(level: u8, alpha: u8) -> u8 {
    let alpha = u32::from(alpha);
    ((u32::from(level) * alpha + WHITE * (255 - alpha) + 127) / 255) as u8
}
