//! Every key that changes a model's answers is honoured, or refused by name.

use crate::support::*;
use samebit::ErrorCode::*;
use samebit::format::{Config, gguf};
use samebit::models::{self, Checkpoint, Settings};
use samebit::plan::RopeScaling;
use samebit::vocabulary::Scheme;
use samebit::{Endpoint, Engine, Quantize, Route};
use serde_json::{Value, json};

const TEXT: &str = "the cat sat on the mat, and the hat sat on the cat; then  both of them sat on the other mat";
const ADD_EOS: &str = "tokenizer.ggml.add_eos_token";

/// GGUF's types of value.
const U32: u32 = 4;
const F32: u32 = 6;
const BOOL: u32 = 7;
const STRING: u32 = 8;
const LIST: u32 = 9;

/// A fixture's GGUF file, taken apart. Each key and tensor has its name, and the bytes that follow that.
struct Gguf {
    keys: Vec<(String, Vec<u8>)>,
    tensors: Vec<(String, Vec<u8>)>,
    data: Vec<u8>,
}

fn number_at(bytes: &[u8], start: usize, size: usize) -> usize {
    bytes[start..start + size].iter().rev().fold(0, |number, &byte| number * 256 + usize::from(byte))
}

fn value_end(bytes: &[u8], start: usize, kind: u32) -> usize {
    match kind {
        0 | 1 | BOOL => start + 1,
        2 | 3 => start + 2,
        4..=6 => start + 4,
        STRING => start + 8 + number_at(bytes, start, 8),
        LIST => {
            let item_kind = number_at(bytes, start, 4) as u32;
            (0..number_at(bytes, start + 4, 8)).fold(start + 12, |item, _| value_end(bytes, item, item_kind))
        }
        _ => start + 8,
    }
}

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes()[..], text.as_bytes()].concat()
}

impl Gguf {
    fn of(name: &str) -> Self {
        let bytes = std::fs::read(model(&format!("{name}.gguf"))).unwrap();
        let key_count = number_at(&bytes, 16, 8);
        let mut entries = Vec::new();
        let mut position = 24;
        for index in 0..key_count + number_at(&bytes, 8, 8) {
            let start = value_end(&bytes, position, STRING);
            let name = String::from_utf8(bytes[position + 8..start].to_vec()).unwrap();
            // A key's type, or how many dimensions a tensor has.
            let first = number_at(&bytes, start, 4);
            position =
                if index < key_count { value_end(&bytes, start + 4, first as u32) } else { start + 16 + 8 * first };
            entries.push((name, bytes[start..position].to_vec()));
        }
        let tensors = entries.split_off(key_count);
        Self { keys: entries, tensors, data: bytes[position.next_multiple_of(32)..].to_vec() }
    }

    /// Removes a key or a tensor.
    fn without(mut self, name: &str) -> Self {
        self.keys.retain(|entry| entry.0 != name);
        self.tensors.retain(|entry| entry.0 != name);
        self
    }

    fn set(self, key: &str, kind: u32, value: &[u8]) -> Self {
        let mut file = self.without(key);
        file.keys.push((key.to_owned(), [&kind.to_le_bytes()[..], value].concat()));
        file
    }

    fn flag(self, key: &str, value: bool) -> Self {
        self.set(key, BOOL, &[u8::from(value)])
    }

    fn count(self, key: &str, value: u32) -> Self {
        self.set(key, U32, &value.to_le_bytes())
    }

    fn float(self, key: &str, value: f32) -> Self {
        self.set(key, F32, &value.to_le_bytes())
    }

    fn text(self, key: &str, value: &str) -> Self {
        self.set(key, STRING, &string(value))
    }

    fn rename(mut self, key: &str, name: &str) -> Self {
        self.keys.iter_mut().find(|entry| entry.0 == key).unwrap().0 = name.to_owned();
        self
    }

    /// Adds an item to a list.
    fn append(mut self, key: &str, item: &[u8]) -> Self {
        let list = &mut self.keys.iter_mut().find(|entry| entry.0 == key).unwrap().1;
        let length = number_at(list, 8, 8) as u64 + 1;
        list[8..16].copy_from_slice(&length.to_le_bytes());
        list.extend_from_slice(item);
        self
    }

    /// Adds a tensor in a format that does not run.
    fn with_tensor(mut self, name: &str) -> Self {
        const IQ1_S: u32 = 19;
        let fields = [&1u32.to_le_bytes()[..], &256u64.to_le_bytes(), &IQ1_S.to_le_bytes(), &0u64.to_le_bytes()];
        self.tensors.push((name.to_owned(), fields.concat()));
        self
    }

    fn bytes(&self) -> Vec<u8> {
        let mut bytes = b"GGUF\x03\0\0\0".to_vec();
        bytes.extend((self.tensors.len() as u64).to_le_bytes());
        bytes.extend((self.keys.len() as u64).to_le_bytes());
        for (name, rest) in self.keys.iter().chain(&self.tensors) {
            bytes.extend(string(name));
            bytes.extend_from_slice(rest);
        }
        bytes.resize(bytes.len().next_multiple_of(32), 0);
        bytes.extend_from_slice(&self.data);
        bytes
    }

    fn folder(&self) -> Folder {
        Folder::empty().edit("model.gguf", |bytes| *bytes = self.bytes())
    }

    /// The header as it is understood, whether or not the tensors fit it.
    fn checkpoint(&self) -> Checkpoint {
        let header = gguf::Parser::default().push(&self.bytes()).unwrap().unwrap();
        Checkpoint::from_gguf(header).unwrap()
    }
}

fn config(name: &str, fields: Value) -> Folder {
    Folder::of(name).edit_json("config.json", |config| *config = with(config.take(), fields))
}

fn read_config(fields: Value) -> Settings {
    let config = Config::parse("config.json", fields.to_string().as_bytes()).unwrap();
    let model = models::find(config.model_type().unwrap()).unwrap();
    model.read_config(config).unwrap()
}

async fn engine(folder: &Folder, route: Route) -> Engine {
    load(folder.path(), route, |options| options.quantize = Quantize::None).await
}

async fn answer(folder: Folder) -> Value {
    let engine = engine(&folder, Route::Cpu).await;
    let request = ask(TEXT, json!({ "max_tokens": 3, "top_logprobs": 5 }));
    complete(&engine, Endpoint::Text, request).await.unwrap()["choices"].take()
}

async fn vector_on(route: Route, folder: Folder, input: Value) -> Value {
    let engine = engine(&folder, route).await;
    let mut reply = engine.embed(json!({ "input": input })).unwrap().whole().await.unwrap();
    assert_eq!(list(&reply["data"][0]["embedding"]).len(), 64);
    reply["data"][0]["embedding"].take()
}

async fn vector(folder: Folder) -> Value {
    vector_on(Route::Cpu, folder, json!(TEXT)).await
}

fn ollamas_gemma3() -> Gguf {
    Gguf::of("gemma3")
        .rename("gemma3.rope.freq_base", "gemma3.rope.global.freq_base")
        .rename("gemma3.rope.freq_base_swa", "gemma3.rope.local.freq_base")
}

#[tokio::test]
async fn gemma3_answers_the_same_as_ollama_writes_it() {
    let expected = answer(Gguf::of("gemma3").folder()).await;
    assert_eq!(answer(ollamas_gemma3().folder()).await, expected);
    assert_eq!(answer(Gguf::of("gemma3").without("tokenizer.ggml.add_space_prefix").folder()).await, expected);

    let rowless = Gguf::of("gemma3")
        .append("tokenizer.ggml.tokens", &string("<image_soft_token>"))
        .append("tokenizer.ggml.scores", &0f32.to_le_bytes())
        .append("tokenizer.ggml.token_type", &4u32.to_le_bytes());
    assert_eq!(answer(rowless.folder()).await, expected);
}

#[test]
fn what_ollamas_converter_gets_wrong_about_gemma3_is_corrected_only_in_its_files() {
    let read = |file: Gguf, layers: u32| {
        let file = file.without("gemma3.rope.scaling.type").without("gemma3.rope.scaling.factor");
        let file = file.float("gemma3.final_logit_softcapping", 30.0).count("gemma3.block_count", layers);
        let settings = file.checkpoint().settings;
        assert_eq!(settings.layers[0].rope.scaling, RopeScaling::Linear(1.0));
        (settings.layers[5].rope.scaling, settings.soft_cap)
    };
    assert_eq!(read(ollamas_gemma3(), 26), (RopeScaling::Linear(1.0), None));
    assert_eq!(read(ollamas_gemma3(), 34), (RopeScaling::Linear(8.0), None));
    assert_eq!(read(Gguf::of("gemma3"), 34), (RopeScaling::Linear(1.0), Some(30.0)));
}

#[tokio::test]
async fn gemma4s_merges_count_where_its_tokenizer_is_called_llama() {
    let renamed = Gguf::of("gemma4").text("tokenizer.ggml.model", "llama").without("tokenizer.ggml.add_space_prefix");
    assert_eq!(answer(renamed.folder()).await, answer(Gguf::of("gemma4").folder()).await);
}

#[tokio::test]
async fn towers_in_a_gguf_file_are_passed_over() {
    for name in ["gemma3", "gemma4"] {
        let towers = ["v.blk.0.attn_q.weight", "a.blk.0.ffn_up.weight", "mm.input_projection.weight"];
        let whole = towers.into_iter().fold(Gguf::of(name), Gguf::with_tensor);
        assert_eq!(answer(whole.folder()).await, answer(Gguf::of(name).folder()).await, "{name}");
    }
    assert_refused(Gguf::of("gemma3").with_tensor("value.weight").folder(), UnsupportedFormat, "value.weight").await;
}

#[test]
fn an_absent_key_takes_the_architectures_default_from_either_container() {
    // `layer` is a full one in the fixture, as layer 5 is in the default settings.
    for (fixture, name, layer, theta, epsilon) in [
        ("llama3", "llama", 0, 1e4, 1e-6),
        ("smollm3", "smollm3", 0, 2e6, 1e-6),
        ("qwen2", "qwen2", 0, 1e4, 1e-6),
        ("qwen3", "qwen3", 0, 1e4, 1e-6),
        ("gemma3", "gemma3", 5, 1e6, 1e-6),
        ("gemma4", "gemma4", 4, 1e6, 1e-6),
        ("gpt2", "gpt2", 0, 1.0, 1e-5),
        ("bert", "bert", 0, 1.0, 1e-12),
    ] {
        let keys = ["rope.freq_base", "attention.layer_norm_rms_epsilon", "attention.layer_norm_epsilon"];
        let file = keys.iter().fold(Gguf::of(fixture), |file, key| file.without(&format!("{name}.{key}")));
        let from_gguf = file.checkpoint().settings;
        assert_eq!((from_gguf.layers[layer].rope.theta, from_gguf.norm_epsilon), (theta, epsilon), "{name}");

        let from_config = read_config(json!({ "model_type": name }));
        assert_eq!((from_config.layers[5].rope.theta, from_config.norm_epsilon), (theta, epsilon), "{name}");
    }
}

#[test]
fn an_absent_window_is_the_default_one_and_a_null_is_none() {
    let qwen = json!({ "model_type": "qwen2", "use_sliding_window": true });
    assert_eq!(read_config(qwen.clone()).layers[28].window, Some(4096));
    assert_eq!(read_config(with(qwen, json!({ "sliding_window": null }))).layers[28].window, None);

    let gemma = Gguf::of("gemma4").without("gemma4.attention.sliding_window");
    assert_eq!(gemma.checkpoint().settings.layers[0].window, Some(512));
}

#[tokio::test]
async fn what_a_gguf_file_leaves_out_follows_from_the_rest() {
    for (name, absent) in [
        ("qwen3", "qwen3.attention.key_length"),
        ("gemma4", "rope_freqs.weight"),
        ("llama3", "tokenizer.ggml.pre"),
        ("qwen2", "tokenizer.ggml.pre"),
    ] {
        let expected = answer(Gguf::of(name).folder()).await;
        assert_eq!(answer(Gguf::of(name).without(absent).folder()).await, expected, "{absent}");
    }
    assert_refused(Gguf::of("smollm3").without("tokenizer.ggml.pre").folder(), UnsupportedTokenizer, "ggml.pre").await;
}

#[test]
fn a_gguf_files_tokenizer_keys_are_honoured() {
    let empty_list = [&U32.to_le_bytes()[..], &0u64.to_le_bytes()].concat();
    let stops = Gguf::of("qwen2")
        .set("tokenizer.ggml.eos_token_ids", LIST, &empty_list)
        .append("tokenizer.ggml.eos_token_ids", &7u32.to_le_bytes())
        .append("tokenizer.ggml.eos_token_ids", &u32::MAX.to_le_bytes());
    assert_eq!(stops.checkpoint().vocabulary.stop_ids, [7]);

    assert!(Gguf::of("llama3").flag("tokenizer.ggml.normalizer.nfc", true).checkpoint().vocabulary.composes);

    let cased = Gguf::of("bert")
        .flag("tokenizer.ggml.normalizer.lowercase", false)
        .flag("tokenizer.ggml.normalizer.strip_accents", true);
    let scheme = cased.checkpoint().vocabulary.scheme;
    assert!(matches!(scheme, Scheme::WordPiece { lowercases: false, strips_accents: true, .. }));
}

#[tokio::test]
async fn last_token_pooling_reads_the_closing_token_however_it_is_recorded() {
    const END_OF_CHAT_TURN: u32 = 350;
    let file = || Gguf::of("qwen3-embedding");
    let expected = vector(file().folder()).await;
    assert_eq!(vector(file().without(ADD_EOS).folder()).await, expected);
    let older = file().without(ADD_EOS).count("tokenizer.ggml.eos_token_id", END_OF_CHAT_TURN);
    assert_eq!(vector(older.folder()).await, expected);
    assert_ne!(vector(file().flag(ADD_EOS, false).folder()).await, expected);

    let by_flag = Folder::of("qwen3-embedding")
        .edit_json("tokenizer.json", |json| json["post_processor"] = Value::Null)
        .write("tokenizer_config.json", r#"{ "add_eos_token": true, "eos_token": "<|endoftext|>" }"#);
    assert_eq!(vector(by_flag).await, vector(Folder::of("qwen3-embedding")).await);
}

#[test]
fn a_gguf_file_may_ask_for_vectors_that_are_not_normalised() {
    let normalizes = |file: Gguf| file.checkpoint().settings.embedding.unwrap().normalizes;
    assert!(normalizes(Gguf::of("bert")));
    assert!(!normalizes(Gguf::of("bert").flag("bert.normalize_embeddings", false)));
}

#[tokio::test]
async fn a_berts_text_is_lower_cased_if_any_of_its_files_says_so() {
    let shouted = async |folder: Folder| vector_on(Route::Cpu, folder, json!(TEXT.to_uppercase())).await;
    let cased =
        || Folder::of("bert").edit_json("tokenizer.json", |json| json["normalizer"]["lowercase"] = false.into());
    let expected = vector(Folder::of("bert")).await;
    // tokenizer_config.json has `do_lower_case`.
    assert_eq!(shouted(cased()).await, expected);

    let silent = || cased().without("tokenizer_config.json");
    assert_ne!(shouted(silent()).await, expected);
    let by_module = silent().edit_json("sentence_bert_config.json", |json| json["do_lower_case"] = true.into());
    assert_eq!(shouted(by_module).await, expected);
}

#[tokio::test]
async fn a_decoder_embeds_bidirectionally_if_its_files_say_so() {
    const FIRST_TOKEN: u32 = 2;
    let causal = || Gguf::of("qwen3-embedding").count("qwen3.pooling_type", FIRST_TOKEN);
    let bidirectional = || causal().flag("qwen3.attention.causal", false);
    let first_row = async |file: Gguf, ids: Value| vector_on(Route::Cpu, file.folder(), ids).await;
    let alone = first_row(causal(), json!([10])).await;
    assert_eq!(first_row(causal(), json!([10, 11, 12])).await, alone);
    assert_eq!(first_row(bidirectional(), json!([10])).await, alone);
    assert_ne!(first_row(bidirectional(), json!([10, 11, 12])).await, alone);

    // The text spans several attention tiles.
    let ids = json!((0..150).map(|index| 10 + index * 7 % 200).collect::<Vec<_>>());
    let file = Gguf::of("qwen3-embedding").flag("qwen3.attention.causal", false);
    let expected = vector_on(Route::Cpu, file.folder(), ids.clone()).await;
    for fields in [json!({ "is_causal": false }), json!({ "use_bidirectional_attention": true })] {
        assert_eq!(vector_on(Route::Cpu, config("qwen3-embedding", fields), ids.clone()).await, expected);
    }
    for _ in 0..rounds(0, 1) {
        assert_eq!(vector_on(Route::Gpu, file.folder(), ids.clone()).await, expected);
    }
}

#[tokio::test]
async fn a_gguf_key_that_cannot_be_honoured_is_named() {
    for (name, key, value) in [
        ("qwen3", "qwen3.attention.causal", false),
        ("gemma3", "gemma3.attention.causal", false),
        ("bert", "bert.attention.causal", true),
    ] {
        assert_refused(Gguf::of(name).flag(key, value).folder(), UnsupportedArchitecture, key).await;
    }
    for key in ["llama.rope.scaling.attn_factor", "llama.rope.freq_scale"] {
        assert_refused(Gguf::of("llama3").float(key, 0.5).folder(), UnsupportedArchitecture, key).await;
        Gguf::of("llama3").float(key, 1.0).checkpoint();
    }
    let nfkc = "tokenizer.ggml.normalizer.nfkc";
    assert_refused(Gguf::of("qwen2").flag(nfkc, true).folder(), UnsupportedTokenizer, nfkc).await;
    assert_refused(Gguf::of("qwen2").text("general.type", "adapter").folder(), NotAModel, "adapter").await;
}

#[tokio::test]
async fn a_folders_field_that_cannot_be_honoured_is_named() {
    let windows = json!({ "is_causal": false, "use_sliding_window": true, "max_window_layers": 1 });
    let partial = json!({ "rope_type": "linear", "factor": 2, "partial_rotary_factor": 0.5 });
    for (name, fields, cause) in [
        ("qwen3", json!({ "is_causal": false }), "is_causal"),
        ("gemma3", json!({ "use_bidirectional_attention": true }), "use_bidirectional_attention"),
        ("qwen3-embedding", windows, "sliding windows"),
        ("gemma3", json!({ "layer_types": ["chunked_attention"] }), "chunked_attention"),
        ("qwen3", json!({ "per_layer_config": { "1": { "rms_norm_eps": 0.1 } } }), "per_layer_config.1.rms_norm_eps"),
        ("qwen3", json!({ "rope_parameters": { "full_attention": { "rope_theta": 500 } } }), "full_attention"),
        ("qwen3", json!({ "rope_scaling": partial }), "partial_rotary_factor"),
    ] {
        assert_refused(config(name, fields), UnsupportedArchitecture, cause).await;
    }
    let suffix = Folder::tiny().edit_json("tokenizer.json", |json| json["model"]["end_of_word_suffix"] = "</w>".into());
    assert_refused(suffix, UnsupportedTokenizer, "end_of_word_suffix").await;
    let lower = Folder::of("qwen3-embedding").write("sentence_bert_config.json", r#"{ "do_lower_case": true }"#);
    assert_refused(lower, UnsupportedTokenizer, "do_lower_case").await;
}

/// The shards of the head and of the tower do not exist, so a load that opened either would fail.
#[tokio::test]
async fn a_shard_that_the_model_does_not_need_is_not_opened() {
    let sharded = |name: &str, is_tied: bool| {
        let index = json!({ "weight_map": {
            "model.norm.weight": "text.safetensors",
            "lm_head.weight": "head.safetensors",
            "model.vision_tower.patch.weight": "tower.safetensors",
        } });
        config(name, json!({ "tie_word_embeddings": is_tied }))
            .without("model.safetensors")
            .with_copy(&format!("{name}/model.safetensors"), "text.safetensors")
            .write("model.safetensors.index.json", &index.to_string())
    };
    for name in ["qwen3", "tiny"] {
        assert_eq!(answer(sharded(name, true)).await, answer(Folder::of(name)).await, "{name}");
    }
    assert_eq!(vector(sharded("qwen3-embedding", false)).await, vector(Folder::of("qwen3-embedding")).await);
    assert_refused(sharded("qwen3", false), ModelNotFound, "head.safetensors").await;

    let head_alone = r#"{ "weight_map": { "lm_head.weight": "head.safetensors" } }"#;
    assert_refused(sharded("qwen3", true).write("model.safetensors.index.json", head_alone), InvalidModel, "none")
        .await;
}
