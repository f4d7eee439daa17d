//! Every route against itself and against every other, and the verdict.

use super::Recording;
use super::metrics::{MatchBy, Metrics};
use crate::error::{Result, bail};
use serde::Serialize;

/// With none set, tokens, lengths and bits must all be equal.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), derive(clap::Args))]
pub struct Thresholds {
    /// Accept this share of equal tokens, and answers of other lengths
    #[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), arg(long, value_name = "SHARE"))]
    pub min_token_match: Option<f64>,
    /// Accept this share of equal logprob bits
    #[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), arg(long, value_name = "SHARE"))]
    pub min_exact_bit: Option<f64>,
    /// Accept logprobs that differ by up to this much
    #[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), arg(long, value_name = "DELTA"))]
    pub max_delta: Option<f64>,
    /// Accept logprobs that differ by up to this much on average
    #[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), arg(long, value_name = "DELTA"))]
    pub max_mean_delta: Option<f64>,
}

impl Thresholds {
    /// Why two runs do not agree well enough, if they do not.
    pub(super) fn objection(&self, metrics: &Metrics) -> Option<String> {
        let (Some(tokens), Some(bits), Some(max), Some(mean)) =
            (metrics.token_match, metrics.exact_bit, metrics.max_delta, metrics.mean_delta)
        else {
            return Some("no common token, so no logprob could be compared".to_owned());
        };
        let strict_bits = self.min_exact_bit.or(self.max_delta).or(self.max_mean_delta).is_none();
        let least_tokens = self.min_token_match.unwrap_or(1.0);
        let least_bits = self.min_exact_bit.unwrap_or(strict_bits.into());
        let objections = [
            (tokens >= least_tokens, format!("token match {tokens:.3} is below {least_tokens}")),
            (metrics.lengths_equal || least_tokens < 1.0, "answers differ in length".to_owned()),
            (bits >= least_bits, format!("exact-bit {bits:.3} is below {least_bits}")),
            (metrics.alternatives_equal || !strict_bits, "top logprobs differ".to_owned()),
            (self.max_delta.is_none_or(|limit| max <= limit), format!("max |Δlogp| {max:.3e} is over its limit")),
            (
                self.max_mean_delta.is_none_or(|limit| mean <= limit),
                format!("mean |Δlogp| {mean:.3e} is over its limit"),
            ),
        ];
        let objections: Vec<_> = objections.into_iter().filter_map(|(holds, why)| (!holds).then_some(why)).collect();
        (!objections.is_empty()).then(|| objections.join("; "))
    }
}

#[derive(Serialize)]
pub struct Comparison {
    pub agreed: bool,
    /// Empty if agreed.
    pub failures: Vec<String>,
    pub match_by: MatchBy,
    pub thresholds: Thresholds,
    pub routes: Vec<RouteSummary>,
    pub pairs: Vec<Pair>,
}

#[derive(Serialize)]
pub struct RouteSummary {
    pub label: String,
    pub repeats: usize,
    /// These two compare the first run with each other one; `None` with a single run.
    pub identical: Option<bool>,
    pub max_delta: Option<f64>,
    /// In one run.
    pub tokens: usize,
}

/// The first runs of two routes.
#[derive(Serialize)]
pub struct Pair {
    pub first: String,
    pub second: String,
    #[serde(flatten)]
    pub metrics: Metrics,
}

impl Comparison {
    pub(super) fn new(recordings: &[Recording], match_by: MatchBy, thresholds: &Thresholds) -> Result<Self> {
        if recordings.is_empty() {
            bail!(InvalidOption, "there is no route to measure");
        }
        let (mut routes, mut pairs, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for route in recordings {
            let first = route.run(0);
            let repeats: Vec<_> =
                (1..route.repeats()).map(|repeat| Metrics::new(&first, &route.run(repeat), match_by)).collect();
            let objection = repeats.iter().find_map(|metrics| thresholds.objection(metrics));
            failures.extend(objection.map(|why| format!("{}, run to run: {why}", route.label)));
            routes.push(RouteSummary {
                label: route.label.clone(),
                repeats: route.repeats(),
                identical: (!repeats.is_empty()).then(|| repeats.iter().all(Metrics::is_identical)),
                max_delta: repeats.iter().filter_map(|metrics| metrics.max_delta).reduce(f64::max),
                tokens: first.iter().map(|answer| answer.len()).sum(),
            });
        }
        for (index, first) in recordings.iter().enumerate() {
            for second in &recordings[index + 1..] {
                let metrics = Metrics::new(&first.run(0), &second.run(0), match_by);
                failures.extend(
                    thresholds
                        .objection(&metrics)
                        .map(|why| format!("{} against {}: {why}", first.label, second.label)),
                );
                pairs.push(Pair { first: first.label.clone(), second: second.label.clone(), metrics });
            }
        }
        Ok(Self { agreed: failures.is_empty(), failures, match_by, thresholds: thresholds.clone(), routes, pairs })
    }
}
