//! The JSON types that a schema allows.

use serde_json::Value;
use std::ops::{BitAnd, BitOr};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const STRING: Self = Self(1);
    pub const INTEGER: Self = Self(2);
    const FRACTION: Self = Self(4);
    pub const NUMBER: Self = Self(Self::INTEGER.0 | Self::FRACTION.0);
    pub const BOOLEAN: Self = Self(8);
    pub const NULL: Self = Self(16);
    pub const ARRAY: Self = Self(32);
    pub const OBJECT: Self = Self(64);
    pub const ALL: Self = Self(127);

    /// The values of `type`.
    pub const NAMED: [(&str, Self); 7] = [
        ("string", Self::STRING),
        ("number", Self::NUMBER),
        ("integer", Self::INTEGER),
        ("boolean", Self::BOOLEAN),
        ("null", Self::NULL),
        ("array", Self::ARRAY),
        ("object", Self::OBJECT),
    ];

    /// What the value of a `type` allows; `None` if it is malformed.
    pub fn named(names: &Value) -> Option<Self> {
        let names = names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice);
        if names.len() > Self::NAMED.len() {
            return None;
        }
        let find = |name: &Value| Self::NAMED.iter().find(|known| name == known.0);
        names.iter().try_fold(Self::NONE, |types, name| Some(Self(types.0 | find(name)?.1.0)))
    }

    /// By its `type` alone.
    pub fn of_schema(schema: &Value) -> Self {
        if *schema == false { Self::NONE } else { Self::named(&schema["type"]).unwrap_or(Self::ALL) }
    }

    pub fn of_value(value: &Value) -> Self {
        match value {
            Value::String(_) => Self::STRING,
            Value::Number(number) if number.as_f64().is_some_and(|number| number.fract() == 0.0) => Self::INTEGER,
            Value::Number(_) => Self::FRACTION,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Null => Self::NULL,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }

    pub fn includes(self, other: Self) -> bool {
        self & other == other
    }

    pub fn overlaps(self, other: Self) -> bool {
        self & other != Self::NONE
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
