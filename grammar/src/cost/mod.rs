//! Counts what compiling a grammar will take, before llguidance begins. Its own limits come after the work.
//!
//! A unit is about a quarter of a microsecond of one core. It is counted, not timed, so every route refuses alike.

mod lark;
mod regex;

use crate::Result;
use regex::{NODE, regex_units};
use serde_json::Value;

const MAX_UNITS: u64 = 2_000_000;
/// Each pair of them is proved disjoint.
const MAX_PATTERN_PROPERTIES: usize = 32;
const MAX_REFERENCE_CHAIN: usize = 32;

const SCHEMA: u64 = 30;
/// A string with a pattern or a format is proved to have a match.
const PATTERN: u64 = 400;
const FORMAT: u64 = 1_500;
const BOUND: u64 = 400;
/// A list or an object in a constant becomes a rule of its own.
const CONSTANT_CONTAINER: u64 = 150;
/// An object's properties cost the square of their number.
const PROPERTY_PAIRS_PER_UNIT: u64 = 8;

#[derive(Default)]
pub struct Meter {
    units: u64,
}

/// A schema as llguidance builds it: a list of alternatives.
#[derive(Clone, Copy)]
struct Weight {
    alternatives: u64,
    units: u64,
}

impl Weight {
    /// An intersection has a copy of each side for every alternative of the other.
    fn times(self, other: Self) -> Self {
        let copies = |of: Self, by: Self| of.units.saturating_mul(by.alternatives);
        Self {
            alternatives: self.alternatives.saturating_mul(other.alternatives),
            units: copies(self, other).saturating_add(copies(other, self)),
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            alternatives: self.alternatives.saturating_add(other.alternatives),
            units: self.units.saturating_add(other.units),
        }
    }
}

fn over_limit() -> String {
    "compiling it would pass the limit of work; use fewer or simpler patterns and choices".to_owned()
}

impl Meter {
    pub fn spend(&mut self, units: u64) -> Result<()> {
        self.units = self.units.saturating_add(units);
        if self.units > MAX_UNITS { Err(over_limit()) } else { Ok(()) }
    }

    pub fn regex(&mut self, regex: &str) -> Result<()> {
        self.spend(regex_units(regex))
    }

    pub fn schema(&mut self, schema: &Value) -> Result<()> {
        let mut scale = Scale { root: schema, visits: 0 };
        let definitions = ["$defs", "definitions"].into_iter().filter_map(|key| schema[key].as_object());
        for part in definitions.flat_map(|named| named.values()).chain([schema]) {
            self.spend(scale.weigh(part, Place::default())?.units)?;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Default)]
struct Place {
    /// Whether the schema is intersected with another, which copies what it refers to.
    is_intersected: bool,
    references: usize,
}

struct Scale<'a> {
    root: &'a Value,
    /// Bounds the weighing itself, since references can lead to one part many times over.
    visits: u64,
}

impl Scale<'_> {
    fn weigh(&mut self, schema: &Value, place: Place) -> Result<Weight> {
        let mut own = Weight { alternatives: 1, units: SCHEMA };
        let Value::Object(keywords) = schema else { return Ok(own) };
        let is_label = |key: &str| ["$defs", "definitions", "x-guidance", "title", "description"].contains(&key);
        let asserting = keywords.keys().filter(|key| !is_label(key)).count();
        let is_intersected = place.is_intersected || asserting > 1 || schema["allOf"].get(1).is_some();
        let beside = Place { is_intersected, ..place };
        let below = Place { is_intersected: false, ..place };
        let mut factors = Vec::new();
        for (key, value) in keywords {
            let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            let units = match (key.as_str(), value) {
                ("allOf", _) => {
                    for part in list {
                        factors.push(self.weigh(part, beside)?);
                    }
                    0
                }
                ("anyOf" | "oneOf", _) => {
                    let sum = self.sum(list, beside)?;
                    factors.push(sum);
                    if key == "oneOf" { sum.alternatives.saturating_pow(2) } else { 0 }
                }
                ("enum", _) => {
                    factors.push(Weight { alternatives: list.len() as u64, units: self.constant(value)? });
                    0
                }
                ("$ref", Value::String(reference)) if is_intersected && place.references < MAX_REFERENCE_CHAIN => {
                    let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
                    let place = Place { references: place.references + 1, ..beside };
                    if let Some(target) = target.filter(|target| !std::ptr::eq(*target, schema)) {
                        factors.push(self.weigh(target, place)?);
                    }
                    0
                }
                ("items" | "prefixItems" | "additionalItems" | "additionalProperties", _) => {
                    self.sum(list, below)?.units
                }
                ("properties", Value::Object(named)) => {
                    self.sum(named.values(), below)?.units.saturating_add(pairs(named.len()))
                }
                ("patternProperties", Value::Object(named)) => {
                    if named.len() > MAX_PATTERN_PROPERTIES {
                        return Err(format!(
                            "patternProperties has more than the limit of {MAX_PATTERN_PROPERTIES} patterns"
                        ));
                    }
                    let patterns = named.keys().map(|pattern| self.pattern(pattern)).sum::<Result<u64>>()?;
                    self.sum(named.values(), below)?.units.saturating_add(patterns * (2 + named.len() as u64))
                }
                ("pattern", Value::String(pattern)) => self.pattern(pattern)?,
                ("format", _) => FORMAT,
                ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf", _) => BOUND,
                ("const", _) => self.constant(value)?,
                ("required", _) => {
                    let undeclared =
                        list.iter().filter(|name| schema["properties"][name.as_str().unwrap_or_default()].is_null());
                    self.constant(value)? + pairs(undeclared.count())
                }
                _ => 0,
            };
            own.units = own.units.saturating_add(units);
        }
        self.visit(SCHEMA)?;
        Ok(factors.into_iter().fold(own, Weight::times))
    }

    fn sum<'v>(&mut self, schemas: impl IntoIterator<Item = &'v Value>, place: Place) -> Result<Weight> {
        let none = Weight { alternatives: 0, units: 0 };
        schemas.into_iter().try_fold(none, |sum, schema| Ok(sum.plus(self.weigh(schema, place)?)))
    }

    fn pattern(&mut self, pattern: &str) -> Result<u64> {
        // llguidance parses it twice.
        self.visit(PATTERN + 2 * regex_units(&crate::patterns::with_ascii_classes(pattern)))
    }

    fn constant(&mut self, value: &Value) -> Result<u64> {
        self.visit(constant_units(value))
    }

    fn visit(&mut self, units: u64) -> Result<u64> {
        self.visits += units;
        if self.visits > MAX_UNITS { Err(over_limit()) } else { Ok(units) }
    }
}

fn pairs(properties: usize) -> u64 {
    (properties as u64).pow(2) / PROPERTY_PAIRS_PER_UNIT
}

fn constant_units(value: &Value) -> u64 {
    match value {
        Value::Array(items) => CONSTANT_CONTAINER + items.iter().map(constant_units).sum::<u64>(),
        Value::Object(fields) => {
            CONSTANT_CONTAINER + pairs(fields.len()) + fields.values().map(constant_units).sum::<u64>()
        }
        Value::String(text) => NODE + text.len() as u64,
        _ => SCHEMA,
    }
}
