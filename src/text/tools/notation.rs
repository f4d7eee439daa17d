//! The ways to write a call's arguments.

use super::{gemma, python, xml};
use crate::text::python_json;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    Json,
    Gemma,
    Python,
    Xml,
}

impl Notation {
    /// One value, inside another.
    pub fn value(self, value: &Value) -> String {
        match self {
            Self::Json | Self::Xml => python_json::dumps(value),
            Self::Gemma => gemma::write(value),
            Self::Python => python::literal(value),
        }
    }

    /// All the arguments of a call.
    pub fn arguments(self, arguments: &Value) -> String {
        match (self, arguments) {
            (Self::Python, Value::Object(fields)) => python::write(fields),
            (Self::Xml, Value::Object(fields)) => xml::write(fields),
            _ => self.value(arguments),
        }
    }
}
