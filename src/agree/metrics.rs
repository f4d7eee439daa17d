//! How far two runs of the same prompts agree.

use super::token::Token;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum MatchBy {
    Id,
    /// For servers that give no ids.
    Text,
}

impl MatchBy {
    fn same(self, a: &Token, b: &Token) -> bool {
        if self == Self::Id { a.id.is_some() && a.id == b.id } else { a.text == b.text }
    }
}

/// Answers are aligned by index, up to the shorter. A figure with nothing to be taken over is `None`, never 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Metrics {
    pub aligned: usize,
    /// Aligned positions with equal tokens.
    pub common_tokens: usize,
    pub token_match: Option<f64>,
    pub lengths_equal: bool,
    /// These four are over the common tokens.
    pub exact_bit: Option<f64>,
    pub max_delta: Option<f64>,
    pub mean_delta: Option<f64>,
    pub mean_kl: Option<f64>,
    /// Whether the common tokens' alternatives have equal bits too, as far as both list them.
    pub alternatives_equal: bool,
    /// For each prompt, the first position where the tokens differ or one answer has ended.
    pub first_divergence: Vec<Option<usize>>,
}

fn same_bits(a: &Token, b: &Token) -> bool {
    // Adding 0 makes -0 into +0: JSON writers differ on which they keep.
    (a.logprob as f32 + 0.0).to_bits() == (b.logprob as f32 + 0.0).to_bits()
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

impl Metrics {
    pub(super) fn new(first: &[&[Token]], second: &[&[Token]], match_by: MatchBy) -> Self {
        let answers = || first.iter().zip(second);
        let aligned = || answers().flat_map(|(a, b)| a.iter().zip(*b));
        let common = || aligned().filter(|(a, b)| match_by.same(a, b));
        let deltas = || common().map(|(a, b)| (a.logprob - b.logprob).abs());
        let divergence = |(a, b): (&&[Token], &&[Token])| {
            let agreed = a.iter().zip(*b).take_while(|(a, b)| match_by.same(a, b)).count();
            (agreed < a.len().max(b.len())).then_some(agreed)
        };
        let mut alternatives = common().flat_map(|(a, b)| a.top.iter().zip(&b.top));
        Self {
            aligned: aligned().count(),
            common_tokens: common().count(),
            token_match: mean(aligned().map(|(a, b)| match_by.same(a, b).into())),
            lengths_equal: answers().all(|(a, b)| a.len() == b.len()),
            exact_bit: mean(common().map(|(a, b)| same_bits(a, b).into())),
            max_delta: deltas().reduce(f64::max),
            mean_delta: mean(deltas()),
            mean_kl: mean(common().filter_map(|(a, b)| divergence_of_top(a, b, match_by))),
            alternatives_equal: alternatives.all(|(a, b)| (a.id == b.id || a.text == b.text) && same_bits(a, b)),
            first_divergence: answers().map(divergence).collect(),
        }
    }

    pub fn is_identical(&self) -> bool {
        self.lengths_equal && self.token_match == Some(1.0) && self.exact_bit == Some(1.0) && self.alternatives_equal
    }
}

/// KL(a || b) over the alternatives that both list, each side scaled to sum to 1 over them.
fn divergence_of_top(a: &Token, b: &Token, match_by: MatchBy) -> Option<f64> {
    let mut unmatched: Vec<&Token> = b.top.iter().collect();
    let shared = a.top.iter().filter_map(|ours| {
        let place = unmatched.iter().position(|theirs| match_by.same(ours, theirs))?;
        Some([ours.logprob, unmatched.remove(place).logprob])
    });
    let shared: Vec<[f64; 2]> = shared.collect();
    let log_total = |side: usize| {
        let largest = shared.iter().map(|pair| pair[side]).reduce(f64::max)?;
        Some(largest + libm::log(shared.iter().map(|pair| libm::exp(pair[side] - largest)).sum()))
    };
    let totals = [log_total(0)?, log_total(1)?];
    let terms =
        shared.iter().map(|pair| (pair[0] - totals[0], pair[1] - totals[1])).map(|(p, q)| libm::exp(p) * (p - q));
    Some(terms.sum::<f64>().max(0.0))
}
