//! The load options as flags, and a load that shows its progress.

use crate::engine::{Engine, Limits, LoadOptions, Phase, Quantize, Route, SamplerPlace};
use crate::error::Result;
use indicatif::{ProgressBar, ProgressStyle};

/// All but `--route`, which means something else to `agree`.
#[derive(clap::Args)]
#[command(next_help_heading = "Loading")]
pub struct LoadFlags {
    /// What safetensors weights become while they load
    #[arg(long, value_enum, default_value_t)]
    quantize: Quantize,
    /// Tokens of prompt and answer together [default: the model's, at most 4096]
    #[arg(long, value_name = "TOKENS")]
    context_length: Option<usize>,
    /// CPU threads [default: the cores, at most 8]
    #[arg(long)]
    threads: Option<usize>,
    /// The GPU limits to work within
    #[arg(long, value_enum, default_value_t)]
    limits: Limits,
    /// Refuse a GPU whose results are close but not exact
    #[arg(long)]
    require_exact: bool,
    /// Where tokens are drawn; the result is the same
    #[arg(long, value_enum, default_value_t)]
    sampler: SamplerPlace,
    /// The hub that owner/repo refers to
    #[arg(long, value_name = "URL", env = "HF_ENDPOINT")]
    hub: Option<String>,
    /// The hub's access token
    #[arg(long, env = "HF_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

impl LoadFlags {
    pub fn options(&self, route: Route) -> LoadOptions {
        let &Self { quantize, context_length, threads, limits, require_exact, sampler, .. } = self;
        let [hub, token] = [&self.hub, &self.token].map(|text| text.clone().filter(|text| !text.is_empty()));
        LoadOptions {
            route,
            quantize,
            context_length,
            threads,
            limits,
            require_exact,
            sampler,
            hub,
            token,
            ..Default::default()
        }
    }
}

/// The bar shows only on a terminal. Says on standard error where the model runs.
pub async fn load_showing_progress(model: &str, options: LoadOptions) -> Result<Engine> {
    let style = ProgressStyle::with_template("{msg:9} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}");
    let bar = ProgressBar::no_length().with_style(style.map_err(super::internal)?);
    let shown = bar.clone();
    let engine = super::load(model, options, move |progress| {
        shown.set_message(if progress.phase == Phase::Weights { "weights" } else { "preparing" });
        shown.set_length(progress.total.max(1));
        shown.set_position(progress.loaded);
    });
    let engine = engine.await;
    bar.finish_and_clear();
    engine.inspect(|engine| eprintln!("{} on {}: {}", engine.info().model, engine.info().device, engine.info().reason))
}
