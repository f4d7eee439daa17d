//! Proves that no value fits two branches of a `oneOf`.

use super::references::resolve;
use crate::text::Types;
use serde_json::Value;
use std::collections::BTreeSet;

/// For all of a schema's `oneOf`. There is room for 300 types of object in one.
const MAX_COMPARISONS: usize = 500_000;
const BYTES_PER_COMPARISON: usize = 32;
const MAX_DEPTH: usize = 16;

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
    pairs.all(|(a, b)| prover.are_disjoint(a, b, Known { types: Types::of_schema(schema), depth: 0 }))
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

#[derive(Clone, Copy)]
struct Known {
    /// What the value can be, by the schemas around these.
    types: Types,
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
        let known = Known { types: known.types & Types::of_schema(a) & Types::of_schema(b), depth: known.depth + 1 };
        known.types == Types::NONE || self.excludes(a, b, known) || self.excludes(b, a, known)
    }

    /// Looks for the reason in the keywords of `a`.
    fn excludes(&mut self, a: &Value, b: &Value, known: Known) -> bool {
        let list = |key: &str| a[key].as_array().map(|branches| branches.iter());
        if let Some(own) = constants(a) {
            let others = constants(b);
            let differ = |x: &Value, y: &Value| match (x, y) {
                (Value::Number(x), Value::Number(y)) => x.as_f64() != y.as_f64(),
                (Value::Array(_), Value::Array(_)) | (Value::Object(_), Value::Object(_)) => false,
                _ => x != y,
            };
            let is_excluded = |x: &Value| {
                !known.types.includes(Types::of_value(x))
                    || others.is_some_and(|others| others.iter().all(|y| differ(x, y)))
            };
            if self.can_afford(weight(own).saturating_mul(others.map_or(1, <[_]>::len))) && own.iter().all(is_excluded)
            {
                return true;
            }
        }
        if !self.can_afford(a["$ref"].as_str().map_or(0, str::len) / BYTES_PER_COMPARISON) {
            return false;
        }
        let target = a["$ref"].as_str().and_then(|reference| resolve(self.root, reference));
        Types::NUMBER.includes(known.types) && is_below(a, b)
            || known.types == Types::OBJECT && self.has_telling_property(a, b, known)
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
        let known = Known { types: Types::ALL, ..known };
        self.can_afford(weight(required))
            && required
                .iter()
                .filter_map(Value::as_str)
                .any(|key| self.are_disjoint(property(a, key), property(b, key), known))
    }
}

/// How many comparisons a look at each of these counts as.
fn weight(values: &[Value]) -> usize {
    values.iter().map(|value| 1 + value.as_str().map_or(0, str::len) / BYTES_PER_COMPARISON).sum()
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
