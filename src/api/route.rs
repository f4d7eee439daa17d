//! Where a model runs.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Route {
    /// A hardware GPU if there is a sound one, else the CPU.
    #[default]
    Auto,
    Gpu,
    Cpu,
}
