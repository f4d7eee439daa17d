//! Loads a vision tower: its settings when a request first has an image, and its weights when one is first encoded.

use super::blueprint::Blueprint;
use super::checkpoint::{TowerFiles, open_gguf, read_folder_tower};
use super::files::Files;
use super::reader::Reader;
use super::{Loader, TowerPlace, weights};
use crate::api::{Phase, Progress};
use crate::backend::Backend;
use crate::error::{Error, ErrorCode, Result, bail};
use crate::format::Tensor;
use crate::models::Settings;
use crate::models::tower::{TowerCheckpoint, TowerSettings};
use crate::plan::{Builder, Plan, WeightId};
use crate::platform::Platform;
use crate::quant::Format;
use crate::store::{Fetcher, Listing, Source};
use std::rc::Rc;

pub struct TowerLoader {
    loader: Loader,
    /// Of the model's first load, so that the tower is of the same revision.
    listing: Option<Listing>,
    /// `None` where the loader's source is the mmproj file.
    files: Option<TowerFiles>,
    text: Settings,
}

/// All that is known of a tower before its weights are read.
pub struct TowerBlueprint {
    pub settings: TowerSettings,
    pub plan: Rc<Plan>,
    /// In their files' order. Those without a weight are the tables of positions.
    tensors: Vec<(Tensor, Option<WeightId>)>,
    pub(super) files: Files,
}

pub struct LoadedTower {
    pub backend: Box<dyn Backend>,
    /// Each table's rows, padded to whole blocks.
    pub positions: Vec<Vec<f32>>,
}

impl TowerLoader {
    /// `None` for a model that takes no images.
    pub(super) fn new(model: &Loader, blueprint: &Blueprint, listing: Option<Listing>) -> Option<Self> {
        if !blueprint.inputs.contains(&"image") {
            return None;
        }
        let text = blueprint.settings.clone();
        Some(match model.projector.as_deref().cloned() {
            Some(mut loader) => {
                loader.options.cache = model.options.cache;
                Self { loader, listing: None, files: None, text }
            }
            None => Self {
                loader: Loader { is_for_tower: true, ..model.clone() },
                listing,
                files: blueprint.tower.clone(),
                text,
            },
        })
    }

    pub fn platform(&self) -> Platform {
        self.loader.platform
    }

    pub(super) async fn fetching<T>(&self, work: impl AsyncFnMut(&Fetcher) -> Result<T>) -> Result<T> {
        self.loader.fetching(self.listing.as_ref(), work).await.map_err(about_tower)
    }

    /// Reads all but the weights.
    pub async fn describe(&self) -> Result<TowerBlueprint> {
        let attempt = async |fetcher: &Fetcher| {
            fetcher.wants_headers_only.set(true);
            Ok(self.read(fetcher).await?.0)
        };
        self.fetching(attempt).await
    }

    /// Also returns the tower's files, which are open.
    pub(super) async fn read(&self, fetcher: &Fetcher) -> Result<(TowerBlueprint, Vec<Reader>)> {
        let (checkpoint, mut readers, quantize) = match (&self.files, &self.loader.source) {
            (Some(TowerFiles::Folder(prefix, suffix)), _) => {
                let (checkpoint, readers) = read_folder_tower(fetcher, prefix, suffix, &self.text).await?;
                // A tower loses too much at 4 bits.
                (checkpoint, readers, self.loader.options.quantize.format().map(|_| Format::Q8_0))
            }
            (Some(TowerFiles::Gguf(location)), _) | (None, Source::Gguf(location) | Source::FolderOrGguf(location)) => {
                let (header, reader) = open_gguf(fetcher, location).await?;
                let checkpoint =
                    TowerCheckpoint::from_gguf(&header, &self.text).map_err(|error| reader.blame(error))?;
                (checkpoint, vec![reader], None)
            }
            (None, _) => bail!(InvalidOption, "mmproj must be one GGUF file"),
        };
        let TowerCheckpoint { settings, tensors, positions } = checkpoint;
        let builder = Builder::new(&tensors, settings.norm_epsilon, quantize, false);
        let plan = builder.and_then(|builder| settings.tower.record(builder, &settings));
        let plan = Rc::new(plan.map_err(|error| readers[0].blame(error))?.arrange_encoder().share_values());
        let files = Files::new(&mut readers, &[&tensors[..], &positions].concat())?;

        let mut tensors: Vec<_> =
            weights::needed(tensors, &plan)?.into_iter().map(|(tensor, id)| (tensor, Some(id))).collect();
        for table in positions {
            let place = tensors.partition_point(|(other, _)| (other.file, other.offset) < (table.file, table.offset));
            tensors.insert(place, (table, None));
        }
        Ok((TowerBlueprint { settings, plan, tensors, files }, readers))
    }

    pub async fn load(
        &self,
        blueprint: &TowerBlueprint,
        place: &TowerPlace,
        on_progress: &dyn Fn(Progress),
    ) -> Result<LoadedTower> {
        let total = blueprint.tensors.iter().fold(0u64, |total, (tensor, _)| total.saturating_add(tensor.bytes()));
        let attempt = async |fetcher: &Fetcher| {
            let mut progress = Progress { phase: Phase::Weights, loaded: 0, total };
            on_progress(progress);
            let mut on_bytes = |bytes: &[u8]| {
                progress.loaded += bytes.len() as u64;
                on_progress(progress);
            };
            let backend = place.allocate(&blueprint.plan, &blueprint.settings).await?;
            let mut tower = LoadedTower { backend, positions: Vec::new() };
            let mut readers = blueprint.files.reopen(fetcher).await?;
            fetcher.reserve(blueprint.files.missing_bytes(&mut readers), false).await;
            for (file, reader) in readers.iter_mut().enumerate() {
                let uploaded = self.upload_file(blueprint, file, reader, &mut tower, &mut on_bytes).await;
                uploaded.map_err(|error| reader.blame(error))?;
            }
            tower.backend.confirm_uploads().await?;
            fetcher.commit().await;
            Ok(tower)
        };
        self.fetching(attempt).await
    }

    async fn upload_file(
        &self,
        blueprint: &TowerBlueprint,
        file: usize,
        reader: &mut Reader,
        tower: &mut LoadedTower,
        on_bytes: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        for (tensor, weight) in blueprint.tensors.iter().filter(|(tensor, _)| tensor.file == file) {
            match weight {
                Some(id) => weights::upload_tensor(reader, tensor, *id, &mut *tower.backend, on_bytes).await?,
                None => tower.positions.push(weights::read_table(reader, tensor, on_bytes).await?),
            }
            // Other requests take a step here.
            if tensor.rows > 1 {
                (self.loader.platform.pause)().await;
            }
        }
        reader.finish().await
    }
}

fn about_tower(error: Error) -> Error {
    if error.code == ErrorCode::GpuFailed { error } else { error.about("the vision tower") }
}
