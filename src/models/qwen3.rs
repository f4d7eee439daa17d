//! Qwen3: Llama, with an RMS norm on each query and key head.

use crate::error::Result;
use crate::format::Settings;
use crate::plan::{Builder, Plan};

pub fn record(plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
    super::llama::record_with(plan, settings, Some(["attn_q_norm", "attn_k_norm"]))
}
