//! Chooses variants by timing the model's own matmuls, before its weights are there. Browsers hide which GPU they have.
//!
//! Only timestamp queries are trusted: a browser may hold a result back for longer than the work takes.

use super::dispatch::{Dispatch, Extent};
use super::ops::Lowering;
use super::shader::MatmulForm;
use super::timing::time_passes;
use super::variants::{Dot, ROW_THREADS, TILE_TOKENS, Variants};
use crate::error::Result;
use crate::plan::{Matmul, Op};

/// One round's multiply-adds for each prefill candidate, and weights for each decode candidate. A weak GPU takes some 10 ms.
const PREFILL_WORK: u64 = 512 << 20;
const DECODE_WEIGHTS: u64 = 32 << 20;
/// A second round repeats the work until it takes about this long, since a browser's timestamps are coarse.
const ROUND_MS: f64 = 50.0;
const MOST_REPEATS: usize = 32;
/// A candidate has to take less than this share of the first choice's time.
const WORTH_CHANGING: f64 = 0.95;

#[derive(Clone, Debug, Default, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tuning {
    /// What was timed, and its milliseconds. It is empty where nothing could be.
    pub times: Vec<(String, f64)>,
    /// Shader compilation aside.
    pub milliseconds: f64,
}

/// Variants that are timed on the same work. The first is the device's, and each other differs from it in one choice.
struct Race {
    name: &'static str,
    tokens: usize,
    runners: Vec<(Variants, Vec<Dispatch>)>,
}

/// Sets the device's variants. `batch` is the most rows in a step.
pub async fn tune(lowering: Lowering<'_>, batch: usize, clock: fn() -> f64) -> Result<Tuning> {
    let device = &lowering.resources.device;
    if !device.has_timestamps() || device.facts.is_software && !device.options.times_software {
        return Ok(Tuning::default());
    }
    let (mut races, verdict) = device.checked(|| vec![prefill_race(lowering, batch), decode_race(lowering)]);
    verdict.await?;
    races.retain(|race| race.runners.len() > 1);
    device.compile_pipelines().await?;

    let start = clock();
    let mut times = run(lowering, &races, 1).await?;
    let repeats = ((ROUND_MS / times.iter().flatten().sum::<f64>()) as usize).min(MOST_REPEATS);
    if repeats > 0 {
        times = run(lowering, &races, repeats).await?;
    }
    let mut tuning = Tuning { times: Vec::new(), milliseconds: clock() - start };
    let mut chosen = lowering.variants;
    for (race, times) in races.iter().zip(times) {
        for (&(variants, _), &time) in race.runners.iter().zip(&times) {
            tuning.times.push((format!("{} with {variants}", race.name), time / repeats.max(1) as f64));
            if time < WORTH_CHANGING * times[0] {
                chosen = with_change(chosen, lowering.variants, variants);
            }
        }
    }
    device.variants.set(chosen);
    Ok(tuning)
}

/// `chosen`, with the choice in which `winner` differs from `first`.
fn with_change(chosen: Variants, first: Variants, winner: Variants) -> Variants {
    if winner.dot != first.dot {
        Variants { dot: winner.dot, ..chosen }
    } else if winner.tile_tokens != first.tile_tokens {
        Variants { tile_tokens: winner.tile_tokens, ..chosen }
    } else {
        Variants { row_threads: winner.row_threads, ..chosen }
    }
}

/// The milliseconds of each race's runners. All are read back in one wait.
async fn run(lowering: Lowering<'_>, races: &[Race], repeats: usize) -> Result<Vec<Vec<f64>>> {
    let mut started = Vec::new();
    for race in races {
        let extent = Extent { tokens: race.tokens, ..Extent::default() };
        lowering.resources.set_batch(extent, &[]);
        // The first use of a buffer clears it, and wakes the GPU, so a pass that does not count comes first.
        // Some drivers finish compiling a pipeline only at its first dispatch.
        let first_dispatches = race.runners[1..].iter().filter_map(|(_, work)| work.first());
        let warm_up = race.runners[0].1.iter().chain(first_dispatches).collect();
        let timed = race.runners.iter().map(|(_, work)| work.iter().cycle().take(repeats * work.len()).collect());
        let passes: Vec<_> = std::iter::once(warm_up).chain(timed).collect();
        started.push(time_passes(lowering.resources, &passes, extent)?);
    }
    let mut times = Vec::new();
    for race in started {
        times.push(race.await?.split_off(1));
    }
    Ok(times)
}

/// Those of experts have no work until a router has run.
fn matmuls<'a>(lowering: Lowering<'a>) -> impl Iterator<Item = &'a Matmul> {
    lowering.plan.main().ops.iter().filter_map(|op| match op {
        Op::Matmul(matmul) if matmul.experts.is_none() => Some(matmul),
        _ => None,
    })
}

/// The device's variants, and then those of `others` that are neither the same nor ruled out by what is forced.
fn candidates(lowering: Lowering<'_>, others: impl IntoIterator<Item = Variants>) -> Vec<Variants> {
    let forced = lowering.resources.device.options.forced;
    let is_open = |&other: &Variants| other != lowering.variants && forced.over(other) == other;
    std::iter::once(lowering.variants).chain(others.into_iter().filter(is_open)).collect()
}

/// The dot product and the tile, on the first matmul of one matrix.
fn prefill_race(lowering: Lowering<'_>, batch: usize) -> Race {
    let first = lowering.variants;
    let mut race = Race { name: "prefill", tokens: 0, runners: Vec::new() };
    let Some(op) = matmuls(lowering).find(|op| op.weights.len() == 1 && batch >= first.staged_from) else {
        return race;
    };
    race.tokens = batch.min(((PREFILL_WORK / lowering.plan.multiply_adds(op)) as usize).max(1).next_multiple_of(64));
    let tiles = TILE_TOKENS.map(|tile_tokens| Variants { tile_tokens, ..first });
    for variants in candidates(lowering, tiles.into_iter().chain([Variants { dot: Dot::Float, ..first }])) {
        let form = MatmulForm::Staged { tokens: variants.tile_tokens };
        race.runners.push((variants, Lowering { variants, ..lowering }.matmul(op, form, false)));
    }
    race
}

/// The threads for a row, on the first layers' matmuls.
fn decode_race(lowering: Lowering<'_>) -> Race {
    let mut race = Race { name: "decode", tokens: 1, runners: Vec::new() };
    if !lowering.resources.device.facts.has_large_workgroups || matmuls(lowering).next().is_none() {
        return race;
    }
    for variants in candidates(lowering, ROW_THREADS.map(|row_threads| Variants { row_threads, ..lowering.variants })) {
        let form = MatmulForm::OneToken { row_threads: variants.row_threads };
        let mut dispatches = Vec::new();
        let mut weights = 0;
        for op in matmuls(lowering) {
            if weights >= DECODE_WEIGHTS {
                break;
            }
            weights += lowering.plan.multiply_adds(op);
            dispatches.extend(Lowering { variants, ..lowering }.matmul(op, form, false));
        }
        race.runners.push((variants, dispatches));
    }
    race
}
