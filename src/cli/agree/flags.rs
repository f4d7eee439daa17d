//! The flags of `samebit agree`, and the files that they name.

use crate::agree::{MatchBy, Thresholds};
use crate::cli::load_flags::LoadFlags;
use crate::error::{Result, bail};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Agree {
    /// TARGET is cpu, cpu:THREADS or gpu (with --model), an OpenAI server's URL, or a saved report; may be repeated
    #[arg(long = "route", value_name = "LABEL=TARGET", required_unless_present_any = ["selftest", "kernels"])]
    pub(super) routes: Vec<String>,
    /// The model for cpu and gpu targets
    #[arg(long)]
    pub(super) model: Option<String>,
    /// One prompt a line, or a JSON list of strings or of message lists [default: 8 fixed prompts]
    #[arg(long, value_name = "FILE")]
    pub(super) prompts: Option<PathBuf>,
    /// Runs of each route [default: 5]
    #[arg(long, value_name = "N")]
    pub(super) repeat: Option<usize>,
    /// [default: 64]
    #[arg(long, value_name = "N")]
    pub(super) max_tokens: Option<usize>,
    /// [default: 5]
    #[arg(long, value_name = "N")]
    pub(super) top_logprobs: Option<usize>,
    /// [default: off]
    #[arg(long, value_parser = clap::builder::BoolishValueParser::new(), value_name = "on|off", hide_possible_values = true)]
    pub(super) thinking: Option<bool>,
    /// What makes two tokens equal
    #[arg(long, value_enum, default_value = "id")]
    pub(super) match_by: MatchBy,
    /// Let routes reuse their prompt cache
    #[arg(long)]
    pub(super) cache_prompt: bool,
    /// Sample, with --seed [default: 0]
    #[arg(long)]
    pub(super) temperature: Option<f64>,
    /// The seed of every request
    #[arg(long)]
    pub(super) seed: Option<u32>,
    /// The longest that one request may take
    #[arg(long, value_name = "SECONDS", default_value_t = 600.0)]
    pub(super) timeout: f64,
    /// Sent to every server among the routes
    #[arg(long, value_name = "KEY")]
    pub(super) api_key: Option<String>,
    /// Save the report
    #[arg(long, value_name = "FILE")]
    pub(super) json: Option<PathBuf>,
    /// Check the metrics on worked cases
    #[arg(long, conflicts_with_all = ["routes", "kernels"])]
    pub(super) selftest: bool,
    /// Compare every kernel of this CPU and GPU with the reference; needs no model
    #[arg(long, conflicts_with = "routes")]
    pub(super) kernels: bool,
    #[command(flatten, next_help_heading = "Thresholds")]
    pub(super) thresholds: Thresholds,
    #[command(flatten)]
    pub(super) load: LoadFlags,
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(bytes),
        Err(cause) => bail!(InvalidOption, "cannot read {}: {cause}", path.display()),
    }
}
