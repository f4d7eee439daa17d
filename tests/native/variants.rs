//! The variants of the GPU's kernels: each has the pinned bits, and can be forced, chosen by timing, or fallen back from.

use crate::pinned::assert_sample_exact;
use crate::support::*;
use samebit::backend::gpu::DeviceOptions;
use samebit::load::Placer;
use samebit::{Engine, ErrorCode, Route};
use serde_json::json;

async fn assert_variants_exact(kernels: &str) {
    assert_sample_exact(gpu(DeviceOptions { forced: kernels.parse().unwrap(), ..Default::default() }).await).await;
}

#[tokio::test]
async fn the_variants_of_a_large_hardware_gpu_have_the_pinned_bits() {
    assert_variants_exact("dot=packed,row=32,tile=64,staged=2").await;
}

#[tokio::test]
async fn float_dots_small_tiles_and_halves_by_hand_have_the_pinned_bits() {
    assert_variants_exact("dot=float,halves=manual,row=32,tile=32,staged=2").await;
}

async fn assert_answers_as_the_cpu(engine: &Engine, name: &str) {
    let request = ask(&"it is raining, 12 ".repeat(9), json!({ "top_logprobs": 3 }));
    let expected = chat(&load(&model(name), Route::Cpu, |_| {}).await, request.clone()).await;
    assert!(engine.info().exact, "{:?}", engine.info());
    assert_eq!(chat(engine, request).await["choices"], expected["choices"]);
}

#[tokio::test]
async fn forced_variants_show_in_the_info_and_wrong_ones_are_refused() {
    let kernels = "dot=float,halves=manual,row=32,tile=32,staged=5";
    let engine = load(&model("tiny"), Route::Gpu, |options| options.kernels = Some(kernels.to_owned())).await;
    assert_eq!(engine.info().kernels.as_deref(), Some(kernels));
    assert_answers_as_the_cpu(&engine, "tiny").await;

    for (kernels, code) in [("tile=33", ErrorCode::InvalidOption), ("dot=packed", ErrorCode::GpuUnavailable)] {
        let options = options(Route::Gpu, |options| {
            options.kernels = Some(kernels.to_owned());
            options.limits = samebit::Limits::Default;
        });
        let error = samebit::load(&model("tiny"), options, |_| {}).await.err().unwrap();
        assert_eq!((error.code, error.param.as_deref()), (code, Some("kernels")), "{error}");
    }
}

#[tokio::test]
async fn timing_takes_the_variant_that_is_not_slowed_down() {
    let shape = samebit::check::Shape { width: 256, ..samebit::check::Shape::SMALLEST };
    let plan = std::rc::Rc::new(shape.plan("llama", &|_| Some(samebit::quant::Format::Q8_0)).unwrap());
    // Ten thousand rounds that change nothing, since `batch.zero` is 0.
    let slowed =
        "var n = sum; for (var i = 0u; i < 10000u; i++) { n = n ^ i32(u32(n * n) & batch.zero); } return whole(n);";
    let options = options(Route::Gpu, |options| {
        options.kernels = Some("row=8,tile=32".to_owned());
        options.testing.batch = Some(17);
        options.testing.device.times_software = true;
        options.testing.device.shader_edits = vec![("return whole(sum);".to_owned(), slowed.to_owned())];
    });
    let (settings, platform) = (&shape.settings("llama"), samebit::native::PLATFORM);
    let placer = Placer { plan: &plan, settings, context: 32, options: &options, platform, on_compiling: &|| {} };
    let placed = placer.place().await.unwrap();
    assert_eq!((placed.tuning.times.len(), placed.inexact_digest), (2, None), "{:?}", placed.tuning);
    let chosen = placed.backend.gpu().unwrap().variants.get().to_string();
    // A busy machine can upset the times, so the choice is held to those that were measured.
    let is_float_faster = placed.tuning.times[1].1 < 0.95 * placed.tuning.times[0].1;
    assert_eq!(chosen.starts_with("dot=float,halves=native"), is_float_faster, "{chosen} after {:?}", placed.tuning);
}

#[tokio::test]
async fn a_gpu_that_flushes_subnormal_halves_widens_them_by_hand() {
    let flushing = "return select(exact_half_pair(pair), vec2(0.0), abs(exact_half_pair(pair)) < vec2(0x1p-14f));";
    let engine = load(&model("tiny-q4_0.gguf"), Route::Gpu, |options| {
        options.testing.device.shader_edits = vec![("return exact_half_pair(pair);".to_owned(), flushing.to_owned())];
    })
    .await;
    assert!(engine.info().kernels.as_ref().unwrap().contains("halves=manual"), "{:?}", engine.info());
    assert_answers_as_the_cpu(&engine, "tiny-q4_0.gguf").await;
}

#[tokio::test]
async fn the_device_check_runs_the_staged_kernels_of_a_gpu_with_long_steps() {
    // Only a second workgroup of tokens goes wrong.
    let edit = ("let fetched_seat = place.first_seat + ".to_owned(), "let fetched_seat = ".to_owned());
    let options = options(Route::Gpu, |options| {
        options.testing.batch = Some(128);
        options.testing.device.keeps_variants = true;
        options.testing.device.shader_edits = vec![edit];
    });
    let error = samebit::load(&model("tiny"), options, |_| {}).await.err().unwrap();
    assert!(error.message.contains("failed the device check: the matmul with blk.0.attn_q"), "{error}");
}
