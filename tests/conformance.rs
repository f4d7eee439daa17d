//! Publishers' chat templates and llama.cpp's tokenizer tests, from the folder that SAMEBIT_CONFORMANCE names.
#![cfg(not(target_arch = "wasm32"))]

#[path = "native/calls.rs"]
mod calls;

use samebit::format::gguf;
use samebit::text::{AnswerDecoder, CallSyntax, Chat, ChatFormat, Date, Delta, Ending, Template, Thinking, Tokenizer};
use samebit::vocabulary::{self, TextFiles, Vocabulary};
use serde_json::{Value, json};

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

/// `make conformance` downloads the vocabulary.
fn qwen3() -> Vocabulary {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/.tools/models/vocabularies/qwen3/tokenizer.json");
    let chat_template = Some(read("templates/Qwen-Qwen3-0.6B.jinja"));
    let files = TextFiles { tokenizer: std::fs::read(path).unwrap(), chat_template, ..TextFiles::default() };
    vocabulary::from_folder(&files, &Default::default(), usize::MAX).unwrap()
}

fn gguf_vocabulary(bytes: &[u8]) -> Vocabulary {
    vocabulary::from_gguf(gguf::Parser::default().push(bytes).unwrap().unwrap()).unwrap()
}

fn fixture_vocabulary(name: &str) -> Vocabulary {
    gguf_vocabulary(
        &std::fs::read(format!("{}/tests/fixtures/models/{name}.gguf", env!("CARGO_MANIFEST_DIR"))).unwrap(),
    )
}

#[test]
fn ids_are_llama_cpps() {
    for name in ["gpt-2", "llama-spm", "qwen2"] {
        let path = format!("vocab/ggml-vocab-{name}.gguf");
        let tokenizer = Tokenizer::new(if name == "qwen2" { qwen3() } else { gguf_vocabulary(&read(&path)) }).unwrap();
        let (texts, ids) = (read_text(&format!("{path}.inp")), read_text(&format!("{path}.out")));
        assert!(ids.lines().count() > 40);
        for (text, ids) in texts.split("\n__ggml_vocab_test__\n").zip(ids.lines()) {
            let expected: Vec<u32> = ids.split_whitespace().map(|id| id.parse().unwrap()).collect();
            assert_eq!(tokenizer.encode(text), expected, "{name}: {text:?}");
            assert_eq!(tokenizer.decode(&expected), text.as_bytes(), "{name}");
        }
    }
}

fn new_turn<'a>(messages: &'a [Value], tools: &'a [Value], kwargs: &'a serde_json::Map<String, Value>) -> Chat<'a> {
    Chat { messages, tools, kwargs, today: Date::from_unix_seconds(0), ending: Ending::NewTurn }
}

/// The prompt's ids, and what becomes of the tokens of `reply`.
fn exchange(vocabulary: Vocabulary, enable_thinking: bool, reply: &str) -> (Tokenizer, Vec<u32>, Delta) {
    let (tokenizer, chat) = ChatFormat::with_tokenizer(vocabulary).unwrap();
    let (messages, kwargs) =
        ([json!({ "role": "user", "content": "Hi" })], json!({ "enable_thinking": enable_thinking }));
    let prompt = chat.prompt(new_turn(&messages, &[], kwargs.as_object().unwrap())).unwrap();
    let (mut decoder, tokens) = (AnswerDecoder::new(&[], prompt.thinking), tokenizer.encode(reply));
    let (&last, answer) = tokens.split_last().unwrap();
    assert!(tokenizer.ends_answer(last) && !answer.iter().any(|&token| tokenizer.ends_answer(token)));
    let mut deltas: Vec<_> = answer.iter().map(|&token| decoder.push_token(&tokenizer, token).0).collect();
    deltas.push(decoder.finish());
    let (reasoning, content) = deltas.into_iter().map(|delta| (delta.reasoning, delta.content)).unzip();
    let ids = tokenizer.encode_protected(&prompt.text);
    (tokenizer, ids, Delta { reasoning, content, ..Delta::default() })
}

#[test]
fn qwen3_thinks_when_asked_to() {
    // As `tokenizers` encodes what Transformers renders.
    let opening = [151_644, 872, 198, 13_048, 151_645, 198, 151_644, 77_091, 198];
    let (_, ids, split) = exchange(qwen3(), true, "<think>\nA greeting.\n</think>\n\nHello!<|im_end|>");
    assert_eq!((&ids[..], &*split.reasoning, &*split.content), (&opening[..], "A greeting.", "Hello!"));
    let (_, ids, split) = exchange(qwen3(), false, "Hello!<|im_end|>");
    assert_eq!(ids, [&opening[..], &[151_667, 271, 151_668, 271]].concat());
    assert_eq!((&*split.reasoning, &*split.content), ("", "Hello!"));
}

#[test]
fn qwen35_thinks_unless_told_not_to() {
    let qwen35 = || Vocabulary { chat_template: Some(read_text("templates/Qwen3.5-4B.jinja")), ..qwen3() };
    let (_, _, split) = exchange(qwen35(), true, "A greeting.\n</think>\n\nHello!<|im_end|>");
    assert_eq!((&*split.reasoning, &*split.content), ("A greeting.", "Hello!"));
    let (_, _, split) = exchange(qwen35(), false, "Hello!<|im_end|>");
    assert_eq!((&*split.reasoning, &*split.content), ("", "Hello!"));
}

#[test]
fn gemma4_thinks_when_asked_to() {
    let chat_template = || Some(read_text("templates/google-gemma-4-31B-it.jinja"));
    let gemma4 = || Vocabulary { chat_template: chat_template(), ..fixture_vocabulary("gemma4") };
    let (tokenizer, ids, split) = exchange(gemma4(), true, "<|channel>thought\nA greeting.\n<channel|>Hello!<turn|>");
    assert_eq!(ids, tokenizer.encode("<bos><|turn>system\n<|think|>\n<turn|>\n<|turn>user\nHi<turn|>\n<|turn>model\n"));
    assert_eq!((&*split.reasoning, &*split.content), ("A greeting.", "Hello!"));
    let (tokenizer, ids, split) = exchange(gemma4(), false, "Hello!<turn|>");
    assert_eq!(ids, tokenizer.encode("<bos><|turn>user\nHi<turn|>\n<|turn>model\n<|channel>thought\n<channel|>"));
    assert_eq!((&*split.reasoning, &*split.content), ("", "Hello!"));
}

/// What the template writes for an answer with calls is what the grammar takes and the parser reads; and the results
/// reach the next prompt.
#[test]
fn calls_go_round_through_each_publishers_template() {
    let call = |id: &str, name: &str, arguments: Value| json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } });
    let expected = [("mark", calls::arguments()), ("mark_all", json!({}))];
    for (file, syntax) in [
        ("Qwen-Qwen2.5-7B-Instruct", &CallSyntax::TAGGED),
        ("Qwen-Qwen3-0.6B", &CallSyntax::TAGGED),
        ("HuggingFaceTB-SmolLM3-3B", &CallSyntax::TAGGED),
        ("meta-llama-Llama-3.2-3B-Instruct", &CallSyntax::LLAMA),
        ("google-gemma-4-31B-it", &CallSyntax::GEMMA),
        ("Qwen3.5-4B", &CallSyntax::XML),
        ("LFM2.5-Instruct", &CallSyntax::PYTHON),
    ] {
        // Qwen3's vocabulary stands in for the others. It has SmolLM3's tags for calls.
        let chat_template = Some(read_text(&format!("templates/{file}.jinja")));
        // LFM2.5's template spells no call, so there only the vocabulary tells the syntax.
        let vocabulary = if file.starts_with("LFM") { fixture_vocabulary("lfm2") } else { qwen3() };
        let (tokenizer, chat) = ChatFormat::with_tokenizer(Vocabulary { chat_template, ..vocabulary }).unwrap();
        assert_eq!(chat.call_syntax, syntax, "{file}");
        let expected = &expected[..1 + usize::from(syntax.is_tagged)];
        let made: Vec<_> = expected.iter().map(|(name, arguments)| call(name, name, arguments.clone())).collect();
        let messages = [
            json!({ "role": "user", "content": "Mark it." }),
            json!({ "role": "assistant", "content": "", "tool_calls": made }),
            json!({ "role": "tool", "content": "It is done.", "tool_call_id": "mark", "name": "mark" }),
        ];
        let tools = calls::tools();
        let prompt = chat.prompt(new_turn(&messages, tools.as_array().unwrap(), &Default::default()));
        let tokens = tokenizer.encode_protected(&prompt.unwrap().text);
        let text =
            String::from_utf8(tokens.iter().flat_map(|&token| tokenizer.spelling(token)).copied().collect()).unwrap();
        let (before, after) = text.split_once("Mark it.").unwrap();
        let (turn, _) = after.split_once("It is done.").unwrap_or_else(|| panic!("{file} lost the result: {text}"));
        assert!(before.contains("Marks a place."), "{file} lost the tools: {text}");

        let (start, end) = (turn.find(syntax.openers[0]).unwrap(), turn.rfind(syntax.closer).unwrap());
        let answer = &turn[start..end + syntax.closer.len()];
        assert!(calls::is_allowed(&json!({ "tools": tools }), syntax, Thinking::Never, answer), "{file}: {answer}");
        calls::assert_parses(syntax, Thinking::Never, answer, "", expected);

        // SDKs send text beside a call, and trim a history in the middle of one.
        let mut with_text = messages.clone();
        with_text[1]["content"] = "At once.".into();
        for messages in [&with_text[..], &[messages[0].clone(), messages[2].clone()]] {
            let text = chat.prompt(new_turn(messages, &[], &Default::default())).unwrap().text;
            let (before, _) = text.split_once("It is done.").unwrap_or_else(|| panic!("{file}: {text}"));
            assert_eq!(before.contains("At once."), messages.len() == 3, "{file}: {text}");
        }
    }
}
