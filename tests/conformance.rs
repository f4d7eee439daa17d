//! Publishers' chat templates and llama.cpp's tokenizer tests, from the folder that SAMEBIT_CONFORMANCE names.
#![cfg(not(target_arch = "wasm32"))]

use samebit::format::gguf::Header;
use samebit::text::{Date, Template, Tokenizer};
use serde_json::Value;

fn read(path: &str) -> Vec<u8> {
    let folder =
        std::env::var("SAMEBIT_CONFORMANCE").expect("SAMEBIT_CONFORMANCE names the folder with templates/ and vocab/");
    std::fs::read(format!("{folder}/{path}")).unwrap_or_else(|cause| panic!("{folder}/{path}: {cause}"))
}

fn read_text(path: &str) -> String {
    String::from_utf8(read(path)).unwrap()
}

#[test]
fn templates_render_as_in_transformers() {
    let suite: Value = serde_json::from_slice(&read("templates/expected.json")).unwrap();
    let today = Date::parse(suite["date"].as_str().unwrap()).unwrap();
    let mut compared = 0;
    for (file, results) in suite["expected"].as_object().unwrap() {
        let template = Template::new(&read_text(&format!("templates/{file}"))).unwrap();
        for (case, expected) in results.as_object().unwrap() {
            let mut variables = suite["variables"].as_object().unwrap().clone();
            variables.extend(["tools", "documents"].map(|name| (name.to_owned(), Value::Null)));
            variables.extend(suite["cases"][case].as_object().unwrap().clone());
            let rendered = template.render(&variables, today);
            assert_eq!(rendered.as_deref().ok(), expected["text"].as_str(), "{file}, {case}: {rendered:?}");
            compared += 1;
        }
    }
    assert!(compared >= 50);
}

#[test]
fn gpt2_ids_are_llama_cpps() {
    let header = Header::parse(&read("vocab/ggml-vocab-gpt-2.gguf")).unwrap().unwrap();
    let tokenizer = Tokenizer::new(&header.into_vocabulary().unwrap()).unwrap();
    let (texts, ids) = (read_text("vocab/ggml-vocab-gpt-2.gguf.inp"), read_text("vocab/ggml-vocab-gpt-2.gguf.out"));
    assert!(ids.lines().count() > 40);
    for (text, ids) in texts.split("\n__ggml_vocab_test__\n").zip(ids.lines()) {
        let expected: Vec<u32> = ids.split_whitespace().map(|id| id.parse().unwrap()).collect();
        assert_eq!(tokenizer.encode(text), expected, "{text:?}");
    }
}
