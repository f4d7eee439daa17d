//! Resizing with Pillow's results: across and then down, each in fixed point and rounded to bytes.

use crate::picture::{Picture, Size};
use std::f64::consts::PI;

/// A sum of bytes times weights fits 32 bits, though the weights overshoot.
const FRACTION_BITS: u32 = 22;
const HALF: i32 = 1 << (FRACTION_BITS - 1);

#[derive(Clone, Copy)]
pub enum Filter {
    Lanczos,
    Bilinear,
    Bicubic,
}

impl Filter {
    /// How far the filter reaches on each side, in pixels of the smaller image.
    fn support(self) -> f64 {
        match self {
            Self::Bilinear => 1.0,
            Self::Bicubic => 2.0,
            Self::Lanczos => 3.0,
        }
    }

    fn weight(self, distance: f64) -> f64 {
        let x = distance.abs();
        match self {
            _ if x >= self.support() => 0.0,
            Self::Bilinear => 1.0 - x,
            Self::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            Self::Bicubic => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
            Self::Lanczos => sinc(x) * sinc(x / 3.0),
        }
    }
}

fn sinc(x: f64) -> f64 {
    if x == 0.0 { 1.0 } else { libm::sin(x * PI) / (x * PI) }
}

/// The source pixels that one new pixel is a weighted sum of.
struct Taps {
    first: usize,
    weights: Vec<i32>,
}

fn taps(filter: Filter, from: usize, to: usize) -> impl Iterator<Item = Taps> {
    let scale = from as f64 / to as f64;
    let stretch = scale.max(1.0);
    let support = filter.support() * stretch;
    (0..to).map(move |index| {
        let centre = (index as f64 + 0.5) * scale;
        let first = (centre - support + 0.5) as usize;
        let end = from.min((centre + support + 0.5) as usize);
        let weight = |source: usize| filter.weight((source as f64 - centre + 0.5) * (1.0 / stretch));
        let weights: Vec<f64> = (first..end).map(weight).collect();
        let total: f64 = weights.iter().sum();
        let fixed = |weight: &f64| libm::round(weight / total * f64::from(1 << FRACTION_BITS)) as i32;
        Taps { first, weights: weights.iter().map(fixed).collect() }
    })
}

fn level(sum: i32) -> u8 {
    (sum >> FRACTION_BITS).clamp(0, 255) as u8
}

/// A side that keeps its length has weights of 1 and 0, so it keeps its pixels.
pub fn resize(picture: &Picture, size: Size, filter: Filter) -> Picture {
    if picture.size.width == size.width {
        return down(picture, size.height, filter);
    }
    down(&across(picture, size.width, filter), size.height, filter)
}

/// Takes several rows at once, side by side, so that each tap is one multiplication of a whole vector.
fn across(picture: &Picture, width: usize, filter: Filter) -> Picture {
    const ROWS: usize = 16;
    let all_taps: Vec<Taps> = taps(filter, picture.size.width, width).collect();
    let size = Size { width, ..picture.size };
    let mut pixels = vec![[0; 3]; size.area()];
    let mut columns = vec![[[0u8; 3]; ROWS]; picture.size.width];
    for (band, first_row) in pixels.chunks_mut(ROWS * width).zip((0..).step_by(ROWS)) {
        for row in 0..band.len() / width {
            for (column, &pixel) in columns.iter_mut().zip(picture.row(first_row + row).as_chunks().0) {
                column[row] = pixel;
            }
        }
        for (x, taps) in all_taps.iter().enumerate() {
            let mut sums = [[HALF; 3]; ROWS];
            for (column, &weight) in columns[taps.first..].iter().zip(&taps.weights) {
                add_products(sums.as_flattened_mut(), column.as_flattened(), weight);
            }
            for (row, sums) in band.chunks_exact_mut(width).zip(sums) {
                row[x] = sums.map(level);
            }
        }
    }
    Picture { size, rgb: pixels.into_flattened() }
}

fn down(picture: &Picture, height: usize, filter: Filter) -> Picture {
    let size = Size { height, ..picture.size };
    if size == picture.size {
        return Picture { size, rgb: picture.rgb.clone() };
    }
    let mut rgb = Vec::with_capacity(3 * size.area());
    let mut sums = vec![0; 3 * size.width];
    for taps in taps(filter, picture.size.height, height) {
        sums.fill(HALF);
        for (y, &weight) in (taps.first..).zip(&taps.weights) {
            add_products(&mut sums, picture.row(y), weight);
        }
        rgb.extend(sums.iter().map(|&sum| level(sum)));
    }
    Picture { size, rgb }
}

#[inline(always)]
fn add_products(sums: &mut [i32], levels: &[u8], weight: i32) {
    for (sum, &level) in sums.iter_mut().zip(levels) {
        *sum = sum.wrapping_add(i32::from(level).wrapping_mul(weight));
    }
}
