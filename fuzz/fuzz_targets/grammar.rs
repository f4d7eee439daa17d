//! An input is a schema, or else the text of a pattern, a regex and a Lark grammar.

#![no_main]

use samebit::request::{Endpoint, Request, normalize, parse_body};
use samebit::text::{CallSyntax, Tags, Thinking};
use samebit_grammar::Compiler;
use serde_json::{Value, json};
use std::sync::LazyLock;

const END: u32 = 255;
const STEPS: usize = 16;

/// Its tokens are single bytes.
static COMPILER: LazyLock<Compiler> = LazyLock::new(|| {
    let tokens = (0..=u8::MAX).flat_map(|byte| [1, 0, 0, 0, byte]);
    let vocabulary: Vec<u8> = [1, END].into_iter().flat_map(u32::to_le_bytes).chain(tokens).collect();
    Compiler::new(&vocabulary).expect("the vocabulary is well formed")
});

/// Whatever compiles is followed for a while, with `choices` choosing the tokens.
fn follow(mut body: Value, syntax: &CallSyntax, choices: &[u8]) {
    body["messages"] = json!([{ "role": "user", "content": "" }]);
    let Ok(request) = Request::parse(Endpoint::Chat, &normalize(body), 256) else { return };
    let Ok(grammar) = request.constraint.grammar(Thinking::Closed(Tags::THINK), syntax) else { return };
    let Ok(mut matcher) = COMPILER.compile(grammar.as_bytes()) else { return };
    for &choice in choices.iter().rev().take(STEPS) {
        let Ok(mask) = matcher.allowed() else { return };
        let allowed: Vec<u32> = (0..END).filter(|&token| mask[token as usize / 32] >> (token % 32) & 1 == 1).collect();
        if allowed.is_empty() || matcher.accept(allowed[usize::from(choice) % allowed.len()]).is_err() {
            return;
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let uses = match (parse_body(bytes), str::from_utf8(bytes)) {
        (Ok(schema), _) => {
            let tool = json!({ "type": "function", "function": { "name": "f", "parameters": schema } });
            let call = json!({ "tools": [tool], "tool_choice": "required" });
            [call.clone(), json!({ "json_schema": schema }), call]
        }
        (_, Ok(text)) => {
            [json!({ "json_schema": { "pattern": text } }), json!({ "regex": text }), json!({ "grammar": text })]
        }
        _ => return,
    };
    // Compiling is slow, so an input's length chooses one of its uses.
    let choice = bytes.len() % uses.len();
    follow(uses[choice].clone(), if choice == 0 { &CallSyntax::GEMMA } else { &CallSyntax::PLAIN }, bytes);
});
