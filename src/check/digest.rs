//! Hashes of a back end's results, so that tests can hold it to stored bits without running the reference.

use super::script::outcome;
use super::{PickCase, Script, Synthetic};
use crate::backend::Target;
use crate::error::Result;
use crate::plan::Picked;
use xxhash_rust::xxh64::Xxh64;

/// Hashes every op's result, and each argmax or the fault, after each step.
pub async fn digest_model(model: &Synthetic, script: &Script, target: &Target) -> Result<u64> {
    let mut driver = script.load(model, target).await?;
    let mut hash = Xxh64::new(0);
    for step in script.start(model, &mut driver).await? {
        let trace = step.finish(&mut driver).await?;
        for op in &model.plan.main().ops {
            hash.update(bytemuck::cast_slice(&trace.values[op.output()]));
        }
        match trace.picks.as_deref() {
            None => hash_pick(&mut hash, None),
            Some([]) => hash_pick(&mut hash, Some(Picked::default())),
            Some(picks) => picks.iter().for_each(|&picked| hash_pick(&mut hash, Some(picked))),
        }
    }
    Ok(hash.digest())
}

pub async fn digest_picks(case: &PickCase, target: &Target) -> Result<u64> {
    let mut driver = case.load(target).await?;
    let mut hash = Xxh64::new(0);
    for kind in &case.logits {
        let logits = kind.make(case.vocabulary);
        for pick in &case.picks {
            hash_pick(&mut hash, outcome(driver.pick_from(&logits, pick).await)?);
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
