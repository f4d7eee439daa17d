//! Typed reads of a request's JSON, with errors that name the field. A null reads as an absent field.

use crate::error::{Error, Result, error};
use serde_json::{Map, Value};
use std::ops::RangeInclusive;

/// How much of a wrong value an error repeats.
const SHOWN_CHARACTERS: usize = 60;

pub struct Field<'a> {
    pub value: &'a Value,
    path: String,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, path: String::new() }
    }

    pub fn get(&self, key: &str) -> Self {
        Self {
            value: &self.value[key],
            path: if self.path.is_empty() { key.to_owned() } else { format!("{}.{key}", self.path) },
        }
    }

    /// Of a field's several names, the first that is given.
    pub fn first_of(&self, keys: &[&str]) -> Self {
        self.get(keys.iter().find(|&&key| !self.value[key].is_null()).unwrap_or(&keys[0]))
    }

    pub fn item(&self, index: usize) -> Self {
        Self { value: &self.value[index], path: format!("{}[{index}]", self.path) }
    }

    /// None, unless this is a list.
    pub fn items(&self) -> impl Iterator<Item = Self> {
        (0..self.value.as_array().map_or(0, Vec::len)).map(|index| self.item(index))
    }

    pub fn last(&self) -> Self {
        self.item(self.value.as_array().map_or(0, Vec::len).saturating_sub(1))
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn is_absent(&self) -> bool {
        self.value.is_null()
    }

    pub fn invalid(&self, expected: &str) -> Error {
        let shown = self.value.to_string();
        let found = match shown.char_indices().nth(SHOWN_CHARACTERS) {
            _ if self.is_absent() => "missing".to_owned(),
            Some((cut, _)) => format!("{}...", &shown[..cut]),
            None => shown,
        };
        error!(InvalidRequest, "{} must be {expected}, but it is {found}", self.path).with_param(&self.path)
    }

    pub fn unsupported(&self, advice: &str) -> Error {
        error!(UnsupportedParameter, "{} cannot be honoured: {advice}", self.path).with_param(&self.path)
    }

    pub fn read<T>(&self, expected: &str, convert: impl FnOnce(&'a Value) -> Option<T>) -> Result<Option<T>> {
        if self.is_absent() { Ok(None) } else { self.require(expected, convert).map(Some) }
    }

    pub fn require<T>(&self, expected: &str, convert: impl FnOnce(&'a Value) -> Option<T>) -> Result<T> {
        convert(self.value).ok_or_else(|| self.invalid(expected))
    }

    pub fn flag(&self) -> Result<Option<bool>> {
        self.read("true or false", Value::as_bool)
    }

    pub fn object(&self) -> Result<Option<&'a Map<String, Value>>> {
        self.read("an object", Value::as_object)
    }

    pub fn number(&self, range: RangeInclusive<f64>) -> Result<Option<f64>> {
        let expected = format!("a number from {} to {}", range.start(), range.end());
        self.read(&expected, |value| value.as_f64().filter(|number| range.contains(number)))
    }

    /// A range that ends at `usize::MAX` has no end: larger numbers are clamped.
    pub fn count(&self, range: RangeInclusive<usize>) -> Result<Option<usize>> {
        let expected = match range.clone().into_inner() {
            (least, usize::MAX) => format!("a whole number of {least} or more"),
            (least, most) => format!("a whole number from {least} to {most}"),
        };
        self.read(&expected, |value| whole_number(value).filter(|count| range.contains(count)))
    }

    /// A count where -1 means no limit, which reads as `usize::MAX`.
    pub fn limit(&self) -> Result<Option<usize>> {
        let read = |value: &Value| if value.as_f64() == Some(-1.0) { Some(usize::MAX) } else { whole_number(value) };
        self.read("a whole number of 0 or more, or -1", read)
    }

    /// None, if the field is absent.
    pub fn token_ids(&self, vocabulary: usize) -> Result<Vec<u32>> {
        let list = self.read("a list of token ids", Value::as_array)?.into_iter().flatten().enumerate();
        let ids = list.map(|(index, value)| match whole_number(value) {
            Some(id) if id < vocabulary => Ok(id as u32),
            _ => Err(self.item(index).invalid(&format!("a token id below {vocabulary}"))),
        });
        ids.collect()
    }
}

/// 5.0 counts as 5, since some languages cannot write the difference.
pub fn whole_number(value: &Value) -> Option<usize> {
    value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as usize)
}
