//! The pieces of Lark in which the notations for arguments differ.

use super::notation::{ANYTHING, literal};
use crate::text::{GEMMA_QUOTE, Notation, Types, xml};
use serde_json::Value;

/// Without a quote, a backslash or a control character, for which a string would need an escape.
const PLAIN: &str = r#"/[^"\\\x00-\x1f]*/"#;
const ESCAPE: &str = r#"\\["\\bfnrt]|\\u00[01][0-9a-f]"#;

/// The terminals that every grammar of a notation has. `STRING` and `KEY` are any string and any key.
pub fn terminals(notation: Notation) -> String {
    let own = if notation == Notation::Gemma {
        let quote = literal(GEMMA_QUOTE);
        format!(
            "QUOTE: {quote}\nUNQUOTED: {ANYTHING} & ~({ANYTHING} QUOTE {ANYTHING})\nKEY: /[\\w.-]{{1,64}}:/\nCOMMA: \",\"\n"
        )
    } else {
        "KEY: STRING /: ?/\nCOMMA: /, ?/\n".to_owned()
    };
    format!("{own}STRING: {}\n", string(notation, "0,", ""))
}

/// A string of so many characters, as in `{1,5}`. `conditions` is further terminals that its text matches, each after a `&`.
pub fn string(notation: Notation, length: &str, conditions: &str) -> String {
    let text = format!("/(?s:.{{{length}}})/{conditions}");
    if notation == Notation::Gemma {
        return format!("QUOTE (UNQUOTED & {text}) QUOTE");
    }
    // A pattern would see an escape as two characters, so a string with one has none.
    if !conditions.is_empty() {
        return format!(r#""\"" ({PLAIN} & {text}) "\"""#);
    }
    if notation != Notation::Python {
        return format!(r#"/"([^"\\\x00-\x1f]|{ESCAPE}){{{length}}}"/"#);
    }
    // LFM2 writes line breaks and tabs as they are.
    let quoted = |mark| format!(r"/{mark}([^{mark}\\\x00-\x08\x0b-\x1f]|\\'|{ESCAPE}){{{length}}}{mark}/");
    format!("{} | {}", quoted('"'), quoted('\''))
}

/// The same for one that stands between XML's tags, with its closing tag. It reads as none of the other `types`.
pub fn tagged_string(length: &str, conditions: &str, types: Types) -> String {
    let closer = literal(xml::CLOSER.trim_end());
    let mut text = format!("/(?s:.{{{length}}})/{conditions} & ~({ANYTHING} {closer} {ANYTHING})");
    for (other, start) in [
        (Types::NULL, r"(null|None)(\n.*)?"),
        (Types::BOOLEAN, r"([tT]rue|[fF]alse)(\n.*)?"),
        (Types::NUMBER, r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?(\n.*)?"),
        (Types::ARRAY, r"\[.*"),
        (Types::OBJECT, r"\{.*"),
    ] {
        if types.overlaps(other) {
            text += &format!(" & ~/(?s:{start})/");
        }
    }
    format!(r#"(({text}) "\n" | ({text} & ~({ANYTHING} "\n"))) {}"#, literal(xml::CLOSER))
}

/// `takes_python` says whether Python's constants are understood beside JSON's.
pub fn booleans(takes_python: bool) -> &'static str {
    if takes_python { r#""true" | "false" | "True" | "False""# } else { r#""true" | "false""# }
}

pub fn null(takes_python: bool) -> &'static str {
    if takes_python { r#""null" | "None""# } else { r#""null""# }
}

/// One value that a schema lists.
pub fn constant(notation: Notation, value: &Value) -> String {
    let usual = notation.value(value);
    if notation == Notation::Python && value.is_string() && !usual.contains('\'') {
        return format!("{} | {}", literal(&usual), literal(&format!("'{}'", &usual[1..usual.len() - 1])));
    }
    literal(&usual)
}

/// How the fields of an object are written.
pub struct Fields {
    pub open: &'static str,
    pub separator: &'static str,
    pub close: String,
    /// A terminal for any key.
    pub any_key: &'static str,
    /// What a key cannot have. `None` where keys are quoted.
    pub forbidden: Option<&'static str>,
    pub key: fn(&str) -> String,
}

impl Fields {
    /// `is_outermost` is for the object of a call's arguments.
    pub fn of(notation: Notation, is_outermost: bool) -> Self {
        let braced = Self {
            open: "\"{\"",
            separator: "COMMA",
            close: literal("}"),
            any_key: "KEY",
            forbidden: None,
            key: |key| format!("({}) /: ?/", literal(&literal(key))),
        };
        match notation {
            Notation::Gemma => Self { forbidden: Some("{}[],:<"), key: |key| literal(&format!("{key}:")), ..braced },
            Notation::Python if is_outermost => Self {
                open: "\"(\"",
                close: literal(")"),
                any_key: r"/[\w.-]{1,64}=/",
                forbidden: Some("(){}[],:=\"'"),
                key: |key| literal(&format!("{key}=")),
                ..braced
            },
            Notation::Python => {
                Self { key: |key| format!("({}) /: ?/", constant(Notation::Python, &key.into())), ..braced }
            }
            Notation::Xml if is_outermost => Self {
                open: "",
                separator: "",
                close: literal(xml::END),
                any_key: r"/<parameter=[\w.-]{1,64}>\n/",
                forbidden: Some(">\n"),
                key: |key| literal(&[xml::BEFORE_KEY, key, xml::AFTER_KEY].concat()),
            },
            _ => braced,
        }
    }
}
