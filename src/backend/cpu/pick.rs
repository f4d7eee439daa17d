//! Chooses a token without sorting the vocabulary. It also stands in for a GPU's sampler that cannot be used.

use super::simd::{Native, Simd};
use crate::backend::numerical_error;
use crate::error::{Result, reserved};
use crate::exact::{adjusted, gap, gap_mass, is_finite, mass_beyond, order_key, rank, ranked_id};
use crate::plan::{Draw, Pick, Picked};

/// Owns the working memory, so that a pick allocates nothing.
pub struct Picker {
    scores: Vec<f32>,
    masses: Vec<u32>,
    /// Inverted, so that ascending order is best first.
    ranks: Vec<u64>,
}

impl Picker {
    pub fn new(vocabulary: usize) -> Result<Self> {
        let (count, purpose) = (vocabulary as u64, "the sampler");
        Ok(Self {
            scores: reserved(count, purpose)?,
            masses: reserved(count, purpose)?,
            ranks: reserved(count, purpose)?,
        })
    }

    pub fn pick(&mut self, logits: &[f32], pick: &Pick) -> Result<Picked> {
        let candidates = &logits[..pick.candidates];
        self.scores.clear();
        self.scores.extend_from_slice(candidates);
        for change in &pick.adjustments {
            let score = &mut self.scores[change.token as usize];
            *score = adjusted(*score, change.bias, [change.positive_factor, change.negative_factor], change.penalty);
        }
        let best = argmax(&self.scores)?;
        let token = pick.draw.map_or(best, |draw| self.draw(self.scores[best], draw));
        let mut picked = Picked { token: token as u32, ..Picked::default() };

        if let Some(alternatives) = pick.report {
            let largest = logits[argmax(logits)?];
            picked.logit = logits[token].to_bits();
            picked.largest_logit = largest.to_bits();
            picked.total_mass = weigh(logits, largest, 1.0, f32::MIN, &mut self.masses);
            if alternatives > 0 {
                keep_best(candidates, alternatives, &mut self.ranks);
                self.ranks.sort_unstable();
                for (entry, id) in picked.top.iter_mut().zip(self.ranks.iter().map(|rank| ranked_id(!rank))) {
                    *entry = (id as u32, logits[id].to_bits());
                }
                picked.top_count = self.ranks.len();
            }
        }
        Ok(picked)
    }

    fn draw(&mut self, best: f32, draw: Draw) -> usize {
        let floor = self.floor(best, draw);
        weigh(&self.scores, best, draw.inverse_temperature, draw.lowest_gap, &mut self.masses);
        let mut total = 0;
        for (id, (mass, &score)) in self.masses.iter_mut().zip(&self.scores).enumerate() {
            *mass = if rank(score, id) >= floor { *mass } else { 0 };
            total += u64::from(*mass);
        }
        let (wanted, mut running) = (mass_beyond(total, draw.random), 0);
        let short_of_wanted = self.masses.iter().take_while(|&&mass| {
            running += u64::from(mass);
            running < wanted
        });
        short_of_wanted.count()
    }

    /// The lowest rank that top-k and top-p let through.
    fn floor(&mut self, best: f32, draw: Draw) -> u64 {
        if draw.top_k.is_none() && draw.top_p.is_none() {
            return 0;
        }
        keep_best(&self.scores, draw.top_k.map_or(usize::MAX, |count| count as usize), &mut self.ranks);
        let Some(fraction) = draw.top_p else {
            return !self.ranks.iter().fold(0, |worst, &rank| rank.max(worst));
        };
        weigh(&self.scores, best, 1.0, f32::MIN, &mut self.masses);
        let total = |ranks: &[u64]| ranks.iter().map(|rank| u64::from(self.masses[ranked_id(!rank)])).sum::<u64>();
        let (mut wanted, mut ranks) = (mass_beyond(total(&self.ranks), fraction), &mut self.ranks[..]);
        // Halving around a median finds where the running mass arrives, in linear time.
        while ranks.len() > 1 {
            let middle = ranks.len() / 2;
            ranks.select_nth_unstable(middle);
            let (better, worse) = ranks.split_at_mut(middle);
            (wanted, ranks) = match total(better) {
                mass if mass >= wanted => (wanted, better),
                mass => (wanted - mass, worse),
            };
        }
        !ranks[0]
    }
}

/// Runs a plain loop with the widest instructions that the compiler may use here.
#[inline(always)]
fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    match Native::detect() {
        Some(simd) => simd.vectorize(work),
        None => work(),
    }
}

fn argmax(scores: &[f32]) -> Result<usize> {
    let best = vectorized(
        #[inline(always)]
        || scores.iter().fold(0, |best, &score| order_key(score).max(best)),
    );
    scores
        .iter()
        .position(|&score| order_key(score) == best)
        .filter(|&id| is_finite(scores[id]))
        .ok_or_else(numerical_error)
}

/// Sets each score's mass, 0 below `lowest_gap`, and returns their total.
fn weigh(scores: &[f32], best: f32, inverse_temperature: f32, lowest_gap: f32, masses: &mut Vec<u32>) -> u64 {
    masses.resize(scores.len(), 0);
    vectorized(
        #[inline(always)]
        || {
            for (mass, &score) in masses.iter_mut().zip(scores) {
                let gap = gap(score, best);
                *mass = gap_mass(gap, inverse_temperature) * u32::from(gap >= lowest_gap);
            }
            masses.iter().map(|&mass| u64::from(mass)).sum()
        },
    )
}

/// Leaves the inverted ranks of the best `count` scores, in no order.
fn keep_best(scores: &[f32], count: usize, ranks: &mut Vec<u64>) {
    ranks.clear();
    ranks.extend(scores.iter().enumerate().map(|(id, &score)| !rank(score, id)));
    if count < ranks.len() {
        ranks.select_nth_unstable(count);
        ranks.truncate(count);
    }
}
