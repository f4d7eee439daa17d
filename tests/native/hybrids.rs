//! The models with convolutions, recurrent layers, experts or scaled RoPE, on small random weights.

use crate::architectures::{distance, long_answer, raw};
use crate::support::*;
use samebit::{Engine, ErrorCode, Quantize, Route};
use serde_json::{Value, json};

const NAMES: [&str; 9] =
    ["qwen35moe", "lfm2moe", "lfm3", "phi3", "granite", "qwen3-yarn", "lfm2", "qwen35", "qwen3moe"];

async fn unquantised(path: &str, context: Option<usize>) -> Engine {
    load(path, Route::Cpu, |options| (options.quantize, options.context_length) = (Quantize::None, context)).await
}

#[tokio::test]
async fn each_follows_transformers_from_both_containers() {
    let answers = fixture("transformers-recent.json");
    let long_factors = fixture("transformers-long-factors.json");
    let cases = NAMES.map(|name| (name, None, &answers[name]));
    for (name, context, expected) in cases.into_iter().chain([("phi3", Some(257), &long_factors["phi3"])]) {
        for path in [model(name), model(&format!("{name}.gguf"))] {
            let mean = distance(&unquantised(&path, context).await, expected).await;
            println!("{path}: {mean:.5}");
            assert!(mean <= 0.003, "{path}: {mean}");
        }
    }
}

#[tokio::test]
async fn each_has_the_same_bits_on_the_gpu() {
    // The first four have every new kernel between them.
    let twins = NAMES.map(|name| format!("{name}.gguf"));
    for name in NAMES.map(str::to_owned).into_iter().chain(twins).take(rounds(4, 18)) {
        let (cpu, gpu) = (load(&model(&name), Route::Cpu, |_| {}).await, load(&model(&name), Route::Gpu, |_| {}).await);
        assert!(gpu.info().exact, "{name}");
        assert_eq!(long_answer(&gpu).await, long_answer(&cpu).await, "{name}");
    }
}

#[tokio::test]
async fn prefill_in_chunks_of_any_size_equals_token_by_token() {
    for name in ["lfm2moe.gguf", "lfm3.gguf", "qwen35.gguf", "qwen35moe.gguf"] {
        let answer = async |size| {
            long_answer(&load(&model(name), Route::Cpu, |options| options.testing.batch = Some(size)).await).await
        };
        let expected = answer(1).await;
        for size in (2..=9).chain([31, 63, 64, 65, 141, 142, 150]) {
            assert_eq!(answer(size).await, expected, "{name}, chunks of {size}");
        }
    }
}

#[tokio::test]
async fn a_chats_next_turn_and_a_regenerate_reuse_their_state() {
    let question = json!({ "role": "user", "content": "it is raining in the north, ".repeat(8) });
    // A recurrent state is kept 8 tokens before the prompt's end.
    for (name, recomputed) in [("lfm2", 1), ("qwen35", 8)] {
        let engine = load(&model(name), Route::Cpu, |_| {}).await;
        let request = |messages: Value| ask("", json!({ "messages": messages }));
        let first = chat(&engine, request(json!([question]))).await;
        let length = first["usage"]["prompt_tokens"].as_u64().unwrap();
        let again = chat(&engine, request(json!([question]))).await;
        assert_eq!((cached(&again), &again["choices"]), (length - recomputed, &first["choices"]), "{name}");

        let turn =
            request(json!([question, { "role": "assistant", "content": "So?" }, { "role": "user", "content": "Hm" }]));
        let warm = chat(&engine, turn.clone()).await;
        assert!(cached(&warm) >= length - recomputed, "{name}: {} of {length}", cached(&warm));
        assert_eq!(warm["choices"], chat(&engine, with(turn, json!({ "cache_prompt": false }))).await["choices"]);
    }
}

#[tokio::test]
async fn a_mixture_routes_on_the_gpu_without_a_readback() {
    let engine = load(&model("qwen3moe.gguf"), Route::Gpu, |_| {}).await;
    let before = engine.counters();
    raw(&engine, &json!([5]), json!({ "max_tokens": 10, "logprobs": null })).await;
    let after = engine.counters();
    assert_eq!((after.submits - before.submits, after.bytes_read_back - before.bytes_read_back), (10, 40));
}

#[tokio::test]
async fn settings_and_tensors_that_do_not_fit_are_refused_by_name() {
    use ErrorCode::{InvalidModel, UnsupportedArchitecture};
    for (name, key, value, code, cause) in [
        ("granite", "layer_types", json!(["attention", "mamba"]), UnsupportedArchitecture, "Mamba"),
        ("granite", "logits_scaling", json!(0), InvalidModel, "multiplier"),
        ("lfm2", "conv_L_cache", json!(1), InvalidModel, "convolution"),
        ("lfm2", "conv_L_cache", json!(4), InvalidModel, "shortconv.conv"),
        ("lfm2", "layer_types", json!(["conv"]), UnsupportedArchitecture, "layer_types[1]"),
        ("lfm2moe", "use_expert_bias", json!(false), UnsupportedArchitecture, "exp_probs_b"),
        ("qwen3moe", "num_experts_per_tok", json!(13), InvalidModel, "used experts"),
        ("qwen3moe", "num_experts", json!(1u32 << 31), InvalidModel, "expert count"),
        ("qwen35", "linear_num_value_heads", json!(5), UnsupportedArchitecture, "evenly"),
        (
            "phi3",
            "rope_scaling",
            json!({ "type": "longrope", "short_factor": [1], "long_factor": [1] }),
            InvalidModel,
            "factors",
        ),
    ] {
        let folder = Folder::of(name).edit_json("config.json", |config| match config.get_mut("text_config") {
            Some(text) => text[key] = value,
            None => config[key] = value,
        });
        assert_refused(folder, code, cause).await;
    }
    let renumbered = Folder::of("qwen3moe").edit("model.safetensors", |bytes| {
        let name = b"experts.10.up_proj";
        let at = bytes.windows(name.len()).position(|window| window == name).unwrap();
        bytes[at + 8] = b'2';
    });
    assert_refused(renumbered, InvalidModel, "an expert of").await;
}

#[tokio::test]
async fn lfm25s_spelling_of_the_splitting_rule_is_llama_3s() {
    let rule =
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s";
    let folder = Folder::of("lfm2").edit_json("tokenizer.json", |file| {
        file["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = rule.into();
    });
    let digest = async |path: &str| load(path, Route::Cpu, |_| {}).await.info().model_digest.clone();
    assert_eq!(digest(folder.path()).await, digest(&model("lfm2")).await);
}

#[tokio::test]
async fn qwen35_loads_with_ollamas_name_for_a_bias() {
    let folder = Folder::empty().with_copy("qwen35.gguf", "a.gguf").edit("a.gguf", |bytes| {
        let name = b"blk.0.ssm_dt.bias";
        let at = bytes.windows(name.len()).position(|window| window == name).unwrap();
        bytes.drain(at + 12..at + 17);
        bytes[at - 8] = 12;
        // The template takes up the five bytes, so that no tensor moves.
        let key = b"tokenizer.chat_template";
        let at = bytes.windows(key.len()).position(|window| window == key).unwrap() + key.len() + 4;
        let length = u64::from_le_bytes(*bytes[at..].first_chunk().unwrap()) + 5;
        bytes.splice(at..at + 8, length.to_le_bytes().into_iter().chain(*b"12345"));
    });
    let answer = async |path: &str| long_answer(&load(path, Route::Cpu, |_| {}).await).await;
    assert_eq!(answer(&format!("{}/a.gguf", folder.path())).await, answer(&model("qwen35.gguf")).await);
}
