//! Chooses a token without sorting the vocabulary. It also stands in for a GPU's sampler that cannot be used.

use super::simd::{Lanes, Native};
use crate::backend::numerical_error;
use crate::error::Result;
use crate::exact::{adjusted, gap, gap_mass, is_finite, mass_beyond, order_key, rank, ranked_id};
use crate::plan::{Draw, Pick, Picked};
use crate::reserve::reserved;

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
        let mut scores = candidates;
        if !pick.adjustments.is_empty() || !pick.allowed.is_empty() {
            self.scores.clear();
            self.scores.extend_from_slice(candidates);
            for (scores, &word) in self.scores.chunks_mut(32).zip(&pick.allowed).filter(|(_, word)| **word != u32::MAX)
            {
                for (bit, score) in scores.iter_mut().enumerate() {
                    *score = if word >> bit & 1 == 0 { f32::NEG_INFINITY } else { *score };
                }
            }
            for change in &pick.adjustments {
                let (score, factors) =
                    (&mut self.scores[change.token as usize], [change.positive_factor, change.negative_factor]);
                *score = adjusted(*score, change.bias, factors, change.penalty);
            }
            scores = &self.scores;
        }
        let best = argmax(scores)?;
        let token =
            pick.draw.map_or(best, |draw| self::draw(scores, scores[best], draw, &mut self.masses, &mut self.ranks));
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
}

fn draw(scores: &[f32], best: f32, draw: Draw, masses: &mut Vec<u32>, ranks: &mut Vec<u64>) -> usize {
    if draw.top_k.is_none() && draw.top_p.is_none() {
        let total = weigh(scores, best, draw.inverse_temperature, draw.lowest_gap, masses);
        return place_of_mass(masses, mass_beyond(total, draw.random));
    }
    keep_best(scores, draw.top_k.map_or(scores.len(), |count| count as usize), ranks);
    let gap_of = |rank: &u64| gap(scores[ranked_id(!rank)], best);
    if let Some(fraction) = draw.top_p {
        if ranks.len() == scores.len() {
            weigh(scores, best, 1.0, f32::MIN, masses);
        } else {
            masses.resize(scores.len(), 0);
            ranks.iter().for_each(|rank| masses[ranked_id(!rank)] = gap_mass(gap_of(rank), 1.0));
        }
        keep_mass(masses, fraction, ranks);
    }
    // The draw goes through what is left in the order of the ids.
    ranks.sort_unstable_by_key(|rank| ranked_id(!rank));
    masses.clear();
    masses.extend(
        ranks.iter().map(gap_of).map(|gap| gap_mass(gap, draw.inverse_temperature) * u32::from(gap >= draw.lowest_gap)),
    );
    let total = masses.iter().map(|&mass| u64::from(mass)).sum();
    ranked_id(!ranks[place_of_mass(masses, mass_beyond(total, draw.random))])
}

/// Where the running total reaches `wanted`.
fn place_of_mass(masses: &[u32], wanted: u64) -> usize {
    let mut running = 0;
    let short_of_wanted = masses.iter().take_while(|&&mass| {
        running += u64::from(mass);
        running < wanted
    });
    short_of_wanted.count()
}

/// Leaves the fewest of the best that have more than `fraction` / 2^32 of the mass.
fn keep_mass(masses: &[u32], fraction: u32, ranks: &mut Vec<u64>) {
    let total = |ranks: &[u64]| ranks.iter().map(|rank| u64::from(masses[ranked_id(!rank)])).sum::<u64>();
    let (mut wanted, mut open) = (mass_beyond(total(ranks), fraction), 0..ranks.len());
    // Halving around a median finds where the running mass arrives, in linear time.
    while open.len() > 1 {
        let middle = open.start + open.len() / 2;
        ranks[open.clone()].select_nth_unstable(open.len() / 2);
        match total(&ranks[open.start..middle]) {
            mass if mass >= wanted => open.end = middle,
            mass => (wanted, open.start) = (wanted - mass, middle),
        }
    }
    ranks.truncate(open.end);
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
    // Comparing is vectorised and searching is not, so only the best run is searched.
    const RUN: usize = 256;
    let (best, start) = vectorized(
        #[inline(always)]
        || {
            let mut found = (0, 0);
            for (index, run) in scores.chunks(RUN).enumerate() {
                let best = run.iter().fold(0, |best, &score| order_key(score).max(best));
                if best > found.0 {
                    found = (best, index * RUN);
                }
            }
            found
        },
    );
    (start..scores.len())
        .find(|&id| order_key(scores[id]) == best)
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

/// Leaves the inverted ranks of the best `count` scores, in no order. `count` is at least 1.
fn keep_best(scores: &[f32], count: usize, ranks: &mut Vec<u64>) {
    // Returns the worst score that is kept; no later one that is not above it can get in.
    let cut = |ranks: &mut Vec<u64>| {
        let worst = *ranks.select_nth_unstable(count - 1).1;
        ranks.truncate(count);
        scores[ranked_id(!worst)]
    };
    let mut floor = None;
    ranks.clear();
    for (id, &score) in scores.iter().enumerate() {
        if floor.is_none_or(|floor| score > floor) {
            ranks.push(!rank(score, id));
            if ranks.len() / 2 > count {
                floor = Some(cut(ranks));
            }
        }
    }
    if ranks.len() > count {
        cut(ranks);
    }
}
