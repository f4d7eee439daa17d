//! SmolVLM and Idefics3: the image is scaled to a fixed longer side, however small it is, and stretched to whole tiles.

use super::recipe::{Grid, Tiling};
use super::settings::Settings;
use crate::failure::Result;
use crate::picture::Size;

const TOKEN: &str = "<image>";
const FRAME: &str = "<fake_token_around_image>";
const LANCZOS: usize = 1;
/// The tokenizer has a token for each place in a grid of this side.
const MAX_GRID: usize = 6;

pub fn tiling(settings: &Settings, image: Size) -> Result<Tiling> {
    let side = settings.side("max_image_size/longest_edge", 364)?;
    let longest = settings.number("size/longest_edge", 4 * side, 1..=4096.min(MAX_GRID * side))?;
    let scaled = with_longer_side(image, |_| longest, |shorter| shorter.next_multiple_of(2).max(1));
    let whole_tiles = |length: usize| length.max(1).next_multiple_of(side);
    let stretched = with_longer_side(scaled, whole_tiles, whole_tiles);

    let placeholders = TOKEN.repeat(settings.tokens(Size::square(side)));
    let mut tiling = Tiling {
        filter: settings.filter(LANCZOS)?,
        resizes: vec![scaled],
        grid: None,
        overview: Some(Size::square(side)),
        text: String::new(),
        token: TOKEN,
    };
    let splits = settings.flag("do_image_splitting") && !settings.is_low;
    if splits && stretched != Size::square(side) {
        let grid = Grid { columns: stretched.width / side, rows: stretched.height / side, side };
        for (row, column) in grid.places() {
            let line_end = if column + 1 == grid.columns { "\n" } else { "" };
            tiling.text += &format!("{FRAME}<row_{}_col_{}>{placeholders}{line_end}", row + 1, column + 1);
        }
        tiling.text.push('\n');
        tiling.resizes.push(stretched);
        tiling.grid = Some(grid);
    }
    tiling.text += &format!("{FRAME}<global-img>{placeholders}{FRAME}");
    Ok(tiling)
}

/// `longer` gives the new longer side. The shorter one follows it, and is then rounded by `round`.
fn with_longer_side(size: Size, longer: impl Fn(usize) -> usize, round: impl Fn(usize) -> usize) -> Size {
    let aspect = size.width as f64 / size.height as f64;
    if size.width >= size.height {
        let width = longer(size.width);
        Size { width, height: round((width as f64 / aspect) as usize) }
    } else {
        let height = longer(size.height);
        Size { width: round((height as f64 * aspect) as usize), height }
    }
}
