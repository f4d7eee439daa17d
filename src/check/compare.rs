//! Runs a back end beside the reference, and names the first place where they part.

use super::script::{StartedStep, outcome};
use super::{Logits, PickCase, Script, Synthetic};
use crate::backend::{Driver, Pending, Started, Target};
use crate::error::Result;
use crate::exact::random;
use crate::plan::{Combine, Matmul, Op, Pick, Plan, RowStep, WeightId};

/// One rounding that falls the other way moves an int8 activation by 1/127 of its block's largest.
const CLOSE: f32 = 0.05;
/// Stands in an op's output until the op has run.
const MARK: f32 = 1234.5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Exact,
    /// `digest` tells this device's results from another's.
    Close {
        place: String,
        digest: u64,
    },
    Wrong {
        place: String,
    },
}

/// The back end that is trusted, and the one that is held to it.
pub(super) type Pair = [Driver; 2];

/// Compares every op's result after each of the script's steps.
pub async fn compare_model(model: &Synthetic, script: &Script, target: &Target) -> Result<Verdict> {
    let pair = &mut [script.load(model, &Target::Reference).await?, script.load(model, target).await?];
    let started = start_model(model, script, pair).await?;
    judge_model(model, script, started, pair).await
}

pub(super) struct StartedModel {
    /// The tested side's values before any step.
    marks: Pending<'static, Vec<Vec<f32>>>,
    expected: Vec<StartedStep>,
    found: Vec<StartedStep>,
}

pub(super) async fn start_model(
    model: &Synthetic,
    script: &Script,
    [reference, tested]: &mut Pair,
) -> Result<StartedModel> {
    // Some cases' results are all zeros, as a fresh buffer is. With a mark there, doing nothing cannot pass.
    for op in model.plan.ops().filter(|op| !matches!(op, Op::Pack(_))) {
        tested.backend.write(op.output(), &[MARK]);
    }
    let marks = tested.read_values(1, 1);
    let found = script.start(model, tested).await?;
    Ok(StartedModel { marks, found, expected: script.start(model, reference).await? })
}

pub(super) async fn judge_model(
    model: &Synthetic,
    script: &Script,
    started: StartedModel,
    [reference, tested]: &mut Pair,
) -> Result<Verdict> {
    let plan = &model.plan;
    if started.marks.await?[plan.main().output][0] != MARK {
        return Ok(Verdict::Wrong { place: "a copy to the device and back".to_owned() });
    }
    let argmax = Pick { candidates: plan.vocabulary, ..Pick::default() };
    let mut first_difference = None;
    let mut digest = 0;
    for (step, (expected, found)) in started.expected.into_iter().zip(started.found).enumerate() {
        let expected = expected.finish(reference).await?;
        let found = found.finish(tested).await?;
        let at = |what: String| format!("{what}, in {}", script.describe(step));

        for op in &plan.main().ops {
            let (expected, found) = (&expected.values[op.output()], &found.values[op.output()]);
            digest = found.iter().fold(digest, |digest, value| random(digest, value.to_bits().into()));
            if bytemuck::cast_slice::<_, u32>(expected) != bytemuck::cast_slice::<_, u32>(found) {
                let allowed = CLOSE * expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
                if !expected.iter().zip(found).all(|(a, b)| (a - b).abs() <= allowed) {
                    return Ok(Verdict::Wrong { place: first_difference.unwrap_or_else(|| at(describe(plan, op))) });
                }
                first_difference.get_or_insert_with(|| at(describe(plan, op)));
            }
        }
        // Logits that are merely close may have another argmax, so each choice is held to the tested side's own.
        let output = plan.main().output;
        let own_logits = found.values[output].chunks(plan.values[output].width());
        let mut due = Vec::new();
        for logits in own_logits.take(expected.picks.as_ref().map_or(0, Vec::len)) {
            due.extend(outcome(reference.pick_from(&logits[..plan.vocabulary], &argmax).await)?);
        }
        if found.picks != expected.picks.map(|_| due) {
            let place = first_difference.unwrap_or_else(|| at("the argmax or the fault flag".to_owned()));
            return Ok(Verdict::Wrong { place });
        }
    }
    Ok(first_difference.map_or(Verdict::Exact, |place| Verdict::Close { place, digest }))
}

/// A packed value is not read back, so a pack that differs shows in the matmul after it.
fn describe(plan: &Plan, op: &Op) -> String {
    let weight = |&id: &WeightId| format!("{} ({})", plan.weights[id].name, plan.weights[id].format.row().name);
    match op {
        Op::Embed(embed) => format!("the lookup in {}", weight(&embed.table)),
        Op::Pack(_) => "a pack".to_owned(),
        Op::Normalize(norm) => match norm.steps.first() {
            Some(RowStep::Gain(gain)) => format!("the norm with {}", weight(gain)),
            _ => "the norm with no gain".to_owned(),
        },
        Op::Attend(attend) => format!("attention over KV cache {}", attend.cache.0),
        Op::Convolve(convolve) => format!("the convolution with {}", weight(&convolve.weights)),
        Op::DeltaRule(rule) => format!("the delta rule with {}", weight(&rule.rates)),
        Op::Adapt(_) => "an adapter".to_owned(),
        Op::Clip(_) => "a clip".to_owned(),
        Op::Route(_) => "the choice of experts".to_owned(),
        Op::Mix(_) => "the sum of the experts".to_owned(),
        Op::Matmul(Matmul { weights, combine, .. }) | Op::Head(Matmul { weights, combine, .. }) => {
            let kind = if matches!(combine, Combine::Gate(_)) { "gated matmul" } else { "matmul" };
            format!("the {kind} with {}", weights.iter().map(weight).collect::<Vec<_>>().join(", "))
        }
    }
}

pub async fn compare_picks(case: &PickCase, target: &Target) -> Result<Verdict> {
    let pair = &mut [case.load(&Target::Reference).await?, case.load(target).await?];
    for &logits in &case.logits {
        let started = start_picks(logits, &case.picks, pair).await;
        if let Some(place) = first_wrong_pick(started, pair).await? {
            return Ok(Verdict::Wrong { place });
        }
    }
    Ok(Verdict::Exact)
}

pub(super) struct StartedPick {
    place: String,
    expected: Started,
    found: Started,
}

pub(super) async fn start_picks(kind: Logits, picks: &[Pick], [reference, tested]: &mut Pair) -> Vec<StartedPick> {
    let logits = kind.make(reference.backend.plan().vocabulary);
    let mut started = Vec::new();
    for (index, pick) in picks.iter().enumerate() {
        let what = if pick.is_plain_argmax() { "the argmax" } else { "the sampler" };
        started.push(StartedPick {
            place: format!("{what} on {} logits ({kind:?}, pick {index})", logits.len()),
            found: tested.start_pick(&logits, pick).await,
            expected: reference.start_pick(&logits, pick).await,
        });
    }
    started
}

pub(super) async fn first_wrong_pick(
    picks: Vec<StartedPick>,
    [reference, tested]: &mut Pair,
) -> Result<Option<String>> {
    for StartedPick { place, expected, found } in picks {
        if outcome(reference.finish(expected).await)? != outcome(tested.finish(found).await)? {
            return Ok(Some(place));
        }
    }
    Ok(None)
}
