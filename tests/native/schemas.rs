//! What a schema's grammar takes and refuses, in JSON and in Gemma's notation.

use crate::calls::*;
use crate::constraints::written;
use crate::support::*;
use samebit::text::{CallSyntax, Thinking};
use serde_json::{Value, json};

fn as_format(schema: &Value) -> Result<Grammar, String> {
    Grammar::new(&json!({ "json_schema": schema }), &CallSyntax::PLAIN, Thinking::Never)
}

fn as_tool(parameters: &Value, is_strict: bool, syntax: &CallSyntax) -> Result<Grammar, String> {
    let tool =
        json!({ "type": "function", "function": { "name": "f", "parameters": parameters, "strict": is_strict } });
    Grammar::new(&json!({ "tools": [tool], "tool_choice": "required" }), syntax, Thinking::Never)
}

/// Holds the argument `a` of a tool to `schema`, in both notations.
fn assert_holds(schema: Value, is_strict: bool, right: Value, wrong: Value) {
    let defined = json!({ "Kind": { "enum": ["x", "y"] }, "A<B>": { "type": "null" } });
    let parameters = json!({ "properties": { "a": schema }, "required": ["a"], "$defs": defined });
    for syntax in [&CallSyntax::TAGGED, &CallSyntax::GEMMA] {
        let grammar = as_tool(&parameters, is_strict, syntax).unwrap_or_else(|error| panic!("{schema}: {error}"));
        for (values, is_right) in [(&right, true), (&wrong, false)] {
            for value in list(values) {
                let call = written(syntax, "f", &json!({ "a": value }));
                assert_eq!(grammar.allows(&call), is_right, "{schema}: {call}");
            }
        }
    }
}

#[test]
fn what_libraries_emit_is_enforced() {
    let tagged = |tag: u32, key: &str| {
        let properties = json!({ "a": { "type": "number", "const": tag }, key: { "type": "null" } });
        json!({ "type": "object", "properties": properties, "required": ["a", key], "additionalProperties": false })
    };
    let record = |names: Value| json!({ "type": "object", "propertyNames": names, "additionalProperties": { "type": "integer" } });
    for (schema, right, wrong) in [
        (json!({ "oneOf": [{ "const": 1 }, { "const": 2 }] }), json!([1, 2]), json!([3])),
        (
            json!({ "oneOf": [tagged(1, "b"), tagged(2, "c")] }),
            json!([{ "a": 2, "c": null }]),
            json!([{ "a": 1, "c": null }]),
        ),
        (
            json!({ "oneOf": [{ "$ref": "#/$defs/Kind" }, { "$ref": "#/$defs/A%3CB%3E" }] }),
            json!(["x", null]),
            json!(["z"]),
        ),
        (json!({ "type": "number", "minimum": -3.4e38, "maximum": 3.4e38 }), json!([-1.5, 1e15]), json!(["1"])),
        (json!({ "type": "number", "minimum": 5e-324, "maximum": 1 }), json!([0.001]), json!([0, 2])),
        (record(json!({ "$ref": "#/$defs/Kind" })), json!([{ "x": 1, "y": 2 }, {}]), json!([{ "z": 1 }, { "x": "1" }])),
        (json!({ "type": "string", "format": "starts_with", "pattern": "^a.*" }), json!(["ab"]), json!(["ba"])),
        (
            json!({ "type": "string", "allOf": [{ "pattern": "^a" }, { "pattern": "z$" }] }),
            json!(["abz"]),
            json!(["ab", "bz"]),
        ),
        (json!({ "type": "string", "pattern": "^$|^(a|b)[|]$" }), json!(["", "b|"]), json!(["a", "xb|"])),
        (
            json!({ "type": "integer", "oneOf": [{ "maximum": 0 }, { "minimum": 5 }] }),
            json!([0, 6]),
            json!([1, 5.5, "a"]),
        ),
        (
            json!({ "type": "string", "format": "date", "pattern": "-29$" }),
            json!(["2024-02-29"]),
            json!(["2023-02-29"]),
        ),
        (json!({ "type": "array", "minItems": 2.0 }), json!([[1, 2]]), json!([[1]])),
        (json!({ "type": "string", "format": "ipv4" }), json!(["10.0.0.255"]), json!(["10.0.0.256"])),
        (json!({ "anyOf": [{ "not": {} }, { "type": "null" }] }), json!([null]), json!([1])),
        (
            json!({ "type": "array", "items": [{ "type": "null" }, { "type": "integer" }], "additionalItems": false, "minItems": 1 }),
            json!([[null], [null, 1]]),
            json!([[], [1], [null, 1, 1]]),
        ),
    ] {
        assert_holds(schema, true, right, wrong);
    }
}

#[test]
fn a_tool_that_is_not_strict_keeps_what_can_be_enforced() {
    for (mut schema, named) in [
        (json!({ "not": { "const": "b" } }), "keyword not"),
        (json!({ "format": "path" }), "format path"),
        (json!({ "pattern": "(a)\\1" }), ""),
        (json!({ "pattern": "(?<=a)b" }), "pattern"),
        (json!({ "propertyNames": { "$ref": "#/properties/a" } }), "propertyNames"),
        (json!({ "$ref": "other.json" }), "other.json"),
        (json!({ "oneOf": [{ "minLength": 1 }, { "maxLength": 2 }] }), "oneOf"),
    ] {
        schema["type"] = "string".into();
        for syntax in [&CallSyntax::TAGGED, &CallSyntax::GEMMA] {
            let parameters = json!({ "properties": { "a": schema } });
            let error = as_tool(&parameters, true, syntax).err().unwrap_or_else(|| panic!("{schema}"));
            assert!(error.contains("the tool f") && error.contains(named) && !error.contains("coerce"), "{error}");
            assert!(as_tool(&parameters, false, syntax).unwrap().allows(&written(syntax, "f", &json!({ "a": "b" }))));
        }
        if !named.is_empty() && named != "oneOf" {
            assert_holds(with(schema, json!({ "maxLength": 2 })), false, json!(["b"]), json!(["bbb", 1]));
        }
    }
    assert_holds(json!({ "type": "dict" }), false, json!([1, "b"]), json!([]));
}

#[test]
fn a_one_of_whose_branches_overlap_is_refused() {
    let object = |tag: Value| json!({ "properties": { "a": { "const": tag } }, "required": ["a"] });
    for branches in [
        json!([{ "const": 1 }, { "const": 1.0 }]),
        json!([{ "type": "integer" }, { "type": "number" }]),
        json!([{ "type": "number", "maximum": 1 }, { "type": "number", "minimum": 1 }]),
        // Both take whatever is not an object.
        json!([object(json!(1)), object(json!(2))]),
    ] {
        assert!(as_format(&json!({ "oneOf": branches })).err().unwrap().contains("oneOf"), "{branches}");
    }
}

#[test]
fn an_optional_property_may_follow_the_required_ones() {
    let inner = json!({ "properties": { "x": {}, "y": {} }, "required": ["y"], "additionalProperties": false });
    let properties = json!({ "a": { "type": "integer" }, "b": inner, "path": { "type": "string" }, "z": {} });
    let grammar =
        as_format(&json!({ "properties": properties, "required": ["path"], "additionalProperties": false })).unwrap();
    for text in [r#"{"a":1,"path":""}"#, r#"{"path":"","a":1,"z":1}"#, r#"{"a":1,"path":"","b":{"y":1,"x":1}}"#] {
        assert!(grammar.allows(text), "{text}");
    }
    for text in [r#"{"a":1}"#, r#"{"a":1,"path":"","a":1}"#, r#"{"path":"","a":""}"#, r#"{"path":"","b":{"x":1}}"#] {
        assert!(!grammar.allows(text), "{text}");
    }
    // Intersections would multiply the orders.
    let object = |index| {
        let names = ["a", "b", "c", "d"].map(|name| format!("{name}{index}"));
        json!({ "type": "object", "properties": names.iter().map(|name| (name, json!({}))).collect::<Value>(), "required": [names[3]] })
    };
    let references: Value = (0..5).map(|index| json!({ "$ref": format!("#/objects/{index}") })).collect();
    let grammar = as_format(&json!({ "allOf": references, "objects": (0..5).map(object).collect::<Value>() })).unwrap();
    assert!(grammar.allows(r#"{"d0":1,"d1":1,"d2":1,"d3":1,"d4":1}"#));
}

#[test]
fn a_pattern_that_looks_ahead_takes_exactly_its_strings() {
    type Rule = fn(&str) -> bool;
    let cases: [(&str, Rule); 6] = [
        ("^(?=.*1)(?:a{2})?1$", |text| text == "1" || text == "aa1"),
        ("^(?!-)[a-z-]{1,3}$", |text| (1..=3).contains(&text.len()) && !text.starts_with('-') && !text.contains('1')),
        (r"^(?=.*a)(?=.*\d).{3,}$", |text| text.len() >= 3 && text.contains('a') && text.contains('1')),
        ("^((?!--).)*$", |text| !text.contains("--")),
        ("a(?=1|-$)", |text| text.contains("a1") || text.ends_with("a-")),
        ("^-(?!(?!a).)|[(?=]", |text| text == "-" || text.starts_with("-a")),
    ];
    let mut texts = vec![String::new()];
    for index in 0..40 {
        texts.extend(['a', '1', '-'].map(|letter| format!("{}{letter}", texts[index])));
    }
    for (pattern, rule) in cases {
        let grammar = as_format(&json!({ "type": "string", "pattern": pattern })).unwrap();
        for text in &texts {
            assert_eq!(grammar.allows(&format!("\"{text}\"")), rule(text), "{pattern} on {text}");
        }
    }
}

#[test]
fn every_schema_of_zod_and_pydantic_is_a_tool_and_all_but_two_are_formats() {
    let fixture = fixture("library-schemas.json");
    let mut refused = Vec::new();
    for (kind, schema) in ["zod", "pydantic"].iter().flat_map(|library| fixture[library].as_object().unwrap()) {
        for syntax in [&CallSyntax::TAGGED, &CallSyntax::GEMMA] {
            let grammar = as_tool(schema, false, syntax).unwrap_or_else(|error| panic!("{kind}: {error}"));
            assert!(!grammar.allows(&written(syntax, "f", &json!({}))), "{kind} has lost its required properties");
        }
        refused.extend(as_format(schema).err().map(|_| kind));
    }
    assert_eq!(refused, ["Path", "set"]);
}

#[test]
fn work_is_counted_before_it_is_done() {
    let many =
        |count: usize, key: fn(usize) -> String| (0..count).map(|index| (key(index), json!({}))).collect::<Value>();
    let wide = json!({ "anyOf": (0..100).map(|length| json!({ "minLength": length })).collect::<Value>() });
    for fields in [
        json!({ "json_schema": { "patternProperties": many(33, |index| format!("^k{index}_")) } }),
        json!({ "json_schema": { "properties": many(5000, |index| format!("k{index}")) } }),
        json!({ "json_schema": { "pattern": format!("(?i){}", r"[\s\S]".repeat(30)) } }),
        json!({ "json_schema": { "allOf": [wide, wide, wide] } }),
        json!({ "json_schema": { "enum": vec![json!({ "a": 0 }); 20_000] } }),
        json!({ "regex": r"\w".repeat(6000) }),
        json!({ "regex": "a?".repeat(3000) }),
        json!({ "grammar": (0..13).fold("start: T13\nT0: \"a\"?".to_owned(), |lark, at| format!("{lark}\nT{}: T{at} T{at}", at + 1)) }),
        json!({ "grammar": format!("start: {}", "\"a\"? ".repeat(3000)) }),
        json!({ "json_schema": { "anyOf": vec![json!({}); 200_000] } }),
        json!({ "grammar": format!("start: /{}/i", r"[\s\S]".repeat(30)) }),
        json!({ "grammar": format!("start: %json {}", json!({ "allOf": [wide, wide, wide] })) }),
    ] {
        let error = Grammar::new(&fields, &CallSyntax::PLAIN, Thinking::Never).err().unwrap();
        assert!(
            error.contains("limit of work") || error.contains("limit of 32"),
            "{:.80}: {error}",
            fields.to_string()
        );
    }
}
