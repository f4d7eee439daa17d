//! Gemma 4: one tile with the image's own proportions, as large as a budget of tokens allows.

use super::recipe::Tiling;
use super::settings::Settings;
use crate::failure::Result;
use crate::picture::Size;

const TOKEN: &str = "<|image|>";
const BICUBIC: usize = 3;
/// The least and the most that the model was trained with.
const LEAST_BUDGET: usize = 70;
const MOST_BUDGET: usize = 1120;

pub fn tiling(settings: &Settings, image: Size) -> Result<Tiling> {
    let own_budget = settings.number("max_soft_tokens", 280, LEAST_BUDGET..=MOST_BUDGET)?;
    let budget = if settings.is_low { LEAST_BUDGET } else { own_budget };
    let unit = settings.unit();
    let factor = ((budget * unit * unit) as f64 / image.area() as f64).sqrt();
    let units = |length: usize| (factor * length as f64 / unit as f64) as usize;
    let (columns, rows) = match (units(image.width), units(image.height)) {
        (_, 0) => (budget.min(image.width / image.height), 1),
        (0, _) => (1, budget.min(image.height / image.width)),
        both => both,
    };
    Ok(Tiling {
        filter: settings.filter(BICUBIC)?,
        resizes: Vec::new(),
        grid: None,
        overview: Some(Size { width: columns * unit, height: rows * unit }),
        text: format!("<|image>{}<image|>", TOKEN.repeat(columns * rows)),
        token: TOKEN,
    })
}
