//! What the tests of tool calls share with those of the publishers' templates.

use samebit::request::{Endpoint, Request, normalize};
use samebit::text::{AnswerDecoder, CallSyntax, Delta, Thinking};
use serde_json::{Value, json};

pub fn tools() -> Value {
    let place = json!({ "type": "object", "properties": { "x": { "type": "number" }, "y": { "type": "integer", "minimum": 0 } } });
    let properties = json!({
        "at": place,
        "note": { "type": "string" },
        "tags": { "type": "array", "items": { "anyOf": [{ "enum": ["a", "b"] }, { "type": "boolean" }] }, "maxItems": 3 },
        "void": { "type": ["null", "string"] },
    });
    let parameters = json!({ "type": "object", "properties": properties, "required": ["note"] });
    json!([
        { "type": "function", "function": { "name": "mark", "description": "Marks a place.", "parameters": parameters } },
        { "type": "function", "function": { "name": "mark_all" } },
    ])
}

/// Its text is hard on a parser.
pub fn arguments() -> Value {
    json!({ "at": { "x": -1.5, "y": 2 }, "note": "é \"}]\\\n😀 <|\" a:b, </tool_call", "tags": ["a", true], "void": null })
}

pub fn parse(fields: &Value) -> Result<Request, String> {
    let mut body = fields.clone();
    body["messages"] = json!([{ "role": "user", "content": "" }]);
    Request::parse(Endpoint::Chat, &normalize(body), 1).map_err(|error| error.message)
}

/// The grammar of a request, over a vocabulary of single bytes.
pub struct Grammar(samebit_grammar::Matcher);

const END: u32 = 255;

impl Grammar {
    pub fn new(fields: &Value, syntax: &CallSyntax, thinking: Thinking) -> Result<Self, String> {
        let request = parse(fields)?;
        let bytes = (0..=u8::MAX).flat_map(|byte| [1, 0, 0, 0, byte]);
        let vocabulary: Vec<u8> = [1, END].into_iter().flat_map(u32::to_le_bytes).chain(bytes).collect();
        let grammar = request.constraint.grammar(thinking, syntax).map_err(|error| error.message)?;
        samebit_grammar::Compiler::new(&vocabulary)?.compile(grammar.as_bytes()).map(Self)
    }

    /// As a whole answer.
    pub fn allows(&self, text: &str) -> bool {
        let mut matcher = self.0.fork();
        text.bytes().map(u32::from).chain([END]).all(|token| {
            let is_set = matcher.allowed().unwrap()[token as usize / 32] >> (token % 32) & 1 == 1;
            is_set && (token == END || matcher.accept(token).is_ok())
        })
    }
}

pub fn is_allowed(fields: &Value, syntax: &CallSyntax, thinking: Thinking, text: &str) -> bool {
    Grammar::new(fields, syntax, thinking).unwrap().allows(text)
}

/// Holds `text`, cut at any one byte and at every byte, to this content and these names and arguments.
pub fn assert_parses(
    syntax: &'static CallSyntax,
    thinking: Thinking,
    text: &str,
    content: &str,
    calls: &[(&str, Value)],
) {
    let request = parse(&json!({ "tools": tools() })).unwrap();
    let bytes = text.as_bytes();
    let halves = (0..=bytes.len()).map(|cut| vec![&bytes[..cut], &bytes[cut..]]);
    for pieces in halves.chain([bytes.chunks(1).collect()]) {
        let parser = request.constraint.call_parser(syntax);
        let (mut decoder, mut all) =
            (AnswerDecoder::new(&[], thinking).guided(Vec::new(), Some(parser)), Delta::default());
        pieces.iter().for_each(|piece| all.append(&decoder.push_bytes(piece).0));
        all.append(&decoder.finish());
        let found = all.calls.iter().enumerate().map(|(index, call)| {
            assert_eq!(call.index, index);
            (
                call.name.as_deref().unwrap(),
                serde_json::from_str(&call.arguments).unwrap_or_else(|_| panic!("{call:?}")),
            )
        });
        assert_eq!((&*all.content, &found.collect::<Vec<_>>()[..]), (content, calls), "cut at {}", pieces[0].len());
        assert_eq!(decoder.has_called(), !calls.is_empty());
    }
}
