//! The steps from an image to its tiles, which every model's tiling is made of.

use crate::picture::{Picture, Size};
use crate::resize::{Filter, resize};

pub struct Tiling {
    pub filter: Filter,
    /// The image is first resized to each of these in turn. Each rounds, so none can be left out.
    pub resizes: Vec<Size>,
    pub grid: Option<Grid>,
    /// The size of a last tile that shows all of the image.
    pub overview: Option<Size>,
    /// What stands for the image in a prompt, and the placeholder in it.
    pub text: String,
    pub token: &'static str,
}

/// Square tiles that fill the image.
#[derive(Clone, Copy)]
pub struct Grid {
    pub columns: usize,
    pub rows: usize,
    pub side: usize,
}

impl Grid {
    pub fn size(self) -> Size {
        Size { width: self.columns * self.side, height: self.rows * self.side }
    }

    /// Each tile's row and column.
    pub fn places(self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.rows).flat_map(move |row| (0..self.columns).map(move |column| (row, column)))
    }
}

impl Tiling {
    pub fn tiles(&self) -> impl Iterator<Item = Size> {
        let squares = self.grid.into_iter().flat_map(|grid| grid.places().map(move |_| Size::square(grid.side)));
        squares.chain(self.overview)
    }

    pub fn cut(&self, mut picture: Picture) -> Vec<u8> {
        for &size in &self.resizes {
            picture = resize(&picture, size, self.filter);
        }
        let mut tiles = Vec::with_capacity(self.tiles().map(|tile| 3 * tile.area()).sum());
        if let Some(grid) = self.grid {
            let whole = resize(&picture, grid.size(), self.filter);
            for (row, column) in grid.places() {
                for y in row * grid.side..(row + 1) * grid.side {
                    tiles.extend_from_slice(&whole.row(y)[3 * column * grid.side..][..3 * grid.side]);
                }
            }
        }
        if let Some(size) = self.overview {
            tiles.extend(resize(&picture, size, self.filter).rgb);
        }
        tiles
    }
}
