//! Every back end against the reference, and what a step may cost.

use crate::pinned::{assert_exact, assert_sample_exact};
use crate::support::*;
use samebit::backend::cpu::Instructions;
use samebit::backend::gpu::DeviceOptions;
use samebit::backend::{Capacity, Input, Pages, Piece, Segment, Step, Target, Wants};
use samebit::check::{Logits, PickCase, Script, Shape, Synthetic, Values, Verdict, compare_model, invent};
use samebit::plan::{Mixture, Op, PageId, PageKind, Pick, Plan, Routing};
use samebit::quant::Format;
use samebit::{ErrorCode, Route};
use serde_json::json;
use std::rc::Rc;

fn synthetic(shape: Shape, format: Format, values: Values) -> Synthetic {
    Synthetic { plan: Rc::new(shape.plan("llama", &|_| Some(format)).unwrap()), values, seed: 7 }
}

#[tokio::test]
async fn the_reference_has_the_pinned_bits() {
    assert_exact(Target::Reference).await;
}

#[tokio::test]
async fn simd_kernels_equal_the_reference() {
    assert_exact(CPU).await;
}

/// Otherwise the test above would check the portable kernels a second time.
#[test]
fn this_cpu_has_kernels_of_its_own() {
    assert!(Instructions::Best.name().starts_with(if cfg!(target_arch = "aarch64") { "neon" } else { "avx2" }));
}

#[cfg(target_arch = "x86_64")]
#[tokio::test]
async fn simd_kernels_without_vnni_equal_the_reference() {
    assert_eq!(Instructions::Avx2.name(), "avx2");
    assert_exact(Target::cpu(Instructions::Avx2, 1)).await;
}

#[tokio::test]
async fn simd_kernels_on_three_threads_equal_the_reference() {
    assert_exact(Target::cpu(Instructions::Best, 3)).await;
}

#[tokio::test]
async fn portable_kernels_equal_the_reference() {
    assert_exact(Target::cpu(Instructions::Portable, 1)).await;
}

#[tokio::test]
async fn gpu_kernels_equal_the_reference() {
    assert_exact(gpu(DeviceOptions::default()).await).await;
}

#[tokio::test]
async fn gpu_kernels_at_default_limits_with_split_matrices_equal_the_reference() {
    assert_sample_exact(
        gpu(DeviceOptions { default_limits: true, weight_binding_bytes: Some(40_000), ..Default::default() }).await,
    )
    .await;
}

#[tokio::test]
async fn stacks_of_experts_are_split_between_experts() {
    let target = gpu(DeviceOptions { weight_binding_bytes: Some(15_000), ..Default::default() }).await;
    let mut settings = Shape { width: 64, feed_forward: 96, ..Shape::SMALLEST }.settings("qwen3moe");
    settings.layers[0].mixture =
        Some(Mixture { experts: 7, used: 3, shared_width: None, routing: Routing::softmax(true) });
    let plan = invent(&settings, 32, &|name| (!name.ends_with(".bias")).then_some(Format::Q8_0)).unwrap();
    let model = Synthetic { plan: Rc::new(plan), values: Values::Ordinary, seed: 1 };
    assert_eq!(compare_model(&model, &Script::solo(&[1, 9, 70]), &target).await.unwrap(), Verdict::Exact);
}

#[tokio::test]
async fn slow_gpu_dispatches_go_past_65535_workgroups_and_matrices_past_128_mib() {
    let target = gpu(DeviceOptions { default_limits: true, ..Default::default() }).await;
    for (tiles, format) in [(65_535, Format::Q4_0), (65_536, Format::Q4_0), (65_537, Format::BF16)] {
        let shape = Shape { layers: 0, vocabulary: 32 * tiles, ..Shape::SMALLEST };
        let plan = Rc::new(shape.plan("llama", &|name| (name != "output.weight").then_some(format)).unwrap());
        assert_eq!(plan.weights[0].bytes() > 128 << 20, format == Format::BF16);
        let model = Synthetic { plan, values: Values::Ordinary, seed: 1 };
        assert_eq!(compare_model(&model, &Script::solo(&[2]), &target).await.unwrap(), Verdict::Exact, "{tiles}");
    }
}

/// The suite's kinds of values would prove little if they did not reach the ranges that they are named for.
#[tokio::test]
async fn the_suites_values_are_as_large_as_they_claim() {
    let shape = Shape { width: 288, feed_forward: 544, ..Shape::SMALLEST };
    for (values, range) in [(Values::Ordinary, 1.0..1e2), (Values::Large, 1e5..1e12), (Values::Tiny, 1e-5..1e-1)] {
        let model = synthetic(shape, Format::F16, values);
        let mut backend = model.load(Capacity::new(4, 4, 1), &CPU).await.unwrap();
        backend.run_alone(&model.tokens(4), 0, Wants::Nothing).await.unwrap();
        let largest = backend
            .read_values(4, 1)
            .await
            .unwrap()
            .concat()
            .iter()
            .fold(0f32, |largest, value| value.abs().max(largest));
        assert!(range.contains(&largest), "{values:?} reach {largest}");
    }
    let model = synthetic(shape, Format::Q8_0, Values::Overflowing);
    let mut backend = model.load(Capacity::new(4, 4, 1), &CPU).await.unwrap();
    assert_eq!(backend.run_alone(&model.tokens(4), 0, Wants::Nothing).await.err().unwrap().code, ErrorCode::Numerical);
}

/// Worked out apart from the reference, which could be wrong in the same way as the kernels.
#[tokio::test]
async fn argmax_takes_the_lowest_id_of_the_largest_and_refuses_nan() {
    let targets = [Target::Reference, CPU, gpu(DeviceOptions::default()).await];
    for vocabulary in [1, 49_152, 151_936, 262_144, 262_147] {
        for target in &targets {
            let mut backend = PickCase::argmax(vocabulary).load(target).await.unwrap();
            for kind in Logits::ALL {
                let logits = kind.make(vocabulary);
                let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                let expected = match largest.is_finite() && !logits.iter().any(|logit| logit.is_nan()) {
                    true => Ok(logits.iter().position(|&logit| logit == largest).unwrap() as u32),
                    false => Err(ErrorCode::Numerical),
                };
                let picked = backend.pick_from(&logits, &Pick { candidates: vocabulary, ..Pick::default() }).await;
                assert_eq!(
                    picked.map(|picked| picked.token).map_err(|error| error.code),
                    expected,
                    "{kind:?} of {vocabulary}"
                );
            }
        }
    }
}

#[tokio::test]
async fn prefill_in_chunks_of_any_size_equals_token_by_token() {
    let request = ask(&"it is raining, 12 ".repeat(9), json!({ "top_logprobs": 20 }));
    let one_by_one = load(&model("tiny-mixed.gguf"), Route::Cpu, |options| options.testing.batch = Some(1)).await;
    let expected = chat(&one_by_one, request.clone()).await;
    let length = expected["usage"]["prompt_tokens"].as_u64().unwrap() as usize;
    assert!(length > 64, "the prompt reaches into attention's second tile");
    let on_gpu = [9, length, 1, 2, 7, 8, 17, 33, 64][..rounds(2, 9)].to_vec();
    for (route, sizes) in [(Route::Cpu, (2..=length + 1).collect()), (Route::Gpu, on_gpu)] {
        for size in sizes {
            let engine = load(&model("tiny-mixed.gguf"), route, |options| options.testing.batch = Some(size)).await;
            assert_eq!(
                chat(&engine, request.clone()).await["choices"],
                expected["choices"],
                "{route:?}, chunks of {size}"
            );
        }
    }
}

#[tokio::test]
async fn a_gpu_decode_step_is_one_submit_that_makes_nothing_and_reads_back_four_bytes() {
    let mut per_token = Vec::new();
    for name in ["tiny", "ragged"] {
        let engine = load(&model(name), Route::Gpu, |_| {}).await;
        let before = engine.counters();
        let request = json!({ "prompt": [5], "temperature": 0, "top_k": 40, "max_tokens": 10, "ignore_eos": true });
        complete(&engine, samebit::Endpoint::Text, request.clone()).await.unwrap();
        let after = engine.counters();
        assert_eq!((after.submits - before.submits, after.bytes_read_back - before.bytes_read_back), (10, 40));
        per_token.push((after.dispatches - before.dispatches) / 10);

        let sampled = json!({ "temperature": 0.8, "top_p": 0.9, "frequency_penalty": 1, "logprobs": 20 });
        complete(&engine, samebit::Endpoint::Text, with(request.clone(), sampled)).await.unwrap();
        let last = engine.counters();
        assert_eq!((last.submits - after.submits, last.objects_made), (10, before.objects_made));
        assert!(last.bytes_read_back - after.bytes_read_back <= 10 * 192, "the logits stay on the GPU");

        let filtered = json!({ "temperature": 0.8, "top_k": 40, "top_p": 0.9 });
        complete(&engine, samebit::Endpoint::Text, with(request, filtered)).await.unwrap();
        let for_the_pick = (engine.counters().dispatches - last.dispatches) / 10 - (per_token.last().unwrap() - 2);
        assert_eq!(for_the_pick, 12);
    }
    // Two layers and three: 7 dispatches each, and 5 for the embedding, its norm, the head and the argmax.
    assert_eq!(per_token, [2 * 7 + 5, 3 * 7 + 5]);
}

#[tokio::test]
async fn a_cpu_decode_step_allocates_nothing() {
    use futures_util::FutureExt;
    let model = synthetic(Shape { layers: 2, vocabulary: 500, ..Shape::SMALLEST }, Format::Q4_0, Values::Ordinary);
    for threads in [1, 2] {
        let target = Target::cpu(Instructions::Best, threads);
        let mut backend = model.load(Capacity::new(2, 200, 2), &target).await.unwrap().backend;
        backend.grow(PageKind::Full, 8).await.unwrap();
        let pages: Vec<_> = (0..8).map(|page| Pages { full: PageId(page), ..Pages::default() }).collect();
        let picks = PickCase::sampling(500, &[], 20).picks;
        let allocations = allocation_counter::measure(|| {
            for position in 0..200 {
                let wants = Wants::Pick(&picks[position % picks.len()]);
                let segments =
                    [&pages[..4], &pages[4..]].map(|pages| Segment::new(pages, position, Input::Tokens(&[3]), wants));
                let ticket = backend.submit(Step::whole(&model.plan, &segments)).now_or_never().unwrap().unwrap();
                assert_eq!(backend.collect(ticket).now_or_never().unwrap().unwrap().picks.len(), 2);
            }
        });
        assert_eq!(allocations.count_total, 0);
    }
}

#[tokio::test]
async fn a_step_that_is_cut_into_submits_has_the_bits_of_a_whole_one() {
    let plan = Shape { layers: 2, ..Shape::SMALLEST }.plan("gemma3", &|_| Some(Format::Q8_0)).unwrap();
    assert_same_results(&[plan.share_values()]).await;
}

#[tokio::test]
async fn layers_that_store_nothing_run_only_on_rows_with_logits_and_change_no_bit() {
    let mut settings = Shape { layers: 4, ..Shape::SMALLEST }.settings("gemma4");
    settings.per_layer_width = 32;
    settings.layers[2..].iter_mut().for_each(|layer| layer.shares_cache = true);
    let whole = invent(&settings, 32, &|_| Some(Format::Q8_0)).unwrap();
    let with_tail = whole.clone().find_tails().share_values();
    let start = with_tail.main().tail.as_ref().unwrap().start;
    let is_attention = |op: &&Op| matches!(op, Op::Attend(_));
    assert_eq!(with_tail.main().ops[start..].iter().filter(is_attention).count(), 2);
    assert_same_results(&[whole, with_tail.clone()]).await;

    let model = Synthetic { plan: Rc::new(with_tail), values: Values::Ordinary, seed: 3 };
    let mut driver = model.load(Capacity::new(9, 9, 1), &gpu(DeviceOptions::default()).await).await.unwrap();
    let device = driver.backend.gpu().unwrap().clone();
    driver.run_alone(&model.tokens(9), 0, Wants::Nothing).await.unwrap();
    // Each of the two attentions that store takes three.
    assert_eq!(device.counters().dispatches, start as u64 + 2 * 2);
}

/// Runs one step of three sequences on each plan and back end, whole and cut into submits.
async fn assert_same_results(plans: &[Plan]) {
    let targets = [Target::Reference, CPU, gpu(DeviceOptions::default()).await];
    let argmax = Pick { candidates: 32, report: Some(3), ..Pick::default() };
    let mut results = Vec::new();
    for plan in plans {
        let model = Synthetic { plan: Rc::new(plan.clone()), values: Values::Ordinary, seed: 3 };
        let tokens = model.tokens(12);
        let pieces = [
            Piece { sequence: 0, tokens: &tokens[..6], position: 0, wants: Wants::Logits(2) },
            Piece { sequence: 1, tokens: &tokens[6..9], position: 0, wants: Wants::Nothing },
            Piece { sequence: 2, tokens: &tokens[9..], position: 0, wants: Wants::Pick(&argmax) },
        ];
        for (target, ops) in targets.iter().flat_map(|target| [usize::MAX, 1, 5].map(|ops| (target, ops))) {
            let mut driver = model.load(Capacity::new(12, 9, 3), target).await.unwrap();
            driver.backend.compile_sampler().await.unwrap();
            let outputs = driver.run_in_submits(&pieces, ops).await.unwrap();
            let logits: Vec<_> = outputs.rows().flatten().map(|logit| logit.to_bits()).collect();
            results.push((outputs.picks.clone(), logits));
        }
    }
    assert_eq!((results[0].0.len(), results[0].1.len()), (1, 2 * 32));
    assert!(results.iter().all(|result| *result == results[0]));
}
