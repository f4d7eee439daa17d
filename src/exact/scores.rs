//! From logits to the integers that tokens are chosen by; shaders/scores.wgsl is the twin.

use super::{exp, flush, is_finite, mass, order_key, power_of_two};

/// Orders candidates: the higher score first, and of equal scores the lower id. Ids are below 2^24.
#[inline(always)]
pub fn rank(score: f32, id: usize) -> u64 {
    u64::from(order_key(score)) << 32 | u64::from(!(id as u32) << 8)
}

pub fn ranked_id(rank: u64) -> usize {
    (!(rank as u32) >> 8) as usize
}

/// (logit + bias) * factor - penalty, with the factor for a positive or for another logit.
pub fn adjusted(logit: f32, bias: f32, factors: [f32; 2], penalty: f32) -> f32 {
    if !is_finite(logit) {
        return logit;
    }
    let biased = flush(flush(logit) + bias);
    flush(biased * if biased > 0.0 { factors[0] } else { factors[1] } - penalty)
}

/// How far a score is below the best, which is finite; -infinity counts as merely very far.
#[inline(always)]
pub fn gap(score: f32, best: f32) -> f32 {
    let far = -power_of_two(60);
    if is_finite(score) { flush((flush(score) - flush(best)).max(far)) } else { far }
}

/// A candidate's probability relative to the best one's, in fixed point.
#[inline(always)]
pub fn gap_mass(gap: f32, inverse_temperature: f32) -> u32 {
    mass(exp(gap * inverse_temperature))
}

/// The least mass that is more than `fraction` / 2^32 of `total`.
pub fn mass_beyond(total: u64, fraction: u32) -> u64 {
    ((u128::from(total) * u128::from(fraction)) >> 32) as u64 + 1
}
