//! Choosing a token.

use crate::backend::numerical_error;
use crate::error::Result;
use crate::exact::{adjusted, gap, gap_mass, is_finite, mass_beyond, rank, ranked_id};
use crate::plan::{Draw, Pick, Picked};

pub fn pick(logits: &[f32], pick: &Pick) -> Result<Picked> {
    let mut scores = logits[..pick.candidates].to_vec();
    for (id, score) in scores.iter_mut().enumerate() {
        if !pick.allowed.is_empty() && pick.allowed[id / 32] >> (id % 32) & 1 == 0 {
            *score = f32::NEG_INFINITY;
        }
    }
    for change in &pick.adjustments {
        let score = &mut scores[change.token as usize];
        *score = adjusted(*score, change.bias, [change.positive_factor, change.negative_factor], change.penalty);
    }
    let ranked = best_first(&scores)?;
    let token = pick.draw.map_or(ranked[0], |settings| draw(&scores, ranked, settings));
    let mut picked = Picked { token: token as u32, ..Picked::default() };

    if let Some(alternatives) = pick.report {
        let ranked = best_first(logits)?;
        let largest = logits[ranked[0]];
        picked.logit = logits[token].to_bits();
        picked.largest_logit = largest.to_bits();
        picked.total_mass = logits.iter().map(|&logit| u64::from(gap_mass(gap(logit, largest), 1.0))).sum();
        for id in ranked.into_iter().filter(|&id| id < pick.candidates).take(alternatives) {
            picked.top[picked.top_count] = (id as u32, logits[id].to_bits());
            picked.top_count += 1;
        }
    }
    Ok(picked)
}

/// A NaN outranks everything, so one look at the best finds it, +infinity, and logits that are all -infinity.
fn best_first(scores: &[f32]) -> Result<Vec<usize>> {
    let mut ranks: Vec<u64> = scores.iter().enumerate().map(|(id, &score)| rank(score, id)).collect();
    ranks.sort_unstable();
    let ids: Vec<usize> = ranks.into_iter().rev().map(ranked_id).collect();
    if is_finite(scores[ids[0]]) { Ok(ids) } else { Err(numerical_error()) }
}

fn draw(scores: &[f32], mut ids: Vec<usize>, draw: Draw) -> usize {
    let best = scores[ids[0]];
    // The index at which the running mass of `ids` passes `fraction` of their total.
    let passing = |ids: &[usize], inverse_temperature: f32, fraction: u32| {
        let mass = |&id: &usize| u64::from(gap_mass(gap(scores[id], best), inverse_temperature));
        let wanted = mass_beyond(ids.iter().map(mass).sum(), fraction);
        let mut running = 0;
        let short_of_wanted = ids.iter().take_while(|id| {
            running += mass(id);
            running < wanted
        });
        short_of_wanted.count()
    };
    if let Some(count) = draw.top_k {
        ids.truncate(count as usize);
    }
    if let Some(fraction) = draw.top_p {
        ids.truncate(passing(&ids, 1.0, fraction) + 1);
    }
    ids.retain(|&id| gap(scores[id], best) >= draw.lowest_gap);
    ids.sort_unstable();
    ids[passing(&ids, draw.inverse_temperature, draw.random)]
}
