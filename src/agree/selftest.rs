//! Cases whose metrics were worked out on paper, so that anyone can see the tool tell equal from unequal.

use super::metrics::{MatchBy, Metrics};
use super::token::Token;
use super::{Recording, Report, Settings, Thresholds};
use serde_json::json;

fn token(id: u32, logprob: f64) -> Token {
    Token { id: Some(id), text: format!("t{}", id % 100), logprob, top: Vec::new() }
}

fn metrics(first: &[&[(u32, f64)]], second: &[&[(u32, f64)]], match_by: MatchBy) -> Metrics {
    let answers = |run: &[&[(u32, f64)]]| -> Vec<Vec<Token>> {
        run.iter().map(|answer| answer.iter().map(|&(id, logprob)| token(id, logprob)).collect()).collect()
    };
    let (first, second) = (answers(first), answers(second));
    let [first, second] = [&first, &second].map(|run| run.iter().map(Vec::as_slice).collect::<Vec<_>>());
    Metrics::new(&first, &second, match_by)
}

/// One common token with these alternatives, given by id and probability.
fn with_alternatives(first: &[(u32, f64)], second: &[(u32, f64)]) -> Metrics {
    let answer = |top: &[(u32, f64)]| {
        [Token { top: top.iter().map(|&(id, p)| token(id, libm::log(p))).collect(), ..token(1, -1.0) }]
    };
    Metrics::new(&[&answer(first)], &[&answer(second)], MatchBy::Id)
}

/// Each case's name, and whether it came out as it should.
pub fn selftest() -> Vec<(&'static str, bool)> {
    let passes = |metrics: &Metrics| Thresholds::default().objection(metrics).is_none();
    let figures = |m: &Metrics| (m.aligned, m.common_tokens, [m.token_match, m.exact_bit, m.max_delta, m.mean_delta]);
    let answer: &[_] = &[(1, -0.5), (2, -1.0), (3, -2.0), (4, -0.25)];

    let equal = metrics(&[answer], &[answer], MatchBy::Id);
    // 4 + 1 positions align. Token 3 differs, so 4 are common; their deltas are 0, 0.5, 0.25 and 0.
    let other: &[_] = &[(1, -0.5), (2, -1.5), (9, -2.0), (4, -0.5)];
    let unequal = metrics(&[answer, &[(7, -3.0)]], &[other, &[(7, -3.0), (8, -1.0)]], MatchBy::Id);
    let lenient =
        |tokens, delta| Thresholds { min_token_match: Some(tokens), max_delta: Some(delta), ..Thresholds::default() };
    // The f32 after 1 is 1 + 2^-23.
    let ulp = f64::from(f32::EPSILON);
    let last_bit = metrics(&[&[(1, -1.0)]], &[&[(1, -1.0 - ulp)]], MatchBy::Id);
    let shorter = metrics(&[answer], &[&answer[..3]], MatchBy::Id);
    let disjoint = metrics(&[&[(1, -1.0)]], &[&[(2, -1.0)]], MatchBy::Id);
    let by = |match_by| metrics(&[&[(1, -1.0)]], &[&[(101, -1.0)]], match_by).token_match;
    // Over ids 1 and 2 the sides scale to (1/2, 1/2) and (1/4, 3/4): KL = ln(2)/2 + ln(2/3)/2 = ln(4/3)/2.
    let kl = with_alternatives(&[(1, 0.4), (2, 0.4), (3, 0.1)], &[(2, 0.6), (1, 0.2), (4, 0.1)]);

    let settings = Settings { prompts: vec!["a".into()], repeat: 2, ..Settings::default() };
    let reply = |logprob: f64| json!({ "choices": [{ "logprobs": { "content": [{ "id": 1, "token": "a", "logprob": logprob }] } }] });
    let mut drifting = Recording::new("drifting", None);
    let recorded = [-1.0, -1.5].into_iter().all(|logprob| drifting.record(&settings, &reply(logprob)).is_ok());
    let drift_is_found =
        Report::new(settings.clone(), vec![drifting]).compare(MatchBy::Id, &Thresholds::default()).is_ok_and(|found| {
            !found.agreed && (found.routes[0].identical, found.routes[0].max_delta) == (Some(false), Some(0.5))
        });
    let no_logprobs = json!({ "choices": [{ "logprobs": { "content": [] } }], "usage": { "completion_tokens": 3 } });

    vec![
        ("equal answers agree", figures(&equal) == (4, 4, [1.0, 1.0, 0.0, 0.0].map(Some)) && passes(&equal)),
        (
            "unequal answers: 0.8, 0.5, 0.5, 0.1875",
            figures(&unequal) == (5, 4, [0.8, 0.5, 0.5, 0.1875].map(Some)) && !passes(&unequal),
        ),
        (
            "each prompt's first divergence",
            unequal.first_divergence == [Some(2), Some(1)] && equal.first_divergence == [None],
        ),
        ("thresholds that are met", lenient(0.8, 0.5).objection(&unequal).is_none()),
        (
            "thresholds that are missed",
            [lenient(0.81, 0.5), lenient(0.8, 0.49)].iter().all(|limits| limits.objection(&unequal).is_some()),
        ),
        (
            "one last bit is a difference",
            figures(&last_bit) == (1, 1, [1.0, 0.0, ulp, ulp].map(Some)) && !passes(&last_bit),
        ),
        (
            "a shorter answer is a difference",
            figures(&shorter) == (3, 3, [1.0, 1.0, 0.0, 0.0].map(Some)) && !passes(&shorter),
        ),
        ("no common token gives no figure", figures(&disjoint) == (1, 0, [Some(0.0), None, None, None])),
        ("no common token fails any threshold", lenient(0.0, 1e9).objection(&disjoint).is_some()),
        ("matching by id and by text", (by(MatchBy::Id), by(MatchBy::Text)) == (Some(0.0), Some(1.0))),
        ("KL divergence is ln(4/3)/2", kl.mean_kl.is_some_and(|kl| (kl - 0.143_841_036_225_890).abs() < 1e-12)),
        ("other alternatives are a difference", kl.exact_bit == Some(1.0) && !passes(&kl)),
        ("a route that differs from itself", recorded && drift_is_found),
        ("empty logprobs cannot be measured", Recording::new("empty", None).record(&settings, &no_logprobs).is_err()),
    ]
}
