//! The `tojson` filter as Transformers defines it, which is Python's `json.dumps`.

use super::jinja_value::to_value;
use super::literal::{MARK, original};
use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, Value};

const MAX_DEPTH: usize = 128;
const MAX_INDENT: usize = 64;

struct Style {
    indent: Option<usize>,
    item_separator: String,
    key_separator: String,
    ensure_ascii: bool,
    sort_keys: bool,
}

pub fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<usize>>("indent")?.map(|indent| indent.min(MAX_INDENT));
    let (item_separator, key_separator) = match options.get::<Option<Value>>("separators")? {
        Some(pair) => (pair.get_item_by_index(0)?.to_string(), pair.get_item_by_index(1)?.to_string()),
        None => (if indent.is_some() { "," } else { ", " }.to_owned(), ": ".to_owned()),
    };
    let flag = |name| options.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let style = Style {
        indent,
        item_separator,
        key_separator,
        ensure_ascii: flag("ensure_ascii")?,
        sort_keys: flag("sort_keys")?,
    };
    options.assert_all_used()?;
    let mut json = String::new();
    style.write(value, 0, &mut json)?;
    Ok(json)
}

/// With Python's defaults, but for `ensure_ascii`.
pub fn dumps(json: &serde_json::Value) -> String {
    let no_options = Kwargs::from_iter(std::iter::empty::<(String, Value)>());
    tojson(&to_value(json, &mut 0), no_options).unwrap_or_else(|_| json.to_string())
}

impl Style {
    fn write(&self, value: &Value, depth: usize, json: &mut String) -> Result<(), Error> {
        match value.kind() {
            ValueKind::None => *json += "null",
            ValueKind::Bool => *json += if value.is_true() { "true" } else { "false" },
            ValueKind::Number => *json += &value.to_string(),
            ValueKind::String => self.write_string(&value.to_string(), json),
            ValueKind::Map | ValueKind::Seq | ValueKind::Iterable if depth < MAX_DEPTH => {
                self.write_items(value, depth, json)?
            }
            kind => {
                return Err(Error::new(ErrorKind::InvalidOperation, format!("tojson cannot write this {kind} value")));
            }
        }
        Ok(())
    }

    fn write_items(&self, value: &Value, depth: usize, json: &mut String) -> Result<(), Error> {
        let is_map = value.kind() == ValueKind::Map;
        let mut items: Vec<Value> = value.try_iter()?.collect();
        if is_map && self.sort_keys {
            items.sort();
        }
        let new_line =
            |depth: usize| self.indent.map_or(String::new(), |indent| format!("\n{}", " ".repeat(indent * depth)));
        json.push(if is_map { '{' } else { '[' });
        for (index, item) in items.iter().enumerate() {
            *json += if index > 0 { &self.item_separator } else { "" };
            *json += &new_line(depth + 1);
            if is_map {
                self.write_string(&item.to_string(), json);
                *json += &self.key_separator;
                self.write(&value.get_item(item)?, depth + 1, json)?;
            } else {
                self.write(item, depth + 1, json)?;
            }
        }
        if !items.is_empty() {
            *json += &new_line(depth);
        }
        json.push(if is_map { '}' } else { ']' });
        Ok(())
    }

    fn write_string(&self, text: &str, json: &mut String) {
        for character in serde_json::Value::from(text).to_string().chars() {
            if self.ensure_ascii && original(character) > '~' && character != MARK {
                original(character)
                    .encode_utf16(&mut [0; 2])
                    .iter()
                    .for_each(|unit| *json += &format!("\\u{unit:04x}"));
            } else {
                json.push(character);
            }
        }
    }
}
