//! The host's part of a tower: it gathers the rows that each program reads. Every step is one binary32 operation, in a
//! fixed order, so every route has the same bits.

use super::TowerSettings;
use crate::exact::{BLOCK, settle};

/// A tile's size, in patches.
#[derive(Clone, Copy)]
pub struct Grid {
    pub columns: usize,
    pub rows: usize,
}

impl Grid {
    pub fn patches(self) -> usize {
        self.columns * self.rows
    }
}

/// For each channel, a byte times the scale, plus the offset, is what the tower reads.
#[derive(Clone, Copy)]
pub struct Levels {
    pub scale: [f32; 3],
    pub offset: [f32; 3],
}

pub struct Tile<'a> {
    pub settings: &'a TowerSettings,
    pub grid: Grid,
}

impl Tile<'_> {
    /// Fills `row` with a patch of the tile's `rgb` bytes. Returns the fault flag, as the others do.
    pub fn pixels(&self, patch: usize, rgb: &[u8], levels: Levels, row: &mut [f32]) -> bool {
        let side = self.settings.patch;
        let top = patch / self.grid.columns * side;
        let mut fault = false;
        for (y, line) in (top..top + side).zip(row.chunks_exact_mut(3 * side)) {
            let bytes = &rgb[3 * side * (y * self.grid.columns + patch % self.grid.columns)..];
            for (index, (value, &byte)) in line.iter_mut().zip(bytes).enumerate() {
                *value = settle(f32::from(byte) * levels.scale[index % 3] + levels.offset[index % 3], &mut fault);
            }
        }
        fault
    }

    /// Whether the `tables` of positions, whose rows are padded to whole blocks, reach as far as the tile.
    pub fn has_positions(&self, tables: &[Vec<f32>]) -> bool {
        tables.len() == 1 || self.grid.columns.max(self.grid.rows) * self.padded_width() <= tables[0].len()
    }

    /// Adds the embedding of a patch's position to `row`, which has zeros.
    pub fn position(&self, patch: usize, tables: &[Vec<f32>], row: &mut [f32]) -> bool {
        let width = self.padded_width();
        let x = patch % self.grid.columns;
        let y = patch / self.grid.columns;
        let row = &mut row[..width];
        if let [across, down] = tables {
            return add(row, &across[x * width..], 1.0) | add(row, &down[y * width..], 1.0);
        }
        let side = (tables[0].len() / width).isqrt();
        let mut fault = false;
        for (source_y, weight_y) in interpolation(y, self.grid.rows, side) {
            for (source_x, weight_x) in interpolation(x, self.grid.columns, side) {
                fault |= add(row, &tables[0][(source_y * side + source_x) * width..], weight_y * weight_x);
            }
        }
        fault
    }

    pub fn tokens(&self) -> usize {
        self.grid.patches() / (self.settings.merge * self.settings.merge)
    }

    /// Adds a token's square of encoded `patches` to `row`, which has zeros.
    pub fn merged(&self, token: usize, patches: &[&[f32]], row: &mut [f32]) -> bool {
        let &TowerSettings { tower, merge, width, .. } = self.settings;
        let squares_across = self.grid.columns / merge;
        let corner = token / squares_across * merge * self.grid.columns + token % squares_across * merge;
        // Gemma 4 multiplies the average by the root of the width.
        let (stride, weight) =
            if tower.is_axial() { (0, (width as f32).sqrt() / (merge * merge) as f32) } else { (width, 1.0) };
        let mut fault = false;
        for index in 0..merge * merge {
            let patch = patches[corner + index / merge * self.grid.columns + index % merge];
            fault |= add(&mut row[index * stride..][..width], patch, weight);
        }
        fault
    }

    fn padded_width(&self) -> usize {
        self.settings.width.next_multiple_of(BLOCK)
    }
}

fn add(sums: &mut [f32], values: &[f32], weight: f32) -> bool {
    let mut fault = false;
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum = settle(*sum + value * weight, &mut fault);
    }
    fault
}

/// The places among `side` that the place `index` of `length` is made of, with their weights: bilinear, with antialiasing.
/// Where the two lengths are equal, that is one place with a weight of 1.
fn interpolation(index: usize, length: usize, side: usize) -> impl Iterator<Item = (usize, f32)> {
    let scale = side as f32 / length as f32;
    let centre = (index as f32 + 0.5) * scale - 0.5;
    let weight = move |source: usize| (1.0 - (source as f32 - centre).abs() / scale.max(1.0)).max(0.0);
    let total: f32 = (0..side).map(weight).sum();
    (0..side).map(move |source| (source, weight(source) / total)).filter(|&(_, weight)| weight > 0.0)
}
