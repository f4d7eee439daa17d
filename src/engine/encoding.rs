//! One image's way through the tower, which the requests that wait for it can watch.

use super::image::Image;
use crate::error::{Error, Result};
use crate::load::LoadedTower;
use crate::models::tower::{Tile, TowerSettings};
use crate::request::TowerProgress;
use crate::schedule::{Pace, TileRun};
use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;

pub struct Watch {
    pub image: Arc<Image>,
    /// How many of the image's rows the work so far amounts to.
    pub rows_done: Cell<usize>,
    /// Of the work on it, which the requests count as their prompts'.
    pub milliseconds: Cell<f64>,
    pub tower: Cell<Option<TowerProgress>>,
    pub failure: OnceCell<Error>,
}

pub struct Encoding {
    pub watch: Rc<Watch>,
    /// Those of the tiles that are done.
    rows: Vec<f32>,
    tiles_done: usize,
    /// It lives in the tower's caches, so it is void once another tile has run, or the tower is lost.
    pub run: Option<TileRun>,
}

impl Encoding {
    pub fn new(image: Arc<Image>) -> Self {
        let (rows_done, milliseconds, tower, failure) = Default::default();
        let watch = Rc::new(Watch { image, rows_done, milliseconds, tower, failure });
        Self { watch, rows: Vec::new(), tiles_done: 0, run: None }
    }

    pub fn is_wanted(&self) -> bool {
        Rc::strong_count(&self.watch) > 1 && self.watch.failure.get().is_none() && !self.watch.image.is_encoded()
    }

    pub fn fail(&self, error: Error) {
        self.watch.failure.get_or_init(|| error);
    }

    pub async fn run_chunk(
        &mut self,
        tower: &mut LoadedTower,
        settings: &TowerSettings,
        pace: &mut Pace,
        clock: fn() -> f64,
    ) -> Result<()> {
        let start = clock();
        let image = &self.watch.image;
        let plan = tower.backend.plan().clone();
        let tile = Tile { settings, grid: image.layout.tiles[self.tiles_done] };
        let patches_before: usize = image.layout.tiles[..self.tiles_done].iter().map(|grid| grid.patches()).sum();
        let run = match &mut self.run {
            Some(run) => run,
            unbegun => {
                let rgb = &image.pixels()[patches_before * settings.patch_width()..];
                unbegun.insert(TileRun::new(&plan, &tile, rgb, image.layout.levels, &tower.positions)?)
            }
        };
        let rows = run.run_chunk(&mut *tower.backend, &tile, pace, clock).await?;
        let rows_done = (patches_before + run.progress(&plan, &tile)) / (settings.merge * settings.merge);
        self.watch.rows_done.update(|before| before.max(rows_done));
        self.watch.milliseconds.update(|before| before + clock() - start);
        if let Some(rows) = rows {
            self.rows.extend(rows);
            self.tiles_done += 1;
            self.run = None;
            if self.tiles_done == image.layout.tiles.len() {
                image.set_rows(std::mem::take(&mut self.rows));
            }
        }
        Ok(())
    }
}
