//! LFM2-VL: a small image keeps about its size. A large one is stretched to a grid of tiles, and has a thumbnail too.

use super::recipe::{Grid, Tiling};
use super::settings::Settings;
use crate::failure::Result;
use crate::picture::Size;

const TOKEN: &str = "<image>";
const BILINEAR: usize = 2;
/// The tokenizer has a token for each place in a grid of this side.
const MAX_TILES: usize = 10;
const MAX_TOKENS: usize = 4096;

pub fn tiling(settings: &Settings, image: Size) -> Result<Tiling> {
    let most_tokens = settings.number("max_image_tokens", 256, 1..=MAX_TOKENS)?;
    let least_tokens = settings.number("min_image_tokens", 64.min(most_tokens), 1..=most_tokens)?;
    let most_tiles = settings.number("max_tiles", MAX_TILES, 1..=MAX_TILES)?;
    let least_tiles = settings.number("min_tiles", 2.min(most_tiles), 1..=most_tiles)?;
    let side = settings.side("tile_size", 512)?;
    let unit = settings.unit();

    let rounded = |length| nearest_units(length, unit) * unit;
    let area = rounded(image.width).max(settings.patch) * rounded(image.height).max(settings.patch);
    let is_large = area as f64 > (most_tokens * unit * unit) as f64 * settings.float("max_pixels_tolerance", 2.0);
    let splits = is_large && most_tiles > 1 && settings.flag("do_image_splitting") && !settings.is_low;
    let grid = splits.then(|| closest_grid(image, least_tiles, most_tiles, side));
    let has_overview = !splits || settings.flag("use_thumbnail");
    let overview = has_overview.then(|| within_tokens(image, unit, least_tokens, most_tokens));

    let marker = |text: &str| if settings.flag("use_image_special_tokens") { text.to_owned() } else { String::new() };
    let mut text = marker("<|image_start|>");
    for (row, column) in grid.into_iter().flat_map(Grid::places) {
        text += &marker(&format!("<|img_row_{}_col_{}|>", row + 1, column + 1));
        text += &TOKEN.repeat(settings.tokens(Size::square(side)));
    }
    if let Some(size) = overview {
        text += &marker(if splits { "<|img_thumbnail|>" } else { "" });
        text += &TOKEN.repeat(settings.tokens(size));
    }
    text += &marker("<|image_end|>");
    Ok(Tiling { filter: settings.filter(BILINEAR)?, resizes: Vec::new(), grid, overview, text, token: TOKEN })
}

/// Python rounds a tie to the even number.
fn nearest_units(length: usize, unit: usize) -> usize {
    (length as f64 / unit as f64).round_ties_even() as usize
}

/// The image's size in whole units, scaled if it would have fewer or more tokens than these.
fn within_tokens(image: Size, unit: usize, least: usize, most: usize) -> Size {
    let tokens = nearest_units(image.width, unit).max(1) * nearest_units(image.height, unit).max(1);
    let units = |length: usize| {
        if tokens > most {
            let shrinking = (image.area() as f64 / (most * unit * unit) as f64).sqrt();
            (length as f64 / shrinking / unit as f64) as usize
        } else if tokens < least {
            let growth = ((least * unit * unit) as f64 / image.area() as f64).sqrt();
            (length as f64 * growth / unit as f64).ceil() as usize
        } else {
            nearest_units(length, unit)
        }
    };
    Size { width: units(image.width).max(1) * unit, height: units(image.height).max(1) * unit }
}

/// The grid whose proportions are nearest to the image's. Of equals it is the largest that the image half fills.
fn closest_grid(image: Size, least_tiles: usize, most_tiles: usize, side: usize) -> Grid {
    let aspect = image.width as f64 / image.height as f64;
    let mut best = Grid { columns: 1, rows: 1, side };
    let mut least_difference = f64::INFINITY;
    for tiles in least_tiles..=most_tiles {
        for columns in (1..=tiles).filter(|&columns| tiles.is_multiple_of(columns)) {
            let grid = Grid { columns, rows: tiles / columns, side };
            let difference = (aspect - columns as f64 / grid.rows as f64).abs();
            let is_half_filled = 2 * image.area() > grid.size().area();
            if difference < least_difference || difference == least_difference && is_half_filled {
                best = grid;
                least_difference = difference;
            }
        }
    }
    best
}
