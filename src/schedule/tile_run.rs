//! Takes one tile of an image through a tower's two programs, a chunk at a time.

use super::long_text::LongText;
use super::pace::Pace;
use crate::backend::{Backend, Input, Pages, Segment, Wants, numerical_error};
use crate::error::{Result, bail};
use crate::exact::ATTENTION_TILE;
use crate::models::tower::{Levels, Tile};
use crate::plan::{PageId, PageKind, Plan, ProgramId};

pub struct TileRun {
    text: LongText,
    is_projecting: bool,
}

impl TileRun {
    /// `positions` are the tower's tables of them.
    pub fn new(plan: &Plan, tile: &Tile<'_>, rgb: &[u8], levels: Levels, positions: &[Vec<f32>]) -> Result<Self> {
        if !tile.has_positions(positions) {
            bail!(UnsupportedParameter, "the image is longer than the tower has positions for; crop it");
        }
        let mut text = LongText::new(plan, ProgramId::MAIN, tile.grid.patches())?;
        let pixels_width = plan.values[plan.main().inputs[0]].width();
        let mut fault = false;
        for (patch, row) in text.inputs().enumerate() {
            let (pixels, position) = row.split_at_mut(pixels_width);
            fault |= tile.pixels(patch, rgb, levels, pixels) | tile.position(patch, positions, position);
        }
        if fault { Err(numerical_error()) } else { Ok(Self { text, is_projecting: false }) }
    }

    /// How many of the tile's patches the work so far amounts to.
    pub fn progress(&self, plan: &Plan, tile: &Tile<'_>) -> usize {
        if self.is_projecting { tile.grid.patches() } else { self.text.progress(plan) }
    }

    /// After the last chunk, returns the tile's rows for the text model. No other tile may run in between.
    pub async fn run_chunk(
        &mut self,
        backend: &mut dyn Backend,
        tile: &Tile<'_>,
        pace: &mut Pace,
        clock: fn() -> f64,
    ) -> Result<Option<Vec<f32>>> {
        let plan = backend.plan().clone();
        let length = if self.is_projecting { tile.tokens() } else { tile.grid.patches() };
        let page_count = length.div_ceil(ATTENTION_TILE);
        backend.grow(PageKind::Full, page_count).await?;
        let pages: Vec<_> = (0..page_count).map(|page| Pages { full: PageId(page), ..Pages::default() }).collect();
        let tokens = vec![0; length];
        let whole = Segment::new(&pages, 0, Input::Tokens(&tokens), Wants::Rows);
        let whole = Segment { sees_until: Some(length), grid_width: tile.grid.columns, ..whole };
        self.text.run_chunk(backend, whole, pace, clock).await?;
        if self.text.progress(&plan) < length {
            return Ok(None);
        }
        let results = self.text.results(&plan);
        if self.is_projecting {
            return Ok(Some(results.concat()));
        }
        let mut merged = LongText::new(&plan, ProgramId::PROJECTOR, tile.tokens())?;
        if merged.inputs().enumerate().any(|(token, row)| tile.merged(token, &results, row)) {
            return Err(numerical_error());
        }
        *self = Self { text: merged, is_projecting: true };
        Ok(None)
    }
}
