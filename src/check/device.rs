//! The check at every load on a GPU: a miniature of the model, which runs the very pipelines that the model will.

use super::compare::{Pair, first_wrong_pick, judge_model, start_model, start_picks};
use super::{Logits, PickCase, Script, Shape, Synthetic, Values, Verdict, invent, invent_tower, with_adapters};
use crate::backend::cpu::Instructions;
use crate::backend::gpu::Device;
use crate::backend::{Backend, Target};
use crate::error::{Result, error};
use crate::exact::{ATTENTION_TILE, BLOCK};
use crate::models::tower::TowerSettings;
use crate::models::{Settings, layer_and_part};
use crate::plan::{DeltaShape, Draw, Ending, Layer, Mixer, Mixture, Pick, Plan, RopeSettings};
use crate::platform::Platform;
use crate::quant::Format;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Rows of 9 blocks have parts of several terms, a head of 130 needs every thread of attention twice, and 5,000 logits
/// need several workgroups. Random weights use every bit of every sum, so that a fused, reordered or differently rounded
/// step changes some of the values that are compared.
const SHAPE: Shape = Shape { layers: 1, width: 288, feed_forward: 96, heads: [2, 1, 130], vocabulary: 5000 };
/// The first step straddles two of attention's tiles.
const START: usize = ATTENTION_TILE - 4;
const WINDOW: usize = 7;
/// More than one workgroup of a matmul takes: of the staged form, and of that for a few rows.
const MANY_ROWS: usize = 67;
const FEW_ROWS: usize = 11;
/// The CPU's kernels have the reference's bits, and take a small part of its time.
const TRUSTED: Target = Target::cpu(Instructions::Best, 1);

pub struct DeviceReport {
    pub model: Verdict,
    /// `None` if it was not wanted.
    pub sampler: Option<Result<()>>,
    /// Shader compilation aside.
    pub milliseconds: f64,
}

/// `backend` is the model's own, on `device`.
pub async fn device(
    backend: &dyn Backend,
    settings: &Settings,
    device: &Rc<Device>,
    with_sampler: bool,
    platform: Platform,
) -> Result<DeviceReport> {
    let model = Synthetic { plan: Rc::new(miniature(backend.plan(), settings)?), values: Values::Subnormal, seed: 1 };
    let script = Script { start: START, steps: steps(backend.capacity().batch, device.variants.get().staged_from) };
    let pair = &mut load_pair(&model, &script, device).await?;
    let mut sampler = if with_sampler { Some(pair[1].backend.compile_sampler().await) } else { None };

    // Everything is sent before anything is read, since each wait takes 100 ms in Firefox.
    let start = (platform.milliseconds)();
    let steps = start_model(&model, &script, pair).await?;
    let mut argmaxes = Vec::new();
    if model.plan.main().ending == Ending::Logits {
        for logits in [Logits::Ties, Logits::LargestLast, Logits::NegativeNanLast] {
            argmaxes.extend(start_picks(logits, &PickCase::argmax(SHAPE.vocabulary).picks, pair).await);
        }
    }
    let picks = if matches!(sampler, Some(Ok(()))) { sampler_picks() } else { Vec::new() };
    let draws = start_picks(Logits::Random, &picks, pair).await;

    let mut verdict = judge_model(&model, &script, steps, pair).await?;
    if let Some(place) = first_wrong_pick(argmaxes, pair).await?
        && !matches!(verdict, Verdict::Wrong { .. })
    {
        verdict = Verdict::Wrong { place };
    }
    if first_wrong_pick(draws, pair).await?.is_some() {
        sampler = Some(Err(error!(GpuFailed, "the GPU's sampler failed the device check")));
    }
    if matches!(verdict, Verdict::Close { .. }) && model.plan.is_recurrent() {
        // The script is about to run again, and has left its states behind.
        *pair = load_pair(&model, &script, device).await?;
    }
    let verdict = if_repeatable(verdict, &model, &script, pair).await?;
    Ok(DeviceReport { model: verdict, sampler, milliseconds: (platform.milliseconds)() - start })
}

/// The same for a tower's `backend`. One that is only close does not pass, since the CPU can take its place.
pub async fn tower_is_exact(backend: &dyn Backend, settings: &TowerSettings, device: &Rc<Device>) -> Result<bool> {
    let shape = Shape { heads: [2, 1, 132], ..SHAPE };
    let kinds = Kinds::of(backend.plan(), &|_| settings.layer);
    let script = Script { start: START, steps: steps(backend.capacity().batch, device.variants.get().staged_from) };
    for plan in invent_tower(settings.tower, Shape { layers: kinds.layers.len(), ..shape }, &|name| kinds.format(name))?
    {
        let model = Synthetic { plan: Rc::new(plan), values: Values::Subnormal, seed: 1 };
        let pair = &mut load_pair(&model, &script, device).await?;
        let steps = start_model(&model, &script, pair).await?;
        if judge_model(&model, &script, steps, pair).await? != Verdict::Exact {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn load_pair(model: &Synthetic, script: &Script, device: &Rc<Device>) -> Result<Pair> {
    Ok([script.load(model, &TRUSTED).await?, script.load(model, &Target::Gpu(device.clone())).await?])
}

/// A step for each form of the kernels that a back end with steps of `batch` rows has.
fn steps(batch: usize, staged_from: usize) -> Vec<Vec<usize>> {
    let most_unstaged = FEW_ROWS.min(batch).min(staged_from - 1);
    let sizes = [if batch >= staged_from { MANY_ROWS.min(batch) } else { 0 }, most_unstaged];
    // The second sequence has a third of the rows.
    let steps = sizes.into_iter().filter(|&rows| rows > 1).map(|rows| vec![rows - rows.div_ceil(3), rows.div_ceil(3)]);
    steps.chain([vec![1]]).collect()
}

/// Every stage, and then top-p and the draw over all candidates, which top-k does in another way.
fn sampler_picks() -> Vec<Pick> {
    let mut picks = PickCase::sampling(SHAPE.vocabulary, &[], 1).picks;
    let draw = picks[0].draw.map(|draw| Draw { top_k: None, ..draw });
    picks.push(Pick { candidates: SHAPE.vocabulary, draw, ..Pick::default() });
    picks
}

/// A race gives close results too, so a device that is only close has to give the same ones again.
async fn if_repeatable(verdict: Verdict, model: &Synthetic, script: &Script, pair: &mut Pair) -> Result<Verdict> {
    let Verdict::Close { place, .. } = &verdict else { return Ok(verdict) };
    let again = start_model(model, script, pair).await?;
    if judge_model(model, script, again, pair).await? == verdict {
        return Ok(verdict);
    }
    Ok(Verdict::Wrong { place: format!("{place}, which changes from run to run,") })
}

/// A model's different layers, and the format of each of their parts.
struct Kinds<'a> {
    layers: Vec<(Layer, Formats<'a>)>,
    outside: Formats<'a>,
}

type Formats<'a> = BTreeMap<&'a str, Format>;

impl<'a> Kinds<'a> {
    /// `small` gives the miniature of the layer of an index.
    fn of(plan: &'a Plan, small: &dyn Fn(usize) -> Layer) -> Self {
        let mut by_layer: BTreeMap<Option<usize>, Formats<'_>> = BTreeMap::new();
        for weight in &plan.weights {
            let (layer, part) = layer_and_part(&weight.name);
            by_layer.entry(layer).or_default().insert(part, weight.format);
        }
        let mut kinds = Self { layers: Vec::new(), outside: by_layer.remove(&None).unwrap_or_default() };
        for (index, formats) in by_layer.into_values().enumerate() {
            let kind = (small(index), formats);
            if !kinds.layers.contains(&kind) {
                kinds.layers.push(kind);
            }
        }
        kinds
    }

    /// Of a tensor of the miniature.
    fn format(&self, name: &str) -> Option<Format> {
        let (layer, part) = layer_and_part(name);
        layer.map_or(Some(&self.outside), |layer| Some(&self.layers.get(layer)?.1))?.get(part).copied()
    }
}

/// One small layer for each kind of layer, and each mix of formats, that the model has.
fn miniature(plan: &Plan, settings: &Settings) -> Result<Plan> {
    let small = SHAPE.settings(settings.architecture);
    let kinds = Kinds::of(plan, &|index| shrink(&settings.layers[index], small.layers[0]));
    let format = |name: &str| kinds.format(name);
    let layers = kinds.layers.iter().map(|kind| kind.0).collect();
    let per_layer_width = settings.per_layer_width.min(BLOCK);
    let mut embedding = settings.embedding;
    for dense in embedding.iter_mut().flat_map(|embedding| embedding.dense.iter_mut().flatten()) {
        dense.rows = dense.rows.min(SHAPE.feed_forward);
    }
    let small = invent(
        &Settings {
            layers,
            per_layer_width,
            soft_cap: settings.soft_cap,
            multipliers: settings.multipliers,
            embedding,
            ..small
        },
        SHAPE.vocabulary,
        &format,
    )?;
    let adapted = plan.matmuls().filter(|matmul| matmul.addend.is_some()).flat_map(|matmul| &matmul.weights);
    let adapted: Vec<_> = adapted.map(|&matrix| layer_and_part(&plan.weights[matrix].name).1).collect();
    let small = with_adapters(small, &[3][..plan.adapters.min(1)], &|name| adapted.contains(&layer_and_part(name).1));
    Ok(if plan.main().stored.is_some() { small } else { small.with_table_in_memory() })
}

/// A layer of the same kind in [`SHAPE`].
fn shrink(layer: &Layer, small: Layer) -> Layer {
    let mixer = layer.mixer.map(|mixer| match mixer {
        Mixer::DeltaRule(shape) => {
            Mixer::DeltaRule(DeltaShape { key_heads: 2, value_heads: 4, value_size: BLOCK, ..shape })
        }
        convolution => convolution,
    });
    // With two rows for each expert, the script's three steps take the three forms of matmul.
    let mixture = layer.mixture.map(|mixture| Mixture {
        experts: 4,
        used: 2,
        shared_width: mixture.shared_width.map(|_| small.feed_forward),
        ..mixture
    });
    Layer {
        window: layer.window.map(|_| WINDOW),
        reach: layer.reach.map(|_| WINDOW),
        rope: RopeSettings { rotary_size: layer.rope.rotary_size.map(|_| BLOCK), ..small.rope },
        shares_cache: layer.shares_cache,
        mixer,
        mixture,
        has_head_gates: layer.has_head_gates,
        has_post_norms: layer.has_post_norms,
        ..small
    }
}
