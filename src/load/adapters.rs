//! Fits LoRA adapters into a plan, and puts their weights into a back end.

use super::adapter_file::{AdapterFile, about_adapter};
use super::digest::Digest;
use crate::backend::Backend;
use crate::error::{Error, Result, bail, error};
use crate::exact::{BLOCK, cache_half};
use crate::format::Tensor;
use crate::models::{self, Pair, Settings};
use crate::plan::{AdapterId, LowRank, Plan, Update};
use crate::quant::Format;
use std::rc::Rc;

/// Weights are multiplied by this on their way to f16, which keeps small ones from being flushed.
const MAGNIFICATION: f32 = 256.0;

pub struct Adapters {
    pub files: Rc<Vec<AdapterFile>>,
    updates: Vec<(AdapterId, Pair, LowRank)>,
}

impl Adapters {
    pub fn fit(files: Rc<Vec<AdapterFile>>, settings: &Settings, plan: &mut Plan) -> Result<Self> {
        if !files.is_empty() && settings.embedding.is_some() {
            return Err(error!(InvalidOption, "adapters are only for models that write text").with_param("adapters"));
        }
        let mut pairs = Vec::new();
        for (adapter, file) in AdapterId::each(&files) {
            let own = models::pairs(&file.settings, &file.tensors, settings, plan);
            pairs
                .extend(own.map_err(|error| about_adapter(error, &file.name))?.into_iter().map(|pair| (adapter, pair)));
        }
        let updates = pairs.iter().map(|&(adapter, ref pair)| Update {
            adapter,
            matrix: pair.matrix,
            rank: pair.down.rows,
            scale: pair.scale / (MAGNIFICATION * MAGNIFICATION),
        });
        let low_ranks = plan.add_adapters(files.len(), &updates.collect::<Vec<_>>());
        let updates = pairs.into_iter().zip(low_ranks).map(|((adapter, pair), low_rank)| (adapter, pair, low_rank));
        Ok(Self { files, updates: updates.collect() })
    }

    pub async fn upload(&self, backend: &mut dyn Backend, digest: &mut Digest) -> Result<()> {
        for (adapter, Pair { down, up, .. }, low_rank) in &self.updates {
            let file = &self.files[*adapter];
            let width = down.columns.next_multiple_of(BLOCK);
            let down = halves(file, down, down.rows * width, &|row, column| row * width + column);
            let up = halves(file, up, up.rows.next_multiple_of(BLOCK) * up.columns, &|row, column| {
                let row = up.place_of(row);
                (row / BLOCK * up.columns + column) * BLOCK + row % BLOCK
            });
            digest.add(file.name.as_bytes());
            digest.add(&low_rank.scale.to_le_bytes());
            for (weight, halves) in [(low_rank.down, down), (low_rank.up, up)] {
                let halves = halves.map_err(|error| misfit(about_adapter(error, &file.name)))?;
                digest.add(&halves);
                backend.upload(weight, 0, &halves).await?;
            }
        }
        Ok(())
    }
}

/// An adapter's fault is no reason to throw the model's own files away, which an error of any other code would do.
pub fn misfit(error: Error) -> Error {
    error!(InvalidOption, "{}", error.message).with_param("adapters")
}

/// `count` f16 values, among which each of the tensor's has the `place` of its row and column. The rest are zeros.
fn halves(file: &AdapterFile, tensor: &Tensor, count: usize, place: &dyn Fn(usize, usize) -> usize) -> Result<Vec<u8>> {
    let mut stored = file.bytes[tensor.offset as usize..tensor.end() as usize].to_vec();
    let values = tensor.rows * tensor.columns;
    stored
        .resize(tensor.format.stored_row_bytes(values.next_multiple_of(BLOCK) as u64).unwrap_or_default() as usize, 0);
    let floats = tensor.format.convert(stored, Format::F32)?;
    let mut halves = vec![[0; 2]; count];
    let mut fault = false;
    for (index, &bytes) in floats.as_chunks().0[..values].iter().enumerate() {
        let half = cache_half(f32::from_le_bytes(bytes) * MAGNIFICATION, &mut fault);
        halves[place(index / tensor.columns, index % tensor.columns)] = half.to_le_bytes();
    }
    if fault {
        bail!(Numerical, "a weight of {} is 256 or more; the file is damaged", tensor.name);
    }
    Ok(halves.into_flattened())
}
