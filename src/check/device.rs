//! The check at every load on a GPU: a miniature of the model, which runs the very pipelines that the model will.

use super::compare::{compare_loaded, compare_loaded_picks, load_pair};
use super::{Logits, PickCase, Script, Shape, Synthetic, Values, Verdict, invent};
use crate::backend::{Driver, Target};
use crate::error::{Result, bail};
use crate::exact::{ATTENTION_TILE, BLOCK};
use crate::models::Settings;
use crate::plan::Ending;
use crate::plan::{Layer, Plan};
use crate::platform::Platform;
use crate::quant::Format;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Rows of 9 blocks have parts of several terms. Random weights use every bit of every sum, so that a fused,
/// reordered or differently rounded step changes some of the thousands of values that are compared.
const SHAPE: Shape = Shape { layers: 1, width: 32, feed_forward: 288, heads: [2, 1, 16], vocabulary: 300 };
/// Two prefills, of which one straddles attention's first two tiles; then a decode step.
const START: usize = ATTENTION_TILE - 4;
const STEPS: [&[usize]; 2] = [&[6, 2], &[1]];
const WINDOW: usize = 7;

pub struct DeviceReport {
    pub model: Verdict,
    /// `None` if it was not wanted.
    pub sampler: Option<Result<()>>,
    /// Shader compilation aside.
    pub milliseconds: f64,
}

pub async fn device(
    plan: &Plan,
    settings: &Settings,
    target: &Target,
    with_sampler: bool,
    platform: Platform,
) -> Result<DeviceReport> {
    let model = Synthetic { plan: Rc::new(miniature(plan, settings)?), values: Values::Ordinary, seed: 1 };
    let script = Script { start: START, steps: STEPS.map(<[usize]>::to_vec).into() };
    let mut pair = load_pair(&model, &script, target).await?;
    let compiled = if with_sampler { Some(pair[1].backend.compile_sampler().await) } else { None };

    let start = (platform.milliseconds)();
    let mut verdict = compare_loaded(&model, &script, &mut pair).await?;
    let argmax = PickCase { logits: vec![Logits::Ties, Logits::NegativeNanLast], ..PickCase::argmax(SHAPE.vocabulary) };
    if plan.main().ending == Ending::Logits
        && let wrong @ Verdict::Wrong { .. } = compare_loaded_picks(&argmax, &mut pair).await?
    {
        verdict = wrong;
    }
    let sampler = match compiled {
        Some(Ok(())) => Some(check_sampler(&mut pair).await),
        unusable => unusable,
    };
    Ok(DeviceReport { model: verdict, sampler, milliseconds: (platform.milliseconds)() - start })
}

async fn check_sampler(pair: &mut [Driver; 2]) -> Result<()> {
    let case = PickCase::sampling(SHAPE.vocabulary, &[Logits::Random], 1);
    match compare_loaded_picks(&case, pair).await? {
        Verdict::Exact => Ok(()),
        _ => bail!(GpuFailed, "the GPU's sampler failed the device check"),
    }
}

/// One small layer for each kind of layer, and each mix of formats, that the model has.
fn miniature(plan: &Plan, settings: &Settings) -> Result<Plan> {
    let mut layers: BTreeMap<Option<usize>, BTreeMap<&str, Format>> = BTreeMap::new();
    for weight in &plan.weights {
        let (layer, part) = layer_and_part(&weight.name);
        layers.entry(layer).or_default().insert(part, weight.format);
    }
    let (outside, small) = (layers.remove(&None).unwrap_or_default(), SHAPE.settings(settings.architecture));
    let mut kinds = Vec::new();
    for (layer, formats) in settings.layers.iter().zip(layers.into_values()) {
        let window = layer.window.map(|_| WINDOW);
        let kind = (Layer { window, shares_cache: layer.shares_cache, ..small.layers[0] }, formats);
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    let format = |name: &str| {
        let (layer, part) = layer_and_part(name);
        layer.map_or(Some(&outside), |layer| Some(&kinds.get(layer)?.1))?.get(part).copied()
    };
    let (layers, per_layer_width) = (kinds.iter().map(|kind| kind.0).collect(), settings.per_layer_width.min(BLOCK));
    invent(
        &Settings { layers, per_layer_width, soft_cap: settings.soft_cap, embedding: settings.embedding, ..small },
        SHAPE.vocabulary,
        &format,
    )
}

fn layer_and_part(name: &str) -> (Option<usize>, &str) {
    let in_layer = name.strip_prefix("blk.").and_then(|rest| rest.split_once('.'));
    in_layer.map_or((None, name), |(layer, part)| (layer.parse().ok(), part))
}
