//! The check at load, against kernels that are made wrong on purpose.

use crate::support::*;
use samebit::backend::Target;
use samebit::backend::gpu::{Adapter, DeviceOptions};
use samebit::check::{Verdict, suite};
use samebit::{Engine, ErrorCode, Route};
use serde_json::json;

/// What compilers and GPUs really do: each changes only last bits.
const SLIGHT: [(&str, &str, &str); 5] = [
    ("part_sums[(first_part + part) * BLOCK", "part_sums[(first_part + 7u - part) * BLOCK", "attn_q"),
    (
        "mul(product.value, mul(factors.x, activation_scale))",
        "mul(mul(product.value, factors.x), activation_scale)",
        "attn_q",
    ),
    ("return pin(pin(a) * pin(b));", "return bitcast<f32>(bitcast<u32>(a * b) & ~1u);", "matmul"),
    ("mul(value, reciprocal(total))", "value / total", "attention"),
    ("let decay = exact_exp(-abs(x));", "let decay = exp(-abs(x));", "gated matmul"),
];

const GROSS: [(&str, &str, &str); 5] = [
    ("add_dot(partial.first, w, a)", "add_dot(partial.first, w.yxzw, a)", "attn_q"),
    ("sub(mul(first, angle.x)", "add(mul(first, angle.x)", "attention"),
    // Only a head of more than 128 elements takes a thread through this loop twice.
    (
        "pair < params.pairs; pair += TILE) {\n        partials",
        "pair < 64u; pair += TILE) {\n        partials",
        "attention",
    ),
    ("vec2(order_key(score), ~id << 8u)", "vec2(order_key(score) >> 24u, ~id << 8u)", "argmax"),
    ("fn rotated(", "fn does not compile(", "the GPU reported an error"),
];

async fn load_edited(route: Route, (from, to, _): (&str, &str, &str), require_exact: bool) -> samebit::Result<Engine> {
    let options = options(route, |options| {
        options.require_exact = require_exact;
        options.testing.device.keeps_variants = true;
        options.testing.software_counts_as_gpu = true;
        options.testing.device.shader_edits = vec![(from.to_owned(), to.to_owned())];
    });
    samebit::load(&model("tiny"), options, |_| {}).await
}

#[tokio::test]
async fn a_sound_gpu_is_exact_and_auto_passes_over_a_software_one() {
    let gpu = tiny(Route::Gpu).await;
    assert!(gpu.info().exact && gpu.info().check_ms > 0.0);
    assert_eq!(gpu.counters().readbacks, 2, "one for the whole check, and one that confirms the weights");
    assert_eq!(gpu.info().system_fingerprint, tiny(Route::Cpu).await.info().system_fingerprint);
    let (auto, is_software) = (tiny(Route::Auto).await, Adapter::find().await.unwrap().is_software());
    assert_eq!((auto.info().route == Route::Cpu, auto.info().reason.contains("software")), (is_software, is_software));
}

#[tokio::test]
async fn a_slightly_wrong_kernel_runs_as_inexact_with_a_fingerprint_of_its_own() {
    let mut fingerprints = vec![tiny(Route::Cpu).await.info().system_fingerprint.clone()];
    for edit in SLIGHT.into_iter().take(rounds(2, 5)) {
        let engine = load_edited(Route::Auto, edit, false).await.unwrap();
        let info = engine.info();
        assert!(info.route == Route::Gpu && !info.exact && info.reason.contains(edit.2), "{edit:?}: {info:?}");
        assert!(!fingerprints.contains(&info.system_fingerprint));
        assert_eq!(chat(&engine, ask("hi", json!({}))).await["system_fingerprint"], info.system_fingerprint);
        fingerprints.push(info.system_fingerprint.clone());
    }
    let fallen_back = load_edited(Route::Auto, SLIGHT[0], true).await.unwrap();
    let info = fallen_back.info();
    assert!(info.route == Route::Cpu && info.exact && info.reason.contains("exact results were required"), "{info:?}");
    assert_eq!(load_edited(Route::Gpu, SLIGHT[0], true).await.err().unwrap().code, ErrorCode::GpuUnavailable);
}

#[tokio::test]
async fn a_reply_has_the_fingerprint_of_the_route_that_made_it() {
    let engine = load_edited(Route::Auto, SLIGHT[0], false).await.unwrap();
    let inexact = engine.info().system_fingerprint.clone();
    let mut waiting = engine.create(samebit::Endpoint::Chat, ask("hi", json!({}))).unwrap();
    for _ in 0..3 {
        engine.lose_gpu();
        chat(&engine, ask("hi", json!({ "max_tokens": 1 }))).await;
    }
    assert!(engine.info().route == Route::Cpu && engine.info().system_fingerprint != inexact);
    assert_eq!(waiting.whole().await.unwrap()["system_fingerprint"], engine.info().system_fingerprint);
}

#[tokio::test]
async fn a_very_wrong_kernel_sends_the_model_to_the_cpu_with_a_reason() {
    let expected = chat(&tiny(Route::Cpu).await, ask("hi", json!({}))).await;
    for edit in GROSS {
        let engine = load_edited(Route::Auto, edit, false).await.unwrap();
        let info = engine.info();
        assert!(info.route == Route::Cpu && info.exact && info.reason.contains(edit.2), "{edit:?}: {info:?}");
        assert_eq!(chat(&engine, ask("hi", json!({}))).await["choices"], expected["choices"]);
    }
    let error = load_edited(Route::Gpu, GROSS[0], false).await.err().unwrap();
    assert!(error.code == ErrorCode::GpuUnavailable && error.message.contains("failed the device check"), "{error}");
}

#[tokio::test]
async fn the_full_comparison_names_the_first_op_that_differs() {
    let (from, to, _) = SLIGHT[3];
    let target = gpu_with(&[(from, to)]).await;
    let case = suite().unwrap().into_iter().find(|case| case.name.starts_with("attention")).unwrap();
    let verdict = case.run(&target).await.unwrap();
    assert!(
        matches!(&verdict, Verdict::Close { place, .. } if place.starts_with("attention over KV cache 0")),
        "{verdict:?}"
    );
}

async fn gpu_with(edits: &[(&str, &str)]) -> Target {
    let shader_edits = edits.iter().map(|&(from, to)| (from.to_owned(), to.to_owned())).collect();
    gpu(DeviceOptions { shader_edits, ..Default::default() }).await
}

async fn verdict_of(name: &str, target: &Target) -> Verdict {
    suite().unwrap().into_iter().find(|case| case.name == name).unwrap().run(target).await.unwrap()
}

#[tokio::test]
async fn a_wrong_argmax_does_not_hide_the_op_that_differed_first() {
    let target =
        gpu_with(&[(SLIGHT[1].0, SLIGHT[1].1), ("picked.token = ranked_id(best);", "picked.token = 0u;")]).await;
    let verdict = verdict_of("Q8_0, Ordinary values", &target).await;
    assert!(matches!(&verdict, Verdict::Wrong { place } if place.contains("attn_q")), "{verdict:?}");
}

#[tokio::test]
async fn a_kernel_that_does_nothing_fails_even_the_case_whose_results_are_all_zeros() {
    let target = gpu_with(&[("if !place.exists {", "if true {")]).await;
    assert!(matches!(verdict_of("IQ4_XS, Tiny values", &target).await, Verdict::Wrong { .. }));
}

#[tokio::test]
async fn a_gpu_that_is_close_but_does_not_repeat_itself_is_refused() {
    // As with a race, the last bit depends on what the memory held before.
    let racy = "output[at] = bitcast<f32>(bitcast<u32>(value) ^ (bitcast<u32>(output[at]) >> 31u));";
    let error = load_edited(Route::Gpu, ("output[at] = value;", racy, ""), false).await.err().unwrap();
    assert!(error.message.contains("attention") && error.message.contains("changes from run to run"), "{error}");
}
