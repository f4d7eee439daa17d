//! Runs a back end beside the reference, and names the first place where they part.

use super::{PickCase, Synthetic};
use crate::backend::{Backend, Capacity, Target};
use crate::error::{ErrorCode, Result};
use crate::exact::random;
use crate::plan::{Combine, Matmul, Op, Pick, Picked, Plan};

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

/// A numerical error is a result, which the two sides have to agree on; any other ends the comparison.
pub(super) fn outcome<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code == ErrorCode::Numerical => Ok(None),
        other => other.map(Some),
    }
}

pub(super) async fn load_pair(
    model: &Synthetic,
    start: usize,
    batches: &[usize],
    target: &Target,
) -> Result<[Backend; 2]> {
    let capacity =
        Capacity { batch: batches.iter().copied().max().unwrap_or(1), context: start + batches.iter().sum::<usize>() };
    Ok([model.load(capacity, &Target::Reference).await?, model.load(capacity, target).await?])
}

/// Feeds batches of the given sizes, and compares every op's result after each.
pub async fn compare_model(model: &Synthetic, batches: &[usize], target: &Target) -> Result<Verdict> {
    compare_loaded(model, 0, batches, &mut load_pair(model, 0, batches, target).await?).await
}

/// The first batch is at position `start`.
pub(super) async fn compare_loaded(
    model: &Synthetic,
    start: usize,
    batches: &[usize],
    [reference, tested]: &mut [Backend; 2],
) -> Result<Verdict> {
    let (plan, tokens) = (&model.plan, model.tokens(start + batches.iter().sum::<usize>()));
    let argmax = Pick { candidates: plan.vocabulary, ..Pick::default() };
    let (mut position, mut first_difference, mut digest) = (start, None, 0);
    for &count in batches {
        let batch = &tokens[position..position + count];
        let expected_pick = outcome(reference.run(batch, position, Some(&argmax)).await)?;
        let pick = outcome(tested.run(batch, position, Some(&argmax)).await)?;
        let (expected, found) = (reference.read_values(count).await?, tested.read_values(count).await?);
        let at = |what: String| format!("{what}, in a batch of {count} at position {position}");

        let head = Op::Matmul(plan.head.clone());
        for op in plan.body.iter().chain([&head]) {
            let (expected, found) = (&expected[op.output()], &found[op.output()]);
            digest = found.iter().fold(digest, |digest, value| random(digest, value.to_bits().into()));
            if bytemuck::cast_slice::<_, u32>(expected) != bytemuck::cast_slice::<_, u32>(found) {
                let allowed = CLOSE * expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
                if !expected.iter().zip(found).all(|(a, b)| (a - b).abs() <= allowed) {
                    return Ok(Verdict::Wrong { place: first_difference.unwrap_or_else(|| at(describe(plan, op))) });
                }
                first_difference.get_or_insert_with(|| at(describe(plan, op)));
            }
        }
        // Logits that are merely close may have another argmax, so the choice is held to the tested side's own.
        let own_logits = &found[plan.head.output][..plan.vocabulary];
        let due = match expected_pick {
            Some(_) => outcome(reference.pick_from(own_logits, &argmax).await)?,
            None => None,
        };
        if pick.flatten() != due {
            return Ok(Verdict::Wrong { place: at("the argmax or the fault flag".to_owned()) });
        }
        position += count;
    }
    Ok(first_difference.map_or(Verdict::Exact, |place| Verdict::Close { place, digest }))
}

/// A packed value is not read back, so a pack that differs shows in the matmul after it.
fn describe(plan: &Plan, op: &Op) -> String {
    let weight = |&id: &usize| format!("{} ({})", plan.weights[id].name, plan.weights[id].format.row().name);
    match op {
        Op::Embed(embed) => format!("the lookup in {}", weight(&embed.table)),
        Op::Pack(_) => "a pack".to_owned(),
        Op::Normalize(norm) => format!("the norm with {}", norm.gain.as_ref().map_or("no gain".to_owned(), weight)),
        Op::Attend(attend) => format!("attention over KV cache {}", attend.cache),
        Op::Matmul(Matmul { weights, combine, .. }) => {
            let kind = if matches!(combine, Combine::Gate(_)) { "gated matmul" } else { "matmul" };
            format!("the {kind} with {}", weights.iter().map(weight).collect::<Vec<_>>().join(", "))
        }
    }
}

pub async fn compare_picks(case: &PickCase, target: &Target) -> Result<Verdict> {
    let (plan, capacity) = (case.plan()?, Capacity { batch: 1, context: 1 });
    let reference = Backend::compile(plan.clone(), capacity, &Target::Reference).await?;
    let mut tested = Backend::compile(plan, capacity, target).await?;
    tested.compile_sampler().await?;
    compare_loaded_picks(case, &mut [reference, tested]).await
}

pub(super) async fn compare_loaded_picks(case: &PickCase, [reference, tested]: &mut [Backend; 2]) -> Result<Verdict> {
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
