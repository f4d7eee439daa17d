//! Formats and tool calls: what their grammars take, and what the engine makes of them.

use crate::calls::*;
use crate::support::*;
use samebit::request::Request;
use samebit::text::{CallSyntax, Notation, Tags, Thinking};
use samebit::{Endpoint, ErrorCode, Route};
use serde_json::{Value, json};

const THINKING: Thinking = Thinking::Possible(Tags::THINK);
const OWN_NOTATIONS: [&CallSyntax; 3] = [&CallSyntax::GEMMA, &CallSyntax::PYTHON, &CallSyntax::XML];

pub fn written(syntax: &CallSyntax, name: &str, arguments: &Value) -> String {
    let arguments =
        if syntax.notation == Notation::Json { arguments.to_string() } else { syntax.notation.arguments(arguments) };
    [syntax.openers[0], syntax.before_name, name, syntax.after_name, &arguments, syntax.closer].concat()
}

#[test]
fn each_familys_calls_pass_their_grammar_and_parse_wherever_they_are_cut() {
    for syntax in [&CallSyntax::TAGGED, &CallSyntax::LLAMA, &CallSyntax::PLAIN].into_iter().chain(OWN_NOTATIONS) {
        let (first, second) = (written(syntax, "mark", &arguments()), written(syntax, "mark_all", &json!({})));
        let both = [("mark", arguments()), ("mark_all", json!({}))];
        let mut cases = vec![
            (first.clone(), "", &both[..1]),
            (format!("<think>\nCall {}?\n</think>\n\n{second}", syntax.openers[0]), "", &both[1..]),
            ("No call, <tool_ or {\"name\"".to_owned(), "No call, <tool_ or {\"name\"", &[]),
        ];
        if syntax.is_tagged {
            let apart = format!("{}\n{}", syntax.closer, syntax.openers[0]);
            let text = format!("At once.\n{first}\n{second}").replace(&apart, syntax.joiner.unwrap_or(&apart));
            cases.push((text, "At once.", &both));
        }
        for (text, content, calls) in cases {
            assert!(is_allowed(&json!({ "tools": tools() }), syntax, THINKING, &text), "{text}");
            assert_parses(syntax, THINKING, &text, content, calls);
        }

        let allows =
            |more: Value, text: &str| is_allowed(&with(json!({ "tools": tools() }), more), syntax, THINKING, text);
        for wrong in [
            json!({}),
            json!({ "note": "", "at": 1 }),
            json!({ "at": { "y": -1 }, "note": "" }),
            json!({ "note": "", "tags": ["c"] }),
        ] {
            assert!(!allows(json!({}), &written(syntax, "mark", &wrong)), "{wrong}");
        }
        let named = json!({ "tool_choice": { "type": "function", "function": { "name": "mark_all" } } });
        assert!(allows(named.clone(), &second) && !allows(named, &first));
        let subset = json!({ "mode": "auto", "tools": [{ "type": "function", "function": { "name": "mark_all" } }] });
        let subset = json!({ "tool_choice": { "type": "allowed_tools", "allowed_tools": subset } });
        assert!(allows(subset.clone(), &second) && allows(subset.clone(), "No call") && !allows(subset, &first));
        assert!(!allows(json!({}), &written(syntax, "other", &json!({}))));
        assert!(!allows(json!({ "tool_choice": "required" }), "No call"));
        assert!(!allows(json!({ "parallel_tool_calls": false }), &format!("{first}{second}")));
    }
}

#[test]
fn each_notation_is_held_to_strings_references_and_bounds() {
    let node = json!({ "type": "object", "properties": { "next": { "$ref": "#/$defs/node" } } });
    let properties = json!({
        "code": { "type": "string", "pattern": "^[A-Z]/\\d+$", "maxLength": 4 },
        "day": { "type": "string", "format": "date" },
        "kind": { "type": "string", "enum": ["a", 1] },
        "list": { "type": "array", "items": { "type": "integer", "maximum": 5 }, "minItems": 2 },
        "map": { "type": "object" },
        "tree": { "$ref": "#/$defs/node" },
    });
    let function = json!({ "name": "f", "parameters": { "properties": properties, "$defs": { "node": node } } });
    let fields = json!({ "tools": [{ "type": "function", "function": function }] });
    for (key, right, wrong) in [
        ("kind", json!("a"), json!([1, "b"])),
        ("code", json!("A/12"), json!(["A/123", "a/1", "A/"])),
        ("day", json!("2024-02-29"), json!(["2023-02-29", "2024-13-01"])),
        ("list", json!([1, 5, -3]), json!([[1], [1, 6], [1, 1.5]])),
        ("map", json!({ "k": [1, "v", { "z": null }] }), json!([[], "v"])),
        ("tree", json!({ "next": { "next": {} } }), json!([{ "next": 1 }])),
    ] {
        for syntax in OWN_NOTATIONS {
            let grammar = Grammar::new(&fields, syntax, Thinking::Never).unwrap();
            let allows = |value: &Value| grammar.allows(&written(syntax, "f", &json!({ key: value })));
            assert!(allows(&right) && !list(&wrong).iter().any(allows), "{key} in {:?}", syntax.notation);
        }
    }
}

#[test]
fn calls_are_read_as_models_spell_them() {
    let xml = |arguments: &[(&str, &str)]| {
        let tagged = arguments.iter().map(|(key, text)| format!("<parameter={key}>\n{text}\n</parameter>\n"));
        format!("<tool_call>\n<function=mark>\n{}</function>\n</tool_call>", tagged.collect::<String>())
    };
    let python = |arguments: &str| format!("<|tool_call_start|>[mark({arguments})]<|tool_call_end|>");
    for (syntax, text, expected) in [
        // Only the schema tells a string from what it looks like.
        (&CallSyntax::XML, xml(&[("note", "5"), ("void", "null")]), json!({ "note": "5", "void": null })),
        (
            &CallSyntax::XML,
            xml(&[("note", "[1]\n"), ("void", "nullable")]),
            json!({ "note": "[1]\n", "void": "nullable" }),
        ),
        (
            &CallSyntax::XML,
            xml(&[("note", "a\n<"), ("void", "")]).replace("\n</parameter>", "</parameter>"),
            json!({ "note": "a\n<", "void": "" }),
        ),
        (&CallSyntax::PYTHON, python("note='a\n\tb'"), json!({ "note": "a\n\tb" })),
        (&CallSyntax::XML, xml(&[("note", ""), ("void", "None")]), json!({ "note": "", "void": null })),
        (&CallSyntax::XML, xml(&[("note", "None"), ("at", "{\"y\":1}")]), json!({ "note": "None", "at": { "y": 1 } })),
        (
            &CallSyntax::PYTHON,
            python(r#"note='a\'s "b")\n',at={'x':1}"#),
            json!({ "note": "a's \"b\")\n", "at": { "x": 1 } }),
        ),
        (
            &CallSyntax::PYTHON,
            python("note=\"=\", tags=['a', False, true]"),
            json!({ "note": "=", "tags": ["a", false, true] }),
        ),
    ] {
        assert!(is_allowed(&json!({ "tools": tools() }), syntax, Thinking::Never, &text), "{text}");
        assert_parses(syntax, Thinking::Never, &text, "", &[("mark", expected)]);
    }
    // This would be passed on as text, and the call lost.
    let spaced = python("note=''").replace('[', " [");
    assert!(!is_allowed(&json!({ "tools": tools() }), &CallSyntax::PYTHON, Thinking::Never, &spaced));
}

#[tokio::test]
async fn whatever_lfm2_and_qwen35_write_under_a_tools_grammar_fits_its_schema() {
    let properties = json!({
        "city": { "type": "string", "maxLength": 6 },
        "days": { "anyOf": [{ "type": "integer", "minimum": 1, "maximum": 9 }, { "$ref": "#/$defs/word" }] },
        "flags": { "type": "array", "items": { "type": ["boolean", "null"] }, "maxItems": 2 },
    });
    let definitions = json!({ "word": { "type": "string", "maxLength": 2 } });
    let parameters = json!({ "properties": properties, "required": ["city", "days", "flags"], "$defs": definitions });
    let tool = json!({ "type": "function", "function": { "name": "plan", "parameters": parameters, "strict": true } });
    let request = json!({
        "tools": [tool], "tool_choice": "required", "parallel_tool_calls": false, "max_tokens": 250,
        "temperature": 2, "seed": 1, "n": 24, "chat_template_kwargs": { "enable_thinking": false }, "reasoning_budget_tokens": 0,
    });
    for name in ["lfm2", "qwen35.gguf"] {
        let engine = load(&model(name), Route::Cpu, |options| options.context_length = Some(1024)).await;
        let reply = chat(&engine, ask("hi", request.clone())).await;
        for choice in list(&reply["choices"]) {
            assert_eq!(choice["finish_reason"], "tool_calls", "{name}: {}", choice["message"]);
            let call = &choice["message"]["tool_calls"][0]["function"];
            let arguments: Value = serde_json::from_str(call["arguments"].as_str().unwrap()).unwrap();
            let is_short = |key: &str, most| arguments[key].as_str().is_some_and(|text| text.chars().count() <= most);
            let days_fit =
                is_short("days", 2) || arguments["days"].as_u64().is_some_and(|days| (1..=9).contains(&days));
            let flags_fit = list(&arguments["flags"]).iter().all(|flag| flag.is_boolean() || flag.is_null());
            assert!(is_short("city", 6) && days_fit && flags_fit, "{name}: {arguments}");
        }
    }
}

#[test]
fn a_schema_that_gemmas_notation_would_repeat_without_end_is_refused() {
    let nest = |inner, _| json!({ "type": "object", "required": ["a", "b"], "additionalProperties": inner });
    let parameters = json!({ "properties": { "a": (0..40).fold(json!({}), nest) } });
    let tools = json!([{ "type": "function", "function": { "name": "f", "parameters": parameters } }]);
    let request = Request::parse(Endpoint::Chat, &samebit::normalize(ask("hi", json!({ "tools": tools }))), 1).unwrap();
    let error = request.constraint.grammar(Thinking::Never, &CallSyntax::GEMMA).unwrap_err();
    assert!(error.message.contains("this large"), "{error}");
}

#[test]
fn a_format_starts_after_the_reasoning_and_has_little_white_space() {
    let fields = json!({ "response_format": { "type": "json_object" } });
    let allows = |thinking, text: &str| is_allowed(&fields, &CallSyntax::PLAIN, thinking, text);
    assert!(allows(Thinking::Opened(Tags::THINK), "Not {JSON}.\n</think>\n\n{\n  \"a\": 1\n}"));
    assert!(allows(THINKING, "<think>So.</think>{}") && allows(THINKING, "{}"));
    assert!(!allows(Thinking::Opened(Tags::THINK), "{}") && !allows(THINKING, "<think>So.</think>"));
    assert!(allows(Thinking::Closed(Tags::THINK), "{}"));
    assert!(!allows(Thinking::Closed(Tags::THINK), "<think>So.</think>{}"));
    assert!(!allows(Thinking::Never, "{\n\n}") && !allows(Thinking::Never, &format!("{{\n{}}}", " ".repeat(25))));
}

#[tokio::test]
async fn a_gemma_model_calls_a_tool_with_the_same_bits_on_each_route_and_over_a_lost_gpu() {
    let template = "{{ bos_token }}{% for m in messages %}{{ m.content }}{% endfor %}{# <|tool_call> #}";
    let folder = Folder::of("gemma4").write("chat_template.jinja", template);
    let properties = json!({ "city": { "type": "string", "maxLength": 6 }, "days": { "type": "integer", "minimum": 1, "maximum": 9 } });
    let function = json!({ "name": "plan", "parameters": { "properties": properties, "required": ["city", "days"] } });
    let fields = json!({ "tools": [{ "type": "function", "function": function }], "tool_choice": "required", "parallel_tool_calls": false });
    let request = with(
        ask("hi", fields),
        json!({ "max_tokens": 200, "temperature": 1, "seed": 1, "n": 2, "chat_template_kwargs": { "enable_thinking": false } }),
    );
    let mut replies = Vec::new();
    for route in ROUTES {
        let engine = load(folder.path(), route, |_| {}).await;
        engine.lose_gpu();
        replies.push(chat(&engine, request.clone()).await["choices"].take());
    }
    assert_eq!(replies[0], replies[1]);
    let called = list(&replies[0]).iter().filter(|choice| choice["finish_reason"] == "tool_calls");
    for choice in called.clone() {
        let call = &choice["message"]["tool_calls"][0]["function"];
        let arguments: Value = serde_json::from_str(call["arguments"].as_str().unwrap()).unwrap();
        assert!(call["name"] == "plan" && arguments["city"].as_str().unwrap().chars().count() <= 6);
        assert!((1..=9).contains(&arguments["days"].as_u64().unwrap()) && choice["message"]["content"].is_null());
    }
    assert!(called.count() > 0, "{}", replies[0]);
}

#[tokio::test]
async fn a_keyword_is_enforced_or_named_unless_a_tool_is_not_strict() {
    let engine = tiny(Route::Cpu).await;
    let schema = json!({ "properties": { "not": { "type": "array", "uniqueItems": true } } });
    let attempt = async |strict: Value| {
        let tool = json!({ "type": "function", "function": { "name": "f", "parameters": schema, "strict": strict } });
        complete(&engine, Endpoint::Chat, ask("hi", json!({ "tools": [tool], "tool_choice": "required" }))).await
    };
    let error = attempt(json!(true)).await.unwrap_err();
    assert!(
        error.code == ErrorCode::UnsupportedParameter && error.message.contains("tool f, the keyword uniqueItems"),
        "{error}"
    );
    for strict in [json!(null), json!(false)] {
        attempt(strict).await.unwrap();
    }
}
