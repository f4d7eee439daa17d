//! Hashes of a back end's results, so that tests can hold it to stored bits without running the reference.

use super::compare::outcome;
use super::{PickCase, Synthetic};
use crate::backend::{Backend, Capacity, Target};
use crate::error::Result;
use crate::plan::{Op, Pick, Picked};
use xxhash_rust::xxh64::Xxh64;

/// Hashes every op's result, and the argmax or the fault, after each batch.
pub async fn digest_model(model: &Synthetic, batches: &[usize], target: &Target) -> Result<u64> {
    let plan = &model.plan;
    let capacity = Capacity { batch: batches.iter().copied().max().unwrap_or(1), context: batches.iter().sum() };
    let mut backend = model.load(capacity, target).await?;
    let tokens = model.tokens(capacity.context);
    let argmax = Pick { candidates: plan.vocabulary, ..Pick::default() };
    let pick = (!plan.embeds).then_some(&argmax);
    let mut hash = Xxh64::new(0);
    let mut position = 0;
    for &count in batches {
        let picked = outcome(backend.run(&tokens[position..position + count], position, pick).await)?;
        let values = backend.read_values(count).await?;
        for value in plan.body.iter().map(Op::output).chain(pick.map(|_| plan.head.output)) {
            hash.update(bytemuck::cast_slice(&values[value]));
        }
        hash_pick(&mut hash, picked.map(Option::unwrap_or_default));
        position += count;
    }
    Ok(hash.digest())
}

pub async fn digest_picks(case: &PickCase, target: &Target) -> Result<u64> {
    let mut backend = Backend::compile(case.plan()?, Capacity { batch: 1, context: 1 }, target).await?;
    backend.compile_sampler().await?;
    let mut hash = Xxh64::new(0);
    for kind in &case.logits {
        let logits = kind.make(case.vocabulary);
        for pick in &case.picks {
            hash_pick(&mut hash, outcome(backend.pick_from(&logits, pick).await)?);
        }
    }
    Ok(hash.digest())
}

/// `None` is a numerical fault.
fn hash_pick(hash: &mut Xxh64, picked: Option<Picked>) {
    let Some(picked) = picked else { return hash.update(b"fault") };
    hash.update(bytemuck::cast_slice(&[picked.token, picked.logit, picked.largest_logit]));
    hash.update(&picked.total_mass.to_le_bytes());
    for &(id, logit) in &picked.top[..picked.top_count] {
        hash.update(bytemuck::cast_slice(&[id, logit]));
    }
}
