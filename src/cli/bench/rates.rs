//! Times the steps of a greedy answer, through the session that requests use.

use crate::backend::Backend;
use crate::error::Result;
use crate::exact::Random;
use crate::native::PLATFORM;
use crate::sample::{Sampler, Settings};
use crate::schedule::Session;
use serde_json::{Value, json};

fn prompt(backend: &Backend, length: usize) -> Vec<u32> {
    let mut random = Random::new(1);
    (0..length).map(|_| random.below(backend.plan().vocabulary) as u32).collect()
}

/// Appends `count` tokens, and returns the seconds that it took.
async fn extend(session: &mut Session, tokens: &mut Vec<u32>, count: usize) -> Result<f64> {
    let mut sampler = Sampler::new(&Settings::GREEDY, 0, 0, session.plan().vocabulary);
    let (end, start) = (tokens.len() + count, (PLATFORM.milliseconds)());
    while tokens.len() < end {
        let picked = session.advance(tokens, &mut sampler, end - tokens.len()).await?;
        tokens.extend(picked.map(|picked| picked.token));
    }
    Ok(((PLATFORM.milliseconds)() - start) / 1000.0)
}

pub async fn prefill(session: &mut Session, length: usize, repeats: usize) -> Result<Vec<f64>> {
    let (tokens, mut rates) = (prompt(session.backend(), length), Vec::new());
    // Drivers finish compiling, and pages are first touched, in the first step.
    extend(session, &mut tokens[..length.min(8)].to_vec(), 1).await?;
    for _ in 0..repeats {
        session.forget();
        rates.push(length as f64 / extend(session, &mut tokens.clone(), 1).await?);
    }
    Ok(rates)
}

pub async fn decode(session: &mut Session, depth: usize, count: usize, repeats: usize) -> Result<Vec<f64>> {
    let (prompt, mut rates) = (prompt(session.backend(), depth), Vec::new());
    for _ in 0..repeats {
        let mut tokens = prompt.clone();
        extend(session, &mut tokens, 1).await?;
        rates.push(count as f64 / extend(session, &mut tokens, count).await?);
    }
    Ok(rates)
}

/// The GPU's time by kind of op, in one batch of prefill and in one decode step.
pub async fn ops(backend: &mut Backend, depth: usize) -> Result<Vec<Value>> {
    let (tokens, mut rows) = (prompt(backend, backend.capacity().batch), Vec::new());
    for (step, tokens, position) in [("prefill", &tokens[..], 0), ("decode", &tokens[..1], depth)] {
        let mut totals = std::collections::BTreeMap::<String, (usize, f64)>::new();
        for (name, milliseconds) in backend.profile(tokens, position).await? {
            let total = totals.entry(name).or_default();
            *total = (total.0 + 1, total.1 + milliseconds);
        }
        rows.extend(
            totals
                .into_iter()
                .map(|(name, (count, ms))| json!({ "step": step, "name": name, "dispatches": count, "ms": ms })),
        );
    }
    Ok(rows)
}
