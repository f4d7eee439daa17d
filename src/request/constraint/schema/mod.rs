//! Rewrites a JSON schema in the keywords that the grammar engine enforces, and refuses what would be lost on the way.
//!
//! The result has no labels, and its references all lead into one `$defs`. It may allow less than the schema does.

mod formats;
mod one_of;
mod order;
mod references;

pub use formats::usual_form;
pub use order::with_free_order;

use super::notation::MAX_BYTES;
use crate::error::Result;
use crate::request::fields::Field;
use crate::text::Types;
use references::{reference_to, resolve};
use serde_json::{Map, Number, Value, json};
use std::collections::BTreeMap;

/// Counted in objects and lists, so a level of `properties` takes two.
const MAX_DEPTH: usize = 64;
/// What rewriting may make, where each value counts as so many bytes besides its text.
const MAX_WRITTEN_BYTES: usize = 4 * MAX_BYTES;
const BYTES_PER_VALUE: usize = 24;
/// The grammar engine counts a number's digits in 64 bits. A wider bound is narrowed to this.
const WIDEST_BOUND: f64 = 9.2e18;
/// It also nests a pattern once for each decimal.
const FINEST_BOUND: f64 = 1e-30;
/// No answer is as long, and a larger count would not fit wasm's integers.
const LARGEST_COUNT: f64 = 1e9;

/// One space, or a line break with its indent: enough for any layout, and nowhere to stall.
const WHITE_SPACE: &str = r" |\n[ \t]{0,24}";

/// Keywords that assert something, in any draft, and that are not enforced.
const UNSUPPORTED: [&str; 19] = [
    "$dynamicRef",
    "$recursiveRef",
    "contains",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "disallow",
    "divisibleBy",
    "else",
    "extends",
    "if",
    "maxContains",
    "minContains",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
    "uniqueItems",
];

/// Keywords that are enforced as they stand.
const PLAIN: [&str; 13] = [
    "const",
    "enum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxItems",
    "maxLength",
    "maxProperties",
    "minItems",
    "minLength",
    "minProperties",
    "multipleOf",
    "pattern",
    "required",
];

/// Fails with what cannot be enforced.
type Rewritten<T = Value> = std::result::Result<T, String>;
type Keywords = Map<String, Value>;

/// The limits that a request's schemas share.
#[derive(Default)]
pub struct Budget {
    bytes: usize,
}

impl Budget {
    /// Comes before any other work on a schema, and refuses one that is too large, too deep, or none at all.
    pub fn admit(&mut self, field: &Field<'_>) -> Result<()> {
        let schema = field.value;
        if depth(schema) > MAX_DEPTH {
            return Err(field.invalid(&format!("nested no deeper than the limit of {MAX_DEPTH} levels")));
        }
        self.bytes += schema.to_string().len();
        if self.bytes > MAX_BYTES {
            return Err(field.invalid("within the limit of 1 MiB for all of a request's schemas"));
        }
        // What `JSON.stringify` makes of a zod 3 schema, and of a zod 4 one.
        if schema["_def"].is_object() || schema["~standard"].is_object() || schema["def"]["type"].is_string() {
            return Err(field.invalid("a JSON schema, not a zod object; convert it with z.toJSONSchema(schema)"));
        }
        Ok(())
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// `schema` is an object. Unless it `is_strict`, what cannot be enforced is left out.
pub fn rewrite(schema: &Value, is_strict: bool) -> Rewritten {
    let mut rewriter = Rewriter {
        root: schema,
        is_strict,
        definitions: Vec::new(),
        indices: BTreeMap::new(),
        waiting: Vec::new(),
        comparisons: 0,
        bytes: 0,
    };
    let mut rewritten = rewriter.schema(schema)?;
    while let Some((index, target)) = rewriter.waiting.pop() {
        rewriter.definitions[index] = rewriter.schema(target)?;
    }
    if !rewritten.is_object() {
        return Err("a schema that nothing fits".to_owned());
    }
    let numbered = rewriter.definitions.into_iter().enumerate();
    rewritten["$defs"] = numbered.map(|(index, definition)| (index.to_string(), definition)).collect();
    rewritten["x-guidance"] = json!({ "whitespace_pattern": WHITE_SPACE, "lenient": !is_strict });
    Ok(rewritten)
}

struct Rewriter<'a> {
    root: &'a Value,
    is_strict: bool,
    definitions: Vec<Value>,
    /// Each target's place in `definitions`, by its address, and the targets that are still to be rewritten.
    indices: BTreeMap<*const Value, usize>,
    waiting: Vec<(usize, &'a Value)>,
    /// Spent on the branches of `oneOf`.
    comparisons: usize,
    /// About how much has been written. References can lead to one part many times over.
    bytes: usize,
}

/// The nearest bound that can be enforced and allows no more; `None` if there is none.
fn narrowed(bound: &Number, is_upper: bool) -> Option<Value> {
    let value = bound.as_f64()?;
    let faces_zero = (value > 0.0) == is_upper;
    if value.abs() > WIDEST_BOUND {
        faces_zero.then(|| WIDEST_BOUND.copysign(value).into())
    } else if value != 0.0 && value.abs() < FINEST_BOUND {
        Some(if faces_zero { 0.0 } else { FINEST_BOUND.copysign(value) }.into())
    } else {
        Some(bound.clone().into())
    }
}

/// Adds a schema that has to hold too.
fn also(keywords: &mut Keywords, schema: Value) {
    if let Value::Array(all) = keywords.entry("allOf").or_insert(json!([])) {
        all.push(schema);
    }
}

impl<'a> Rewriter<'a> {
    /// A strict schema is refused. Any other goes on without the thing.
    fn cannot_enforce(&self, what: impl FnOnce() -> String) -> Rewritten<()> {
        if self.is_strict { Err(what()) } else { Ok(()) }
    }

    fn count_bytes(&mut self, value: &Value) -> Rewritten<()> {
        self.bytes += BYTES_PER_VALUE + value.to_string().len();
        if self.bytes > MAX_WRITTEN_BYTES {
            Err("a schema of so many parts, which passes the limit of work,".to_owned())
        } else {
            Ok(())
        }
    }

    fn schema(&mut self, schema: &'a Value) -> Rewritten {
        self.count_bytes(&Value::Null)?;
        let Value::Object(given) = schema else {
            if !schema.is_boolean() {
                self.cannot_enforce(|| format!("{:.40} in place of a schema", schema.to_string()))?;
            }
            return Ok(if *schema == false { false.into() } else { json!({}) });
        };
        // This is zod's `never`.
        if schema["not"] == true || schema["not"].as_object().is_some_and(Map::is_empty) {
            return Ok(false.into());
        }
        let mut keywords = Keywords::new();
        for (key, value) in given {
            self.count_bytes(&key.as_str().into())?;
            if !value.is_null() || key == "const" {
                self.keyword(schema, key, value, &mut keywords)?;
            }
        }
        if let Some(branches) = schema["oneOf"].as_array() {
            self.one_of(schema, branches, &mut keywords)?;
        }
        if !schema["propertyNames"].is_null() {
            self.property_names(&schema["propertyNames"], &mut keywords)?;
        }
        match formats::rewrite(schema, &mut keywords) {
            Ok(None) => {}
            Ok(Some(pattern)) => {
                self.count_bytes(&pattern.as_str().into())?;
                if keywords.contains_key("pattern") {
                    also(&mut keywords, json!({ "pattern": pattern }));
                } else {
                    keywords.insert("pattern".into(), pattern.into());
                }
            }
            Err(name) => self.cannot_enforce(|| format!("the format {name:.40}"))?,
        }
        Ok(keywords.into())
    }

    fn keyword(&mut self, schema: &'a Value, key: &str, value: &'a Value, keywords: &mut Keywords) -> Rewritten<()> {
        let is_tuple = schema["items"].is_array();
        let (key, rewritten) = match (key, value) {
            // Older drafts write a tuple with other keywords.
            ("items" | "prefixItems", Value::Array(items)) => ("prefixItems", self.schemas(items)?.into()),
            ("additionalItems", _) if is_tuple => ("items", self.schema(value)?),
            ("items" | "additionalProperties", _) => (key, self.schema(value)?),
            ("allOf" | "anyOf", Value::Array(branches)) => (key, self.schemas(branches)?.into()),
            ("properties" | "patternProperties", Value::Object(named)) => {
                let mut rewritten = Map::new();
                for (name, schema) in named {
                    self.count_bytes(&name.as_str().into())?;
                    rewritten.insert(name.clone(), self.schema(schema)?);
                }
                (key, rewritten.into())
            }
            ("$ref", Value::String(reference)) => {
                self.count_bytes(value)?;
                match resolve(self.root, reference) {
                    Some(target) => (key, self.reference(target)),
                    None => return self.cannot_enforce(|| format!("the $ref {reference:.100}")),
                }
            }
            ("minimum" | "exclusiveMinimum" | "maximum" | "exclusiveMaximum", Value::Number(bound)) => {
                match narrowed(bound, key.ends_with("aximum")) {
                    Some(bound) => (key, bound),
                    None => return self.cannot_enforce(|| format!("a {key} of {bound}")),
                }
            }
            // These three are seen to once the rest is known.
            ("oneOf", Value::Array(_)) | ("propertyNames" | "format", _) => return Ok(()),
            ("type", _) if Types::named(value).is_some() => (key, value.clone()),
            ("type", _) => return self.cannot_enforce(|| format!("the type {:.40}", value.to_string())),
            // Some languages cannot write 2 for 2.0.
            ("minItems" | "maxItems" | "minLength" | "maxLength" | "minProperties" | "maxProperties", _) => {
                match value.as_f64().filter(|count| *count >= 0.0 && count.fract() == 0.0) {
                    Some(count) => (key, (count.min(LARGEST_COUNT) as u64).into()),
                    None => return self.cannot_enforce(|| format!("a {key} that is no count")),
                }
            }
            ("uniqueItems", Value::Bool(false)) => return Ok(()),
            // Draft 3 marks a property itself as required, and people still write that.
            ("required", Value::Bool(_)) if !self.is_strict => return Ok(()),
            _ if PLAIN.contains(&key) => {
                self.count_bytes(value)?;
                (key, value.clone())
            }
            (
                "$ref" | "minimum" | "maximum" | "allOf" | "anyOf" | "oneOf" | "prefixItems" | "properties"
                | "patternProperties",
                _,
            ) => {
                return self.cannot_enforce(|| format!("a {key} of this form"));
            }
            _ if UNSUPPORTED.contains(&key) => return self.cannot_enforce(|| format!("the keyword {key}")),
            _ => return Ok(()),
        };
        keywords.insert(key.to_owned(), rewritten);
        Ok(())
    }

    fn schemas(&mut self, schemas: &'a [Value]) -> Rewritten<Vec<Value>> {
        schemas.iter().map(|schema| self.schema(schema)).collect()
    }

    fn reference(&mut self, target: &'a Value) -> Value {
        let index = *self.indices.entry(target).or_insert_with(|| {
            self.waiting.push((self.definitions.len(), target));
            self.definitions.push(Value::Null);
            self.definitions.len() - 1
        });
        reference_to(index)
    }

    /// Where no value fits two branches, `oneOf` is `anyOf`.
    fn one_of(&mut self, schema: &'a Value, branches: &'a [Value], keywords: &mut Keywords) -> Rewritten<()> {
        let is_any_of = !self.is_strict || one_of::exclude_each_other(self.root, schema, &mut self.comparisons);
        // The grammar engine knows a few more cases, and refuses the rest.
        let key = if is_any_of { "anyOf" } else { "oneOf" };
        let branches = self.schemas(branches)?;
        if keywords.contains_key(key) {
            also(keywords, json!({ key: branches }));
        } else {
            keywords.insert(key.to_owned(), branches.into());
        }
        Ok(())
    }

    /// A record's keys become its properties, if they are listed, or a pattern of them.
    fn property_names(&mut self, names: &'a Value, keywords: &mut Keywords) -> Rewritten<()> {
        let is_bare_reference = names.as_object().is_some_and(|keywords| keywords.len() == 1);
        let target = names["$ref"].as_str().and_then(|reference| resolve(self.root, reference));
        let rule = target.filter(|_| is_bare_reference).unwrap_or(names);
        let about_strings = ["$ref", "allOf", "anyOf", "oneOf", "format"].iter().chain(&PLAIN).chain(&UNSUPPORTED);
        let asserted: Vec<_> = about_strings.filter_map(|&key| Some((key, rule.get(key)?))).collect();
        for (_, value) in &asserted {
            self.count_bytes(value)?;
        }
        let listed = match asserted[..] {
            _ if !Types::of_schema(rule).includes(Types::STRING) => None,
            [] => return Ok(()),
            _ if keywords.contains_key("patternProperties") => None,
            [("enum", Value::Array(listed))] => Some(&listed[..]),
            [("const", name)] => Some(std::slice::from_ref(name)),
            [("pattern", Value::String(pattern))] if !keywords.contains_key("properties") => {
                let value = keywords.insert("additionalProperties".into(), false.into()).unwrap_or(json!({}));
                keywords.insert("patternProperties".into(), json!({ pattern: value }));
                return Ok(());
            }
            _ => None,
        };
        let Some(listed) = listed else { return self.cannot_enforce(|| "the keyword propertyNames".to_owned()) };

        let mut other = keywords.insert("additionalProperties".into(), false.into()).unwrap_or(json!({}));
        if other.is_object() {
            self.definitions.push(other);
            other = json!({ "$ref": reference_to(self.definitions.len() - 1) });
        }
        let mut declared = keywords.shift_remove("properties").unwrap_or_default();
        let mut properties = Map::new();
        for name in listed.iter().filter_map(Value::as_str) {
            properties.entry(name).or_insert_with(|| declared.get_mut(name).map_or_else(|| other.clone(), Value::take));
        }
        keywords.insert("properties".into(), properties.into());
        Ok(())
    }
}
