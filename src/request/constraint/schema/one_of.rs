//! Proves that no value fits two branches of a `oneOf`.

use super::references::resolve;
use serde_json::Value;
use std::collections::BTreeSet;

/// For all of a schema's `oneOf`. There is room for 300 kinds of object in one.
const MAX_COMPARISONS: usize = 500_000;
const MAX_DEPTH: usize = 16;

/// The kinds of JSON value, as bits.
const OBJECT: u8 = 1;
const ARRAY: u8 = 2;
const STRING: u8 = 4;
const NUMBER: u8 = 8;
const BOOLEAN: u8 = 16;
const NULL: u8 = 32;

/// False where it is not certain. Adds its work to `comparisons`.
pub fn exclude_each_other(root: &Value, schema: &Value, comparisons: &mut usize) -> bool {
    let branches = schema["oneOf"].as_array().map_or(&[][..], Vec::as_slice);
    // An enum whose values have titles can be long, and needs no look at each pair.
    let constants: BTreeSet<_> = branches.iter().filter_map(|branch| scalar_key(branch.get("const")?)).collect();
    if constants.len() == branches.len() {
        return true;
    }
    let mut prover = Prover { root, comparisons };
    let mut pairs = branches.iter().enumerate().flat_map(|(index, a)| branches[..index].iter().map(move |b| (a, b)));
    pairs.all(|(a, b)| prover.are_disjoint(a, b, Known { kinds: kinds(schema), depth: 0 }))
}

/// Equal for equal values, such as 1 and 1.0. `None` for a list or an object.
fn scalar_key(value: &Value) -> Option<String> {
    match value {
        Value::Array(_) | Value::Object(_) => None,
        Value::Number(number) => Some((number.as_f64()? + 0.0).to_string()),
        other => Some(other.to_string()),
    }
}

fn constants(schema: &Value) -> Option<&[Value]> {
    schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice))
}

/// The kinds that a schema's `type` allows.
fn kinds(schema: &Value) -> u8 {
    let kind = |name: &Value| match name.as_str() {
        Some("object") => OBJECT,
        Some("array") => ARRAY,
        Some("string") => STRING,
        Some("number" | "integer") => NUMBER,
        Some("boolean") => BOOLEAN,
        Some("null") => NULL,
        _ => u8::MAX,
    };
    match &schema["type"] {
        _ if *schema == false => 0,
        Value::Array(names) if names.len() <= 7 => names.iter().fold(0, |kinds, name| kinds | kind(name)),
        name => kind(name),
    }
}

fn kind_of(value: &Value) -> u8 {
    match value {
        Value::Object(_) => OBJECT,
        Value::Array(_) => ARRAY,
        Value::String(_) => STRING,
        Value::Number(_) => NUMBER,
        Value::Bool(_) => BOOLEAN,
        Value::Null => NULL,
    }
}

#[derive(Clone, Copy)]
struct Known {
    /// What the value can be, by the schemas around these.
    kinds: u8,
    depth: usize,
}

struct Prover<'a> {
    root: &'a Value,
    comparisons: &'a mut usize,
}

impl Prover<'_> {
    fn can_afford(&mut self, comparisons: usize) -> bool {
        *self.comparisons = self.comparisons.saturating_add(comparisons);
        *self.comparisons <= MAX_COMPARISONS
    }

    fn are_disjoint(&mut self, a: &Value, b: &Value, known: Known) -> bool {
        if known.depth > MAX_DEPTH || !self.can_afford(1) {
            return false;
        }
        let known = Known { kinds: known.kinds & kinds(a) & kinds(b), depth: known.depth + 1 };
        known.kinds == 0 || self.excludes(a, b, known) || self.excludes(b, a, known)
    }

    /// Looks for the reason in the keywords of `a`.
    fn excludes(&mut self, a: &Value, b: &Value, known: Known) -> bool {
        let list = |key: &str| a[key].as_array().map(|branches| branches.iter());
        if let Some(own) = constants(a) {
            let others = constants(b);
            let differ = |x: &Value, y: &Value| match (x, y) {
                (Value::Number(x), Value::Number(y)) => x.as_f64() != y.as_f64(),
                _ => kind_of(x) != kind_of(y) || kind_of(x) & (OBJECT | ARRAY) == 0 && x != y,
            };
            let is_excluded = |x: &Value| {
                kind_of(x) & known.kinds == 0 || others.is_some_and(|others| others.iter().all(|y| differ(x, y)))
            };
            if self.can_afford(own.len().saturating_mul(others.map_or(1, <[_]>::len))) && own.iter().all(is_excluded) {
                return true;
            }
        }
        let target = a["$ref"].as_str().and_then(|reference| resolve(self.root, reference));
        known.kinds == NUMBER && is_below(a, b)
            || known.kinds == OBJECT && self.has_telling_property(a, b, known)
            || target
                .into_iter()
                .chain(list("allOf").into_iter().flatten())
                .any(|part| self.are_disjoint(part, b, known))
            || ["anyOf", "oneOf"]
                .into_iter()
                .filter_map(list)
                .any(|mut all| all.all(|it| self.are_disjoint(it, b, known)))
    }

    /// Whether `a` requires a property that cannot fit both.
    fn has_telling_property(&mut self, a: &Value, b: &Value, known: Known) -> bool {
        let required = a["required"].as_array().map_or(&[][..], Vec::as_slice);
        let known = Known { kinds: u8::MAX, ..known };
        self.can_afford(required.len())
            && required
                .iter()
                .filter_map(Value::as_str)
                .any(|key| self.are_disjoint(property(a, key), property(b, key), known))
    }
}

/// What holds a property, as far as can be told without matching patterns.
fn property<'a>(schema: &'a Value, key: &str) -> &'a Value {
    match schema["properties"].get(key) {
        Some(declared) => declared,
        None if schema["patternProperties"].is_null() => &schema["additionalProperties"],
        None => &Value::Null,
    }
}

/// Whether all of the numbers of `a` are below those of `b`.
fn is_below(a: &Value, b: &Value) -> bool {
    let ends = [(a["maximum"].as_f64(), false), (a["exclusiveMaximum"].as_f64(), true)];
    let starts = [(b["minimum"].as_f64(), false), (b["exclusiveMinimum"].as_f64(), true)];
    ends.into_iter().any(|(end, is_end_open)| {
        starts.into_iter().any(|(start, is_start_open)| {
            end.zip(start).is_some_and(|(end, start)| end < start || end == start && (is_end_open || is_start_open))
        })
    })
}
