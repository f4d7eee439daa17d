//! Files that are damaged, foreign, or merely saved another way.

use crate::support::*;
use samebit::ErrorCode::*;
use samebit::exact::Random;
use samebit::load::Loader;
use samebit::platform::Platform;
use samebit::store::Source;
use samebit::{Endpoint, Phase, Quantize, Route};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

/// A folder that holds only a changed GGUF file.
fn gguf(change: impl FnOnce(&mut Vec<u8>)) -> Folder {
    Folder::empty().with_copy("tiny-q4_0.gguf", "model.gguf").edit("model.gguf", change)
}

/// Overwrites the bytes that lie `skip` after the first `marker`.
fn patch(marker: &str, skip: usize, new: &[u8]) -> Folder {
    gguf(|bytes| {
        let at =
            bytes.windows(marker.len()).position(|window| window == marker.as_bytes()).unwrap() + marker.len() + skip;
        bytes[at..at + new.len()].copy_from_slice(new);
    })
}

fn config(key: &str, value: Value) -> Folder {
    Folder::tiny().edit_json("config.json", |config| config[key] = value)
}

#[tokio::test]
async fn a_file_that_is_cut_short_anywhere_says_so() {
    for cut in (1..40).chain((40..68_000).step_by(1777)) {
        assert_refused(gguf(|bytes| bytes.truncate(cut)), TruncatedFile, "cut short").await;
        assert_refused(
            Folder::tiny().edit("model.safetensors", |bytes| bytes.truncate(cut)),
            TruncatedFile,
            "model.safetensors",
        )
        .await;
    }
    assert_refused(gguf(|bytes| _ = bytes.pop()), TruncatedFile, "cut short").await;
    for name in ["model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"] {
        assert_refused(Folder::tiny().edit(name, |bytes| bytes.truncate(bytes.len() - 9)), TruncatedFile, name).await;
    }
}

#[tokio::test]
async fn a_file_that_is_no_model_is_named_for_what_it_is() {
    for (text, cause) in [
        ("", "empty"),
        ("\n<!DOCTYPE html><html></html>", "HTML"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "LFS pointer"),
        ("PK\x03\x04 and so on and so on", "PyTorch"),
        ("just some words in a file", "starts with \"just some"),
    ] {
        assert_refused(gguf(|bytes| *bytes = text.into()), NotAModel, cause).await;
        assert_refused(Folder::tiny().write("model.safetensors", text), NotAModel, cause).await;
        assert_refused(Folder::tiny().write("config.json", text), NotAModel, cause).await;
    }
    assert_refused(Folder::tiny().write("config.json", "{}"), NotAModel, "model_type").await;
    assert_refused(
        gguf(|bytes| *bytes = std::fs::read(model("tiny/model.safetensors")).unwrap()),
        NotAModel,
        "its folder",
    )
    .await;
    for name in ["config.json", "tokenizer.json", "model.safetensors"] {
        assert_refused(Folder::tiny().without(name), ModelNotFound, name).await;
    }
    assert_eq!(refusal("/no/such/model.gguf").await.code, ModelNotFound);
}

#[tokio::test]
async fn what_is_not_supported_is_named() {
    assert_refused(patch("general.architecture", 12, b"mamba"), UnsupportedArchitecture, "mamba").await;
    assert_refused(
        patch("blk.0.attn_q.weight", 20, &[19]),
        UnsupportedFormat,
        "blk.0.attn_q.weight is stored as IQ1_S",
    )
    .await;
    assert_refused(patch("blk.0.attn_q.weight", 20, &[200]), UnsupportedFormat, "type 200").await;
    assert_refused(patch("GGUF", 0, &[1]), UnsupportedFormat, "version 1").await;
    assert_refused(patch("GGUF", 0, &[0, 0, 0, 3]), UnsupportedFormat, "big-endian").await;
    assert_refused(patch("tokenizer.ggml.pre", 12, b"falcon"), UnsupportedTokenizer, "falcon").await;
    assert_refused(patch("tokenizer.ggml.model", 12, b"rwkv"), UnsupportedTokenizer, "rwkv").await;

    assert_refused(config("model_type", json!("mamba")), UnsupportedArchitecture, "mamba").await;
    assert_refused(config("rope_scaling", json!({ "type": "longrope" })), UnsupportedArchitecture, "longrope").await;
    assert_refused(config("hidden_act", json!("relu")), UnsupportedArchitecture, "relu").await;
    assert_refused(config("num_hidden_layers", json!(1)), UnsupportedArchitecture, "blk.1.").await;
    assert_refused(config("quantization_config", json!({ "quant_method": "gptq" })), UnsupportedFormat, "gptq").await;
    let moe =
        Folder::of("gemma4").edit_json("config.json", |json| json["text_config"]["enable_moe_block"] = true.into());
    assert_refused(moe, UnsupportedArchitecture, "enable_moe_block").await;
    let unigram = Folder::tiny()
        .edit_json("tokenizer.json", |json| json["model"] = json!({ "type": "Unigram", "vocab": [["a", 0]] }));
    assert_refused(unigram, UnsupportedTokenizer, "Unigram").await;
}

#[tokio::test]
async fn files_that_contradict_themselves_are_refused() {
    assert_refused(
        config("intermediate_size", json!(128)),
        InvalidModel,
        "(96, 64), but the settings call for (128, 64)",
    )
    .await;
    assert_refused(config("num_hidden_layers", json!(3)), InvalidModel, "lacks the tensor blk.2.").await;
    assert_refused(config("num_attention_heads", json!(0)), InvalidModel, "head count").await;
    assert_refused(config("hidden_size", json!("64")), InvalidModel, "hidden_size").await;
    assert_refused(config("tie_word_embeddings", json!(false)), InvalidModel, "lm_head").await;
    assert_refused(patch("GGUF", 4, &(1u64 << 60).to_le_bytes()), InvalidModel, "tensors").await;
    assert_refused(patch("tokenizer.ggml.tokens", 8, &(1u64 << 60).to_le_bytes()), InvalidModel, "limit").await;
    let no_merges = Folder::tiny().edit_json("tokenizer.json", |json| json["model"]["merges"] = Value::Null);
    assert_refused(no_merges, InvalidModel, "merges").await;
    let nan =
        Folder::tiny().edit_tensor("model.layers.1.mlp.up_proj.weight", |values| values[77] = 0x7fc0u16.to_le_bytes());
    assert_refused(nan, Numerical, "blk.1.ffn_up.weight").await;
}

#[tokio::test]
async fn no_damage_to_a_header_causes_a_panic() {
    let mut random = Random::new(1);
    for round in 0..rounds(216, 1200) {
        let mut damage = |bytes: &mut Vec<u8>, header: usize| {
            for _ in 0..=round / 36 % 3 {
                let at = random.below(header.min(bytes.len()));
                bytes[at] = [0, 1, 0xff, b'9', b'0', random.bits() as u8][random.below(6)];
            }
        };
        let other = ["gemma4", "gemma3", "llama3", "gpt2"][round / 9 % 4];
        let folder = match round % 9 {
            0 => Folder::tiny().edit("model.safetensors", |bytes| damage(bytes, 2200)),
            1 => Folder::tiny().edit("config.json", |bytes| damage(bytes, usize::MAX)),
            2 => Folder::tiny().edit("tokenizer.json", |bytes| damage(bytes, usize::MAX)),
            3 => gguf(|bytes| damage(bytes, 600)),
            4 => gguf(|bytes| damage(bytes, 9000)),
            5 => Folder::of(other).edit("config.json", |bytes| damage(bytes, usize::MAX)),
            6 => Folder::of(other).edit("tokenizer.json", |bytes| damage(bytes, usize::MAX)),
            kind => Folder::empty()
                .with_copy(&format!("{other}.gguf"), "model.gguf")
                .edit("model.gguf", |bytes| damage(bytes, if kind == 7 { 1200 } else { 16_000 })),
        };
        let outcome = match samebit::load(folder.path(), options(Route::Cpu, |_| {}), |_| {}).await {
            Ok(engine) => complete(&engine, Endpoint::Chat, ask("the cat", json!({ "max_tokens": 2 }))).await.err(),
            Err(error) => Some(error),
        };
        // A panic on the engine's thread shows as one of these.
        assert!(
            !outcome.as_ref().is_some_and(|error| [Internal, Disposed].contains(&error.code)),
            "round {round}: {outcome:?}"
        );
    }
}

#[tokio::test]
async fn files_as_windows_and_older_tools_save_them_read_the_same() {
    let mut folder = Folder::tiny()
        .edit_json("config.json", |config| {
            let theta = config["rope_parameters"].take()["rope_theta"].take();
            let fields = with(
                config.take(),
                json!({ "rope_theta": theta, "rope_scaling": null, "head_dim": null, "hidden_size": 64.0 }),
            );
            *config = fields.as_object().unwrap().clone().into_iter().rev().collect();
        })
        .edit_json("tokenizer.json", |json| {
            let joined = list(&json["model"]["merges"])
                .iter()
                .map(|pair| format!("{} {}", pair[0].as_str().unwrap(), pair[1].as_str().unwrap()));
            json["model"]["merges"] = joined.collect();
        })
        .edit_json("tokenizer_config.json", |json| json["eos_token"] = json!({ "content": "<|im_end|>" }));
    for name in
        ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
    {
        folder = folder.edit(name, |bytes| {
            *bytes = format!("\u{feff}{}", str::from_utf8(bytes).unwrap().replace('\n', "\r\n")).into()
        });
    }
    let (saved, clean, request) =
        (load(folder.path(), Route::Cpu, |_| {}).await, tiny(Route::Cpu).await, ask("the cat", json!({})));
    assert_eq!(chat(&saved, request.clone()).await["choices"], chat(&clean, request).await["choices"]);
}

#[tokio::test]
async fn a_model_whose_template_is_absent_or_fails_still_does_raw_completions() {
    let template = |text: &str| Folder::tiny().write("chat_template.jinja", text);
    let endless = |first: &str, next: &str| {
        format!(
            "{{% set n = namespace(it={first}) %}}{{% for _ in range(99999) %}}{{% set n.it = {next} %}}{{% endfor %}}"
        )
    };
    for (folder, code, cause) in [
        (Folder::tiny().without("chat_template.jinja"), NoChatTemplate, "no chat template"),
        (template("{% if %}"), TemplateFailed, "syntax"),
        (template("{{ raise_exception('roles must alternate') }}"), TemplateFailed, "roles must alternate"),
        (
            template("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"),
            TemplateFailed,
            "fuel",
        ),
        (template(&endless("'a'", "n.it ~ n.it")), TemplateFailed, "fuel"),
        (template(&endless("[]", "[[[[[[[[n.it]]]]]]]]")), TemplateFailed, "fuel"),
        (template("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"), TemplateFailed, "recursion"),
        (template(&" ".repeat(2 << 20)), TemplateFailed, "1 MiB"),
    ] {
        let engine = load(folder.path(), Route::Cpu, |_| {}).await;
        let error = complete(&engine, Endpoint::Chat, ask("hi", json!({}))).await.unwrap_err();
        assert!(error.code == code && error.message.contains(cause), "{error}");
        assert_eq!(ids(&complete(&engine, Endpoint::Text, ask("hi", json!({}))).await.unwrap()).len(), 8);
    }
}

#[tokio::test]
async fn an_overflow_fails_its_request_and_no_other() {
    let folder = Folder::overflowing_at_token_5();
    for route in ROUTES {
        let engine = load(folder.path(), route, |options| options.quantize = Quantize::None).await;
        let raw = async |prompt: Vec<u32>, more| {
            complete(&engine, Endpoint::Text, with(ask("", json!({ "prompt": prompt, "max_tokens": 1 })), more)).await
        };
        let before = raw(vec![7, 8], json!({})).await.unwrap();
        for (prompt, more) in [
            (vec![7, 5], json!({})),
            (vec![5], json!({ "logprobs": null })),
            ([vec![5], vec![9; 70]].concat(), json!({ "temperature": 1 })),
        ] {
            assert_eq!(raw(prompt.clone(), more.clone()).await.unwrap_err().code, Numerical);
            assert_eq!(raw(prompt, more).await.unwrap_err().code, Numerical, "the fault is not cached away");
            assert_eq!(raw(vec![7, 8], json!({})).await.unwrap()["choices"], before["choices"]);
        }
    }
}

#[tokio::test]
async fn a_context_that_no_memory_could_hold_is_refused_with_one_that_fits() {
    let wide = Folder::tiny().edit_json("config.json", |config| config["max_position_embeddings"] = json!(1 << 24));
    let platform = Platform { memory: |_| Some(129 << 20), ..samebit::native::PLATFORM };
    let attempt = async |context| {
        let options = options(Route::Cpu, |options| options.context_length = Some(context));
        let loader = Loader { platform, ..samebit::native::loader(wide.path(), options).unwrap() };
        loader.load(&|progress| assert!(context < 1 << 24 || progress.loaded == 0)).await.map(|_| ())
    };
    let error = attempt(1 << 24).await.unwrap_err();
    let (_, advice) = error.message.split_once("a contextLength of ").unwrap_or_else(|| panic!("{error}"));
    let context: usize = advice.trim_end_matches(" would fit").parse().unwrap();
    assert_eq!((error.code, attempt(context).await), (OutOfMemory, Ok(())));
    assert_eq!(attempt(2 * context).await.unwrap_err().code, OutOfMemory);
}

#[tokio::test]
async fn the_kv_cache_is_twice_the_context_where_that_fits_and_an_explicit_size_has_to() {
    let attempt = async |memory: fn(bool) -> Option<u64>, cache_tokens| {
        let options = options(Route::Cpu, |options| {
            options.context_length = Some(2048);
            options.cache_tokens = cache_tokens;
        });
        let loader = samebit::native::loader(&model("tiny"), options).unwrap();
        let loaded = Loader { platform: Platform { memory, ..loader.platform }, ..loader }.load(&|_| {}).await;
        loaded.map(|loaded| loaded.info.cache_tokens).map_err(|error| (error.code, error.param.unwrap()))
    };
    // 128 MiB count as working memory. The rest holds the weights and one context, but not two.
    let tight = |_| Some(129 << 20);
    assert_eq!(attempt(|_| None, None).await, Ok(4096));
    assert_eq!(attempt(tight, None).await, Ok(2048));
    assert_eq!(attempt(|_| None, Some(5000)).await, Ok(4992));
    assert_eq!(attempt(tight, Some(4096)).await, Err((OutOfMemory, "cacheTokens".to_owned())));
    assert_eq!(attempt(|_| None, Some(2047)).await, Err((InvalidOption, "cacheTokens".to_owned())));
}

#[tokio::test]
async fn progress_rises_to_the_total() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    samebit::load(&model("tiny"), options(Route::Cpu, |_| {}), move |progress| record.lock().unwrap().push(progress))
        .await
        .unwrap();
    let seen = seen.lock().unwrap();
    assert_eq!([seen[0].phase, seen[1].phase, seen[2].phase], [Phase::Header, Phase::Prepare, Phase::Weights]);
    assert!(seen.is_sorted_by_key(|progress| progress.loaded) && seen.len() > 10);
    assert!(seen.last().is_some_and(|last| last.loaded == last.total && last.total > 100_000));
}

#[test]
fn sources_are_told_apart() {
    let parse = |text| Source::parse(text, "https://huggingface.co").map_err(|error| error.code);
    let repository = |tag: Option<&str>| {
        Ok(Source::Repository { name: "a-1/b.c".into(), revision: "main".into(), quantization: tag.map(Into::into) })
    };
    assert_eq!(parse(" a-1/b.c\n"), repository(None));
    assert_eq!(parse("a-1/b.c:Q4_0"), repository(Some("Q4_0")));
    assert_eq!(parse("https://huggingface.co/a-1/b.c/tree/main"), repository(None));
    assert_eq!(parse("http://h/m.GGUF?sig=1"), Ok(Source::Gguf("http://h/m.GGUF?sig=1".into())));
    assert_eq!(parse("http://h/m/config.json?sig=1"), Ok(Source::Folder("http://h/m/".into(), "?sig=1".into())));
    assert_eq!(parse("http://h/m"), Ok(Source::FolderOrGguf("http://h/m".into())));
    assert_eq!(["", "model", "../x", "a/b/c", "models/typo.gguf"].map(parse), [const { Err(ModelNotFound) }; 5]);
}
