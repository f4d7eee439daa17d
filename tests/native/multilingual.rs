//! Unigram, RoBERTa and XLM-RoBERTa, and an embedding model's prefixes.

use crate::embeddings::{distance, embed};
use crate::support::*;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use samebit::text::Tokenizer;
use samebit::vocabulary::{self, TextFiles};
use samebit::{ErrorCode, Quantize, Route};
use serde_json::{Value, json};

const PREFIXES: &str = "config_sentence_transformers.json";

fn tokenizer_of(file: &Value) -> samebit::Result<Tokenizer> {
    let files = TextFiles { tokenizer: file.to_string().into(), ..TextFiles::default() };
    Tokenizer::new(vocabulary::from_folder(&files, &Default::default(), usize::MAX)?)
}

fn read_json(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn unigram_gives_the_oracles_ids_after_each_published_pipeline() {
    let oracle = fixture("tokenizer-unigram.json");
    let mut file = read_json(&downloaded("FacebookAI/xlm-roberta-base/tokenizer.json"));
    let precompiled = file["normalizer"].clone();
    assert_eq!(list(&oracle["cases"]).len(), 349);
    for name in ["dropped", "collapsed", "stripped", "plain"] {
        if let Some(later) = oracle["steps"][name].as_array() {
            let steps = [std::slice::from_ref(&precompiled), later].concat();
            file["normalizer"] = json!({ "type": "Sequence", "normalizers": steps });
            file["pre_tokenizer"] = json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": "always" });
        }
        let tokenizer = tokenizer_of(&file).unwrap();
        for case in list(&oracle["cases"]) {
            let text = case["text"].as_str().unwrap();
            assert_eq!(json!(tokenizer.encode(text)), case[name], "{name}: {text:?}");
        }
    }
}

#[test]
fn unigram_cuts_a_megabyte_that_is_one_word_or_one_grapheme() {
    let tokenizer = tokenizer_of(&read_json(&model("xlm-roberta/tokenizer.json"))).unwrap();
    let word = "cat".repeat(350_000);
    assert_eq!(tokenizer.decode(&tokenizer.encode(&word)), word.as_bytes());
    let marks = format!("a{}", "\u{301}".repeat(500_000));
    assert_eq!(tokenizer.decode(&tokenizer.encode(&marks)), b"a<unk>");
}

#[test]
fn a_damaged_charsmap_is_refused_or_harmless() {
    let mut file = read_json(&model("xlm-roberta/tokenizer.json"));
    let whole = BASE64_STANDARD.decode(file["normalizer"]["precompiled_charsmap"].as_str().unwrap()).unwrap();
    let mut outcome = |bytes: &[u8]| {
        file["normalizer"]["precompiled_charsmap"] = BASE64_STANDARD.encode(bytes).into();
        tokenizer_of(&file).map(|tokenizer| tokenizer.encode("Gru\u{308}ße\tﬁn\u{200b}d"))
    };
    let expected = outcome(&whole).unwrap();
    assert_eq!(outcome(&whole[..100]).unwrap_err().code, ErrorCode::InvalidModel);
    assert_eq!(outcome(&[&whole, &[b'a'; 200][..]].concat()).unwrap_err().code, ErrorCode::UnsupportedTokenizer);
    let mut changed = 0;
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 0x55;
        changed += usize::from(outcome(&damaged).ok().as_ref() != Some(&expected));
    }
    assert!(changed > 20, "{changed}");
}

#[tokio::test]
async fn robertas_give_the_oracles_vectors_from_both_containers_with_the_same_bits_on_each_route() {
    let oracle = fixture("embeddings-roberta.json");
    for name in ["xlm-roberta", "roberta"] {
        let cases = [list(&oracle[name]["texts"]), std::slice::from_ref(&oracle[name]["too_long"])].concat();
        let request = json!({ "input": cases.iter().map(|case| &case["text"]).collect::<Vec<_>>(), "truncate": true });
        let mut all = Vec::new();
        let twin = format!("{name}.gguf");
        for (file, route) in [(name, Route::Cpu), (name, Route::Gpu), (&twin, Route::Cpu)] {
            let engine = load(&model(file), route, |options| options.quantize = Quantize::None).await;
            assert_eq!(json!(engine.info().context_length), oracle[name]["max_tokens"]);
            all.push(embed(&engine, request.clone()).await.unwrap());
        }
        assert!(all.iter().all(|vectors| *vectors == all[0]), "{name}");
        for (vector, case) in all[0].iter().zip(&cases) {
            assert!(distance(vector, case) < 0.004, "{name}: {} for {}", distance(vector, case), case["text"]);
        }
    }
}

#[tokio::test]
async fn prompt_name_puts_the_models_prefix_before_each_text() {
    let oracle = &fixture("embeddings-roberta.json")["xlm-roberta"];
    let (plain, query) = (&oracle["texts"][0], &oracle["query"]);
    let ask = |name: Value| json!({ "input": plain["text"], "prompt_name": name });
    let with_default =
        Folder::of("xlm-roberta").edit_json(PREFIXES, |file| file["default_prompt_name"] = "query".into());
    let mut digests = Vec::new();
    for (path, unnamed) in [(&*model("xlm-roberta"), plain), (with_default.path(), query)] {
        let engine = load(path, Route::Cpu, |options| options.quantize = Quantize::None).await;
        for (name, case) in [(json!("query"), query), (json!("document"), plain), (Value::Null, unnamed)] {
            assert!(distance(&embed(&engine, ask(name.clone())).await.unwrap()[0], case) < 0.004, "{name}");
        }
        let unknown = embed(&engine, ask("passage".into())).await.unwrap_err();
        assert!(unknown.message.contains(r#"["query", "document"]"#), "{unknown}");
        let ids = embed(&engine, json!({ "input": [5, 6], "prompt_name": "query" })).await.unwrap_err();
        assert!(ids.message.contains("token ids"), "{ids}");
        digests.push(engine.info().model_digest.clone());
    }
    assert_ne!(digests[0], digests[1]);

    let unpooled =
        Folder::of("xlm-roberta").edit_json("1_Pooling/config.json", |file| file["include_prompt"] = false.into());
    let engine = load(unpooled.path(), Route::Cpu, |_| {}).await;
    assert_eq!(embed(&engine, ask("query".into())).await.unwrap_err().code, ErrorCode::UnsupportedParameter);
    assert!(embed(&engine, ask(Value::Null)).await.is_ok());

    let engine = load(&model("xlm-roberta.gguf"), Route::Cpu, |_| {}).await;
    assert!(embed(&engine, ask("query".into())).await.unwrap_err().message.contains("put the prefix in the text"));
    let dangling = Folder::of("xlm-roberta").edit_json(PREFIXES, |file| file["default_prompt_name"] = "other".into());
    assert_refused(dangling, ErrorCode::InvalidModel, "default_prompt_name").await;
}
