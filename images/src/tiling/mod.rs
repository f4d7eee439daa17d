//! How each model's processor in Transformers resizes and cuts an image, and what it writes into the prompt.

mod gemma4;
mod lfm2;
mod recipe;
mod settings;
mod smolvlm;

use crate::failure::{Failure, Result};
use crate::picture::Size;
pub use recipe::Tiling;
use settings::Kind;
pub use settings::Settings;

/// What one image may take of a prompt, and of a tower's attention.
const MAX_TOKENS: usize = 4096;
const MAX_TILE_PATCHES: usize = 16_384;

impl Tiling {
    pub fn new(settings: &Settings, image: Size) -> Result<Self> {
        let tiling = match settings.kind {
            Kind::SmolVlm => smolvlm::tiling(settings, image)?,
            Kind::Gemma4 => gemma4::tiling(settings, image)?,
            Kind::Lfm2 => lfm2::tiling(settings, image)?,
        };
        let tokens: usize = tiling.tiles().map(|tile| settings.tokens(tile)).sum();
        let is_too_large = |tile: Size| settings.tokens(tile) * settings.merge * settings.merge > MAX_TILE_PATCHES;
        if tokens > MAX_TOKENS || tiling.tiles().any(is_too_large) {
            return Err(Failure::unsupported(format!(
                "this model would make {tokens} tokens of the image; the limits are {MAX_TOKENS}, and {MAX_TILE_PATCHES} \
                 patches in a tile; try detail \"low\""
            )));
        }
        Ok(tiling)
    }
}
