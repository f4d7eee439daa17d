//! Runs a back end beside the reference, and names the first place where they part.

use super::script::outcome;
use super::{PickCase, Script, Synthetic};
use crate::backend::{Driver, Target};
use crate::error::Result;
use crate::exact::random;
use crate::plan::{Combine, Matmul, Op, Pick, Picked, Plan, RowStep, WeightId};

/// One rounding that falls the other way moves an int8 activation by 1/127 of its block's largest.
const CLOSE: f32 = 0.05;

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

/// The reference, and the back end that is held to it.
pub(super) async fn load_pair(model: &Synthetic, script: &Script, target: &Target) -> Result<[Driver; 2]> {
    Ok([script.load(model, &Target::Reference).await?, script.load(model, target).await?])
}

/// Compares every op's result after each of the script's steps.
pub async fn compare_model(model: &Synthetic, script: &Script, target: &Target) -> Result<Verdict> {
    compare_loaded(model, script, &mut load_pair(model, script, target).await?).await
}

pub(super) async fn compare_loaded(
    model: &Synthetic,
    script: &Script,
    [reference, tested]: &mut [Driver; 2],
) -> Result<Verdict> {
    let plan = &model.plan;
    let argmax = Pick { candidates: plan.vocabulary, ..Pick::default() };
    let mut first_difference = None;
    let mut digest = 0;
    for step in 0..script.steps.len() {
        let expected = script.run(step, model, reference).await?;
        let found = script.run(step, model, tested).await?;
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
            return Ok(Verdict::Wrong { place: at("the argmax or the fault flag".to_owned()) });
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
        Op::Matmul(Matmul { weights, combine, .. }) | Op::Head(Matmul { weights, combine, .. }) => {
            let kind = if matches!(combine, Combine::Gate(_)) { "gated matmul" } else { "matmul" };
            format!("the {kind} with {}", weights.iter().map(weight).collect::<Vec<_>>().join(", "))
        }
    }
}

pub async fn compare_picks(case: &PickCase, target: &Target) -> Result<Verdict> {
    compare_loaded_picks(case, &mut [case.load(&Target::Reference).await?, case.load(target).await?]).await
}

pub(super) async fn compare_loaded_picks(case: &PickCase, [reference, tested]: &mut [Driver; 2]) -> Result<Verdict> {
    for &kind in &case.logits {
        let logits = kind.make(case.vocabulary);
        for (index, pick) in case.picks.iter().enumerate() {
            let expected: Option<Picked> = outcome(reference.pick_from(&logits, pick).await)?;
            if expected != outcome(tested.pick_from(&logits, pick).await)? {
                let what = if pick.is_plain_argmax() { "the argmax" } else { "the sampler" };
                return Ok(Verdict::Wrong {
                    place: format!("{what} on {} logits ({kind:?}, pick {index})", logits.len()),
                });
            }
        }
    }
    Ok(Verdict::Exact)
}
