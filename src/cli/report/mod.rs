//! `samebit report`: what someone with an untried GPU runs and sends in.

mod markdown;
mod speed;
mod suite;

use super::bench::presets::Preset;
use super::output::show;
use crate::api::{Limits, LoadOptions, Route};
use crate::backend::gpu::Adapter;
use crate::error::Result;
use serde_json::json;

/// Of the JSON.
const FORMAT_VERSION: u32 = 1;

#[derive(clap::Args)]
pub struct Report {
    /// The shape of the model that is timed, in Q4_0
    #[arg(long, value_enum, default_value = "qwen3-0.6b")]
    synthetic: Preset,
    /// Run only the kernel suite's cases that have this in their name
    #[arg(long, value_name = "TEXT", default_value = "")]
    cases: String,
    /// The GPU limits to work within
    #[arg(long, value_enum, default_value_t)]
    limits: Limits,
    /// Force variants of the kernels, as in dot=float,tile=32 [default: the fastest]
    #[arg(long, value_name = "LIST")]
    kernels: Option<String>,
    /// Print one JSON object instead of Markdown
    #[arg(long)]
    json: bool,
}

impl Report {
    /// Returns the exit code. What fails on the way becomes part of the report.
    pub async fn execute(self) -> Result<u8> {
        let options =
            LoadOptions { route: Route::Gpu, limits: self.limits, kernels: self.kernels, ..Default::default() };
        let device = Adapter::find().await?.open(options.device()?).await?;
        let runs = suite::runs(&self.cases)?;

        eprintln!("timing {}", device.facts.name);
        let speed = match speed::measure(self.synthetic, &options).await {
            Ok((speed, chosen)) => {
                device.variants.set(chosen);
                speed
            }
            Err(error) => json!({ "error": error.message }),
        };
        let suite = suite::compare(runs, &device).await;
        let is_exact = speed["exact"] == true && suite.iter().all(|run| run.differences.is_empty());
        let report = json!({
            "version": FORMAT_VERSION,
            "samebit": env!("CARGO_PKG_VERSION"),
            "arithmetic": crate::exact::VERSION,
            "system": format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
            "adapter": device.facts,
            "exact": is_exact,
            "suite": suite,
            "speed": speed,
        });
        show(if self.json { format!("{report}\n") } else { markdown::of(&report) })?;
        Ok((!is_exact).into())
    }
}
