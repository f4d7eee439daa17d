//! LoRA adapters, against PEFT and beside each other.

use crate::architectures::{distance, raw};
use crate::support::*;
use futures_util::future::join_all;
use samebit::{Engine, ErrorCode, LoadOptions, Quantize, Route};
use serde_json::{Value, json};

fn adapter(name: &str) -> String {
    format!("{ROOT}/tests/fixtures/adapters/{name}")
}

/// Each under its fixture's name.
pub fn with_adapters(options: &mut LoadOptions, names: &[&str]) {
    options.adapters.extend(names.iter().map(|&name| (name.to_owned(), adapter(name))));
}

#[tokio::test]
async fn each_adapter_follows_peft_on_both_containers() {
    let answers = fixture("peft.json");
    for name in ["llama3-all", "llama3-all.gguf", "llama3-qv", "phi3-all", "lfm2-all", "qwen35-all"] {
        let base = name.split('-').next().unwrap();
        for path in [model(base), model(&format!("{base}.gguf"))].iter().take(if base == "qwen35" { 1 } else { 2 }) {
            let engine = load(path, Route::Cpu, |options| {
                with_adapters(options, &[name]);
                options.quantize = Quantize::None;
                options.defaults.insert("model".to_owned(), name.into());
            })
            .await;
            let mean = distance(&engine, &answers[name.trim_end_matches(".gguf")]).await;
            println!("{name} on {path}: {mean:.5}");
            assert!(mean <= 0.003, "{name} on {path}: {mean}");
        }
    }
}

async fn answer(engine: &Engine, name: &str) -> Value {
    let prompt = json!((0..70).map(|index| 10 + index * 7 % 200).collect::<Vec<_>>());
    raw(engine, &prompt, json!({ "model": name, "top_logprobs": 5, "max_tokens": 12 })).await
}

#[tokio::test]
async fn adapters_share_steps_and_a_lost_gpu_but_no_cached_prompt_and_keep_their_solo_bits() {
    let names = ["llama3-all", "llama3-qv", "llama3"];
    let mut expected = Vec::new();
    for (index, name) in names.into_iter().enumerate() {
        let own = &names[index..(index + 1).min(2)];
        let solo = load(&model("llama3"), Route::Cpu, |options| with_adapters(options, own)).await;
        expected.push(answer(&solo, name).await["choices"].take());
    }
    assert!(expected[0] != expected[1] && expected[1] != expected[2]);

    for route in ROUTES {
        let engine = load(&model("llama3"), route, |options| with_adapters(options, &names[..2])).await;
        let listed: Vec<_> = list(&engine.model_list()["data"]).iter().map(|entry| entry["id"].clone()).collect();
        assert!(engine.info().exact && listed == ["llama3", "llama3-all", "llama3-qv"]);
        for (name, expected) in names.into_iter().zip(&expected) {
            let reply = answer(&engine, name).await;
            assert_eq!((&reply["choices"], cached(&reply), &reply["model"]), (expected, 0, &json!(name)), "{route:?}");
        }
        assert_eq!(cached(&answer(&engine, names[1]).await), 69);
        engine.lose_gpu();
        let replies = join_all(names.map(|name| answer(&engine, name))).await;
        assert!(replies.iter().map(|reply| &reply["choices"]).eq(&expected), "{route:?}");
        assert!(engine.stats().batched_steps > 0);
    }
}

#[tokio::test]
async fn an_adapter_that_cannot_be_honoured_is_refused_by_name() {
    use ErrorCode::*;
    let changed = |key: &str, value: Value| {
        Folder::of("../adapters/llama3-qv").edit_json("adapter_config.json", |config| config[key] = value)
    };
    let dora = changed("use_dora", json!(true));
    let pissa = changed("init_lora_weights", json!("pissa_niter_4"));
    let pattern = changed("alpha_pattern", json!({ ".*q_proj": 3 }));
    let cut = changed("r", json!(20)).edit("adapter_model.safetensors", |bytes| bytes.truncate(bytes.len() - 9));
    let damaged = changed("r", json!(20))
        .edit("adapter_model.safetensors", |bytes| bytes.last_chunk_mut::<4>().unwrap().fill(0x7f));
    for (base, source, code, cause) in [
        // Any other code would count against the model's cached files.
        ("llama3", damaged.path(), InvalidOption, "damaged"),
        ("qwen3", &*adapter("llama3-all"), InvalidOption, "does not fit this model: blk.0."),
        ("qwen3", &adapter("llama3-all.gguf"), InvalidOption, "it is for llama"),
        ("qwen35.gguf", &adapter("qwen35-all"), InvalidOption, "both be GGUF files"),
        ("llama3", &model("llama3.gguf"), NotAModel, "no LoRA adapter"),
        ("llama3", &model("llama3"), ModelNotFound, "adapter_config.json"),
        ("llama3", dora.path(), UnsupportedArchitecture, "use_dora"),
        ("llama3", pissa.path(), UnsupportedArchitecture, "pissa"),
        ("llama3", pattern.path(), InvalidOption, "alpha_pattern"),
        ("llama3", cut.path(), TruncatedFile, "cut short"),
    ] {
        let options =
            options(Route::Cpu, |options| _ = options.adapters.insert("pirate".to_owned(), source.to_owned()));
        let error = samebit::load(&model(base), options, |_| {}).await.err().unwrap();
        assert!(error.code == code && error.message.contains(cause) && error.message.contains("pirate"), "{error}");
    }
}

#[tokio::test]
async fn alpha_pattern_changes_the_modules_that_it_names() {
    let answer_with = async |alpha: u32, pattern: Value| {
        let folder = Folder::of("../adapters/llama3-qv").edit_json("adapter_config.json", |config| {
            config["lora_alpha"] = alpha.into();
            config["alpha_pattern"] = pattern;
        });
        let add = |options: &mut LoadOptions| _ = options.adapters.insert("a".to_owned(), folder.path().to_owned());
        answer(&load(&model("llama3"), Route::Cpu, add).await, "a").await["choices"].take()
    };
    let plain = answer_with(8, json!({ "proj": 1, "^q_proj": 1 })).await;
    assert_eq!(answer_with(2, json!({ "q_proj": 8, "self_attn.v_proj": 8 })).await, plain);
    assert_ne!(answer_with(2, json!({ "q_proj": 8 })).await, plain);
}
