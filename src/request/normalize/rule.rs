//! The temperature-0 rule itself. It depends on nothing, so that web/normalize_module.rs can build it alone.

/// A temperature below this is too small to divide by.
const LOWEST_SAMPLING_TEMPERATURE: f64 = 1e-6;

pub struct Decision {
    /// A single candidate, whatever `top_k` says.
    pub greedy: bool,
    /// The request gains `top_k: 1`, so that another engine takes its short path too.
    pub adds_top_k: bool,
}

/// `temperature` is `None` unless the request gives a number.
pub fn decide(temperature: Option<f64>, has_top_k: bool) -> Decision {
    Decision {
        greedy: temperature.is_some_and(|temperature| temperature < LOWEST_SAMPLING_TEMPERATURE),
        adds_top_k: temperature.is_some_and(|temperature| temperature <= 0.0) && !has_top_k,
    }
}
