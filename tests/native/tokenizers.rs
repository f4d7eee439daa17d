//! Ids against Hugging Face's `tokenizers`, on seeded texts.

use crate::support::*;
use samebit::format::gguf::Parser;
use samebit::models::Checkpoint;
use samebit::text::Tokenizer;
use serde_json::json;

fn assert_ids(tokenizer: &Tokenizer, cases: &str, oracle: &str, is_comparable: fn(&str) -> bool) {
    let cases = fixture(cases);
    let comparable: Vec<_> = list(&cases).iter().filter(|case| is_comparable(case["text"].as_str().unwrap())).collect();
    assert!(comparable.len() > 250);
    for case in comparable {
        assert_eq!(json!(tokenizer.encode(case["text"].as_str().unwrap())), case[oracle], "{oracle}: {}", case["text"]);
    }
}

fn from_json(path: &str) -> Tokenizer {
    Tokenizer::new(folder_vocabulary(path)).unwrap()
}

#[test]
fn real_vocabularies_give_the_ids_of_tokenizers() {
    assert_ids(&from_json(&format!("{}/tokenizer.json", real_model())), "tokenizers.json", "smollm2", |_| true);
    for name in ["qwen3", "gemma3"] {
        let tokenizer = from_json(&downloaded(&format!("vocabularies/{name}/tokenizer.json")));
        assert_ids(&tokenizer, "tokenizer-families.json", &format!("real-{name}"), |_| true);
    }
}

#[test]
fn each_family_gives_the_ids_of_tokenizers_from_both_containers() {
    assert_ids(&from_json(&model("ragged/tokenizer.json")), "tokenizers.json", "ragged", |_| true);
    for name in ["llama3", "qwen3", "gemma3", "gemma4"] {
        assert_ids(&from_json(&model(&format!("{name}/tokenizer.json"))), "tokenizer-families.json", name, |_| true);
        // Gemma 3's converter turns the U+2581 of its added tokens into spaces, so a typed one is cut another way.
        let is_comparable: fn(&str) -> bool = if name == "gemma3" { |text| !text.contains('▁') } else { |_| true };
        let tokenizer = Tokenizer::new(gguf_vocabulary(&model(&format!("{name}.gguf")))).unwrap();
        assert_ids(&tokenizer, "tokenizer-families.json", name, is_comparable);
    }
    for name in ["granite", "phi3", "lfm2", "qwen35"] {
        let header = Parser::default().push(&std::fs::read(model(&format!("{name}.gguf"))).unwrap()).unwrap().unwrap();
        let twin = Tokenizer::new(Checkpoint::from_gguf(header).unwrap().vocabulary).unwrap();
        assert_ids(&from_json(&model(&format!("{name}/tokenizer.json"))), "tokenizer-recent.json", name, |_| true);
        assert_ids(&twin, "tokenizer-recent.json", name, |_| true);
    }
    for name in ["prepend", "metaspace"] {
        let tokenizer = from_json(&format!("{ROOT}/tests/fixtures/tokenizers/{name}.json"));
        assert_ids(&tokenizer, "tokenizer-families.json", name, |_| true);
        assert_eq!(tokenizer.decode(&tokenizer.encode("the  cat\n☃")), "the  cat\n☃".as_bytes());
    }
}

#[test]
fn a_megabyte_of_one_word_encodes_and_decodes() {
    for name in ["tiny-q4_0", "llama3", "qwen3", "gemma3", "gemma4", "phi3", "qwen35"] {
        let tokenizer = Tokenizer::new(gguf_vocabulary(&model(&format!("{name}.gguf")))).unwrap();
        for text in [
            "the".repeat(350_000),
            " ".repeat(1 << 20),
            "<|im_".repeat(200_000),
            "1 \n".repeat(350_000),
            "A\u{20dd}B".repeat(200_000),
        ] {
            let tokens = tokenizer.encode(&text);
            assert!(tokenizer.decode(&tokens) == text.as_bytes() && tokens.len() <= text.len(), "{name}");
        }
    }
}

#[test]
fn a_gguf_header_reads_the_same_in_pieces_of_any_size() {
    let (bytes, text) = (std::fs::read(model("gemma4.gguf")).unwrap(), "the cat's <|turn> hat, 東京");
    let expected = Tokenizer::new(gguf_vocabulary(&model("gemma4.gguf"))).unwrap().encode(text);
    for size in [1, 3, 8, 1000] {
        let mut parser = Parser::default();
        let header = bytes.chunks(size).find_map(|piece| parser.push(piece).unwrap()).unwrap();
        assert_eq!(Tokenizer::new(samebit::vocabulary::from_gguf(header).unwrap()).unwrap().encode(text), expected);
    }
}
