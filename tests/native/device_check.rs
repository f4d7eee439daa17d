//! The check at load, against kernels that are made wrong on purpose.

use crate::support::*;
use samebit::backend::gpu::{Adapter, DeviceOptions};
use samebit::check::{Verdict, suite};
use samebit::{Engine, ErrorCode, Route};
use serde_json::json;

/// What compilers and GPUs really do: each changes only last bits.
const SLIGHT: [(&str, &str, &str); 5] = [
    (
        "for (var part = 0u; part < PARTS; part++) {\n        total",
        "for (var part = 7u; part < PARTS; part--) {\n        total",
        "ffn_down",
    ),
    (
        "mul(integer_dot(weights, at), mul(weights.scale, bitcast<f32>(operands[at + 2u].x)))",
        "mul(mul(integer_dot(weights, at), weights.scale), bitcast<f32>(operands[at + 2u].x))",
        "attn_q",
    ),
    ("return pin(pin(a) * pin(b));", "return bitcast<f32>(bitcast<u32>(a * b) & ~1u);", "matmul"),
    ("let inverse = reciprocal(total);", "let inverse = 1.0 / total;", "attention"),
    ("let decay = exact_exp(-abs(x));", "let decay = exp(-abs(x));", "gated matmul"),
];

const GROSS: [(&str, &str, &str); 5] = [
    ("dot_words(weights.values.high,", "-dot_words(weights.values.high,", "attn_q"),
    ("sub(mul(first, angle.x)", "add(mul(first, angle.x)", "attention"),
    ("tile <= position / TILE; tile++", "tile <= position / TILE; tile += 2u", "attention"),
    ("vec2(order_key(score), ~id << 8u)", "vec2(order_key(score) >> 24u, ~id << 8u)", "argmax"),
    ("fn rotated(", "fn does not compile(", "the GPU reported an error"),
];

async fn load_edited(route: Route, (from, to, _): (&str, &str, &str), require_exact: bool) -> samebit::Result<Engine> {
    let options = options(route, |options| {
        options.require_exact = require_exact;
        options.testing.software_counts_as_gpu = true;
        options.testing.device.shader_edit = Some((from.to_owned(), to.to_owned()));
    });
    samebit::load(&model("tiny"), options, |_| {}).await
}

#[tokio::test]
async fn a_sound_gpu_is_exact_and_auto_passes_over_a_software_one() {
    let gpu = tiny(Route::Gpu).await;
    assert!(gpu.info().exact && gpu.info().check_ms > 0.0);
    assert_eq!(gpu.info().system_fingerprint, tiny(Route::Cpu).await.info().system_fingerprint);
    let (auto, is_software) = (tiny(Route::Auto).await, Adapter::find().await.unwrap().is_software());
    assert_eq!((auto.info().route == Route::Cpu, auto.info().reason.contains("software")), (is_software, is_software));
}

#[tokio::test]
async fn a_slightly_wrong_kernel_runs_as_inexact_with_a_fingerprint_of_its_own() {
    let mut fingerprints = vec![tiny(Route::Cpu).await.info().system_fingerprint.clone()];
    for edit in SLIGHT {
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
    let target = gpu(DeviceOptions { shader_edit: Some((from.to_owned(), to.to_owned())), ..Default::default() }).await;
    let case = suite().unwrap().into_iter().find(|case| case.name.starts_with("attention")).unwrap();
    let verdict = case.run(&target).await.unwrap();
    assert!(
        matches!(&verdict, Verdict::Close { place, .. } if place.starts_with("attention over KV cache 0")),
        "{verdict:?}"
    );
}
