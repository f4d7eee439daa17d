//! Temperature 0. Every request passes here, from JS, the server, the proxy and the command line, chat and raw:
//! the parser accepts nothing but a [`Normalized`].

mod rule;

use serde_json::Value;

pub struct Normalized {
    body: Value,
    decision: rule::Decision,
}

/// Decides whether a request is a greedy one. At a temperature of 0 or less, an absent or null `top_k` becomes 1.
///
/// Nothing else changes, and nothing is refused here: a temperature that is no number is the parser's to name.
pub fn normalize(mut body: Value) -> Normalized {
    let decision = rule::decide(body["temperature"].as_f64(), !body["top_k"].is_null());
    if decision.adds_top_k {
        body["top_k"] = 1.into();
    }
    Normalized { body, decision }
}

impl Normalized {
    pub fn body(&self) -> &Value {
        &self.body
    }

    pub fn is_greedy(&self) -> bool {
        self.decision.greedy
    }

    /// Whether the body differs from the one that was handed in.
    pub fn is_changed(&self) -> bool {
        self.decision.adds_top_k
    }

    /// The temperature as given, or the error for one that is no number.
    pub fn temperature(&self) -> crate::Result<Option<f64>> {
        super::fields::Field::root(&self.body).get("temperature").read("a number", Value::as_f64)
    }
}
