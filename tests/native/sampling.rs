//! The sampler against distributions and penalties that are worked out here in f64.

use crate::support::*;
use samebit::backend::gpu::DeviceOptions;
use samebit::backend::{Driver, Target};
use samebit::check::PickCase;
use samebit::exact::Random;
use samebit::request::Request;
use samebit::sample::{Sampler, logprob};
use samebit::{Endpoint, Route, SamplerPlace, normalize};
use serde_json::{Value, json};

struct Bench {
    backend: Driver,
    logits: Vec<f32>,
}

impl Bench {
    async fn new(logits: Vec<f32>, target: &Target) -> Self {
        let backend = PickCase::argmax(logits.len()).load(target).await.unwrap();
        Self { backend, logits }
    }

    fn sampler(&self, body: &Value, seed: u64) -> Sampler {
        let request =
            Request::parse(Endpoint::Text, &normalize(with(json!({ "prompt": "" }), body.clone())), self.logits.len());
        Sampler::new(&request.unwrap().sampling, seed, 0, self.logits.len())
    }

    /// Varies both the seed and the position, as requests do.
    async fn draws(&mut self, body: &Value, count: usize) -> Vec<usize> {
        let mut tokens = Vec::new();
        for draw in 0..count {
            let mut sampler = self.sampler(body, draw as u64 / 20);
            tokens.push(
                self.backend.pick_from(&self.logits, sampler.pick(&[0; 20][..draw % 20])).await.unwrap().token as usize,
            );
        }
        tokens
    }
}

/// llama-server's order: top-k, top-p, min-p, then the temperature.
fn distribution(logits: &[f32], body: &Value) -> Vec<f64> {
    let setting = |name: &str, default: f64| body[name].as_f64().unwrap_or(default);
    let mut ids: Vec<usize> = (0..logits.len()).collect();
    ids.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
    ids.truncate(setting("top_k", 1e9) as usize);
    let weight = |id: usize| f64::from(logits[id]).exp();
    let (total, best, mut before) = (ids.iter().map(|&id| weight(id)).sum::<f64>(), weight(ids[0]), 0.0);
    let mut probabilities = vec![0.0; logits.len()];
    for id in ids {
        if before <= setting("top_p", 1.0) * total && weight(id) >= setting("min_p", 0.0) * best {
            probabilities[id] = weight(id).powf(1.0 / setting("temperature", 1.0));
        }
        before += weight(id);
    }
    let total: f64 = probabilities.iter().sum();
    probabilities.iter().map(|weight| weight / total).collect()
}

/// Pearson's test, at a bound that a sound sampler passes but for one time in ten thousand.
fn fits(draws: &[usize], probabilities: &[f64], bin_of: impl Fn(usize) -> usize) -> bool {
    let mut bins = std::collections::BTreeMap::<usize, (f64, f64)>::new();
    for (id, probability) in probabilities.iter().enumerate().filter(|(_, probability)| **probability > 0.0) {
        bins.entry(bin_of(id)).or_default().0 += probability * draws.len() as f64;
    }
    draws.iter().for_each(|&id| bins.entry(bin_of(id)).or_default().1 += 1.0);
    let statistic: f64 = bins.values().map(|(expected, seen)| (seen - expected).powi(2) / expected).sum();
    let freedom = (bins.len() - 1) as f64;
    draws.iter().all(|&id| probabilities[id] > 0.0) && statistic <= freedom + 4.0 * (2.0 * freedom).sqrt() + 9.0
}

#[tokio::test]
async fn draws_follow_the_distribution_that_was_asked_for() {
    let mut random = Random::new(3);
    let logits: Vec<f32> = (0..24).map(|_| 1.5 * random.signed_unit()).collect();
    for (target, count) in [(CPU, 40_000), (gpu(DeviceOptions::default()).await, 600)] {
        let mut bench = Bench::new(logits.clone(), &target).await;
        for body in [
            json!({}),
            json!({ "temperature": 0.6 }),
            json!({ "temperature": 2, "top_k": 7 }),
            json!({ "temperature": 1.7, "top_p": 0.6 }),
            json!({ "temperature": 0.5, "min_p": 0.3 }),
            json!({ "temperature": 1.3, "top_k": 12, "top_p": 0.9, "min_p": 0.4 }),
            json!({ "top_p": 0, "min_p": 1 }),
        ] {
            assert!(fits(&bench.draws(&body, count).await, &distribution(&logits, &body), |id| id), "{body}");
        }
    }
    let draws = Bench::new(logits.clone(), &CPU).await.draws(&json!({}), 40_000).await;
    assert!(!fits(&draws, &distribution(&logits, &json!({ "temperature": 0.9 })), |id| id), "the test can fail");
}

#[tokio::test]
async fn flat_logits_over_a_large_vocabulary_are_drawn_evenly() {
    let logits = vec![-3.5; 262_147];
    for (target, count, bins) in
        [(CPU, rounds(200, 2000), rounds(8, 64)), (gpu(DeviceOptions::default()).await, rounds(24, 120), rounds(2, 8))]
    {
        let mut bench = Bench::new(logits.clone(), &target).await;
        for (body, kept) in
            [(json!({}), logits.len()), (json!({ "top_p": 0.5 }), 131_074), (json!({ "top_k": 100_000 }), 100_000)]
        {
            let (draws, probabilities) = (bench.draws(&body, count).await, distribution(&logits, &body));
            assert!(
                fits(&draws, &probabilities, |id| id * bins / kept) && fits(&draws, &probabilities, |id| id % bins),
                "{body}"
            );
        }
    }
}

#[tokio::test]
async fn logprobs_are_the_log_softmax_of_the_raw_logits() {
    let mut random = Random::new(4);
    let logits: Vec<f32> = (0..151_936).map(|_| 14.0 * random.signed_unit().powi(9)).collect();
    let total = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln();
    let mut bench = Bench::new(logits.clone(), &CPU).await;
    let mut sampler = bench.sampler(&json!({ "logprobs": 20, "temperature": 0.3, "logit_bias": { "5": 100 } }), 0);
    let picked = bench.backend.pick_from(&logits, sampler.pick(&[0])).await.unwrap();
    assert_eq!((picked.token, picked.top_count), (5, 20));
    for (id, logit) in picked.top.into_iter().chain([(picked.token, picked.logit)]) {
        assert!((f64::from(logprob(&picked, logit)) - (f64::from(logits[id as usize]) - total)).abs() < 2e-6);
    }
}

#[tokio::test]
async fn penalties_and_bias_apply_before_the_argmax() {
    for target in [CPU, gpu(DeviceOptions::default()).await] {
        for (logits, settings, prompt, expected) in [
            ([4.0, 3.0, 1.3], json!({ "logit_bias": { "2": 2.8 } }), 0, [2, 2, 2, 2, 2]),
            // 4 3 1.3, then 2.5 3 1.3, then 2.5 1.5 1.3 for good. The prompt does not count.
            ([4.0, 3.0, 1.3], json!({ "presence_penalty": 1.5 }), 0, [0, 1, 0, 0, 0]),
            // 4 3 1.3, 2.5 3, 2.5 1.5, 1 1.5, then 1 0 1.3.
            ([4.0, 3.0, 1.3], json!({ "frequency_penalty": 1.5 }), 0, [0, 1, 0, 1, 2]),
            // The prompt counts: 1 3 1.3, then 1 0.75 1.3, then 1 0.75 0.325.
            ([4.0, 3.0, 1.3], json!({ "repeat_penalty": 4 }), 0, [1, 2, 0, 0, 0]),
            ([4.0, 3.0, 1.3], json!({ "repeat_penalty": 4, "repeat_last_n": 1 }), 0, [1, 0, 1, 0, 1]),
            // A negative logit is multiplied: -1 -2 -12, then -4 -2 -12, then -4 -8 -12.
            ([-1.0, -2.0, -3.0], json!({ "repeat_penalty": 4 }), 2, [0, 1, 0, 0, 0]),
        ] {
            let mut bench = Bench::new(logits.to_vec(), &target).await;
            let (mut sampler, mut tokens) =
                (bench.sampler(&with(settings.clone(), json!({ "temperature": 0 })), 0), vec![prompt]);
            for _ in expected {
                let token = bench.backend.pick_from(&logits, sampler.pick(&tokens)).await.unwrap().token;
                sampler.accept(token);
                tokens.push(token);
            }
            assert_eq!(tokens[1..], expected, "{settings}");
        }
    }
}

#[tokio::test]
async fn the_cpu_can_sample_for_a_model_on_the_gpu() {
    let settings = json!({ "temperature": 0.9, "top_k": 30, "top_p": 0.9, "seed": 5, "frequency_penalty": 0.5, "top_logprobs": 3 });
    let expected = chat(&tiny(Route::Cpu).await, ask("the cat", settings.clone())).await;
    let broken = |from: &str, to: &str| vec![(from.to_owned(), to.to_owned())];
    for (sampler, edit, place, reason) in [
        (SamplerPlace::Auto, vec![], Route::Gpu, ""),
        (SamplerPlace::Cpu, vec![], Route::Cpu, ""),
        (
            SamplerPlace::Auto,
            broken("var run = lane / RUN + 1u;", "var run = RUN;"),
            Route::Cpu,
            "sampler failed the device check",
        ),
        (SamplerPlace::Auto, broken("fn total_weight()", "fn does not compile"), Route::Cpu, "the CPU samples"),
    ] {
        let engine = load(&model("tiny"), Route::Gpu, |options| {
            (options.sampler, options.testing.device.shader_edits) = (sampler, edit)
        })
        .await;
        let (info, before) = (engine.info(), engine.counters().bytes_read_back);
        assert!(
            (info.route, info.sampler, info.exact) == (Route::Gpu, place, true) && info.reason.contains(reason),
            "{info:?}"
        );
        assert_eq!(chat(&engine, ask("the cat", settings.clone())).await["choices"], expected["choices"]);
        assert_eq!(engine.counters().bytes_read_back - before >= 8 * 4 * 352, place == Route::Cpu);
    }
}

#[tokio::test]
async fn requests_without_a_seed_differ_and_spare_rows_are_never_chosen() {
    for route in ROUTES {
        let engine = load(&model("ragged"), route, |_| {}).await;
        let request = ask("the cat", json!({ "temperature": 2, "max_tokens": 150, "top_logprobs": 20 }));
        let (first, second) = (chat(&engine, request.clone()).await, chat(&engine, request).await);
        assert_ne!(ids(&first), ids(&second));
        let listed = entries(&first).iter().flat_map(|entry| list(&entry["top_logprobs"]).iter().chain([entry]));
        assert!(listed.map(|entry| entry["id"].as_u64().unwrap()).all(|id| id < 352));
    }
}
