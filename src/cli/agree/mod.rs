//! `samebit agree`: the flags, and the three things that it can check.

mod kernels;
mod measure;

use super::load_flags::LoadFlags;
use super::{internal, show};
use crate::agree::{MatchBy, Report, Settings, Thresholds, parse_prompts, selftest};
use crate::error::{Result, bail, error};
use measure::Target;
use std::path::{Path, PathBuf};

pub const NOT_MEASURED: u8 = 2;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Agree {
    /// TARGET is cpu, cpu:THREADS or gpu (with --model), an OpenAI server's URL, or a saved report; may be repeated
    #[arg(long = "route", value_name = "LABEL=TARGET", required_unless_present_any = ["selftest", "kernels"])]
    routes: Vec<String>,
    /// The model for cpu and gpu targets
    #[arg(long)]
    model: Option<String>,
    /// One prompt a line, or a JSON list of strings or of message lists [default: 8 fixed prompts]
    #[arg(long, value_name = "FILE")]
    prompts: Option<PathBuf>,
    /// Runs of each route [default: 5]
    #[arg(long, value_name = "N")]
    repeat: Option<usize>,
    /// [default: 64]
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    /// [default: 5]
    #[arg(long, value_name = "N")]
    top_logprobs: Option<usize>,
    /// [default: off]
    #[arg(long, value_parser = clap::builder::BoolishValueParser::new(), value_name = "on|off", hide_possible_values = true)]
    thinking: Option<bool>,
    /// What makes two tokens equal
    #[arg(long, value_enum, default_value = "id")]
    match_by: MatchBy,
    /// Let routes reuse their prompt cache
    #[arg(long)]
    cache_prompt: bool,
    /// Sample, with --seed [default: 0]
    #[arg(long)]
    temperature: Option<f64>,
    /// The seed of every request
    #[arg(long)]
    seed: Option<u32>,
    /// The longest that one request may take
    #[arg(long, value_name = "SECONDS", default_value_t = 600.0)]
    timeout: f64,
    /// Sent to every server among the routes
    #[arg(long, value_name = "KEY")]
    api_key: Option<String>,
    /// Save the report
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Check the metrics on worked cases
    #[arg(long, conflicts_with_all = ["routes", "kernels"])]
    selftest: bool,
    /// Compare every kernel of this CPU and GPU with the reference; needs no model
    #[arg(long, conflicts_with = "routes")]
    kernels: bool,
    #[command(flatten, next_help_heading = "Thresholds")]
    thresholds: Thresholds,
    #[command(flatten)]
    load: LoadFlags,
}

impl Agree {
    /// Returns the exit code.
    pub async fn execute(self) -> Result<u8> {
        let agreed = match (self.selftest, self.kernels) {
            (true, _) => {
                let cases = selftest();
                cases.iter().try_for_each(|&(name, right)| {
                    show(format_args!("{} {name}\n", if right { "ok    " } else { "FAILED" }))
                })?;
                cases.iter().all(|&(_, right)| right)
            }
            (_, true) => kernels::compare(&self.load.options(Default::default())).await?,
            _ => self.compare_routes().await?,
        };
        Ok((!agreed).into())
    }

    async fn compare_routes(&self) -> Result<bool> {
        let mut targets = Vec::new();
        for route in &self.routes {
            // A URL may hold a `=` of its own.
            let (label, target) =
                route.split_once('=').filter(|(label, _)| !label.contains("://")).unwrap_or((route, route));
            targets.push((label, Target::parse(target, self.model.as_deref()).map_err(|error| error.about(label))?));
        }
        let saved = targets
            .iter()
            .find_map(|(_, target)| if let Target::Saved(report) = target { Some(&report.settings) } else { None });
        let settings = self.settings(saved.cloned().unwrap_or_default())?;

        let mut report = Report::new(settings, Vec::new());
        let compared = async {
            for (label, target) in targets {
                let measured = self.measure(label, target, &report.settings).await;
                report.routes.extend(measured.map_err(|error| error.about(label))?);
            }
            report.compare(self.match_by, &self.thresholds).and_then(|found| show(found).map(|()| found.agreed))
        };
        let compared = compared.await;
        // Routes can take long, so those that were measured are kept whatever became of the rest.
        if let Some(path) = self.json.as_ref().filter(|_| !report.routes.is_empty()) {
            let text = serde_json::to_string(&report).map_err(internal)? + "\n";
            std::fs::write(path, text)
                .map_err(|cause| error!(InvalidOption, "cannot write {}: {cause}", path.display()))?;
        }
        compared
    }

    /// What the flags leave open is taken from `base`, so that a saved report is met on its own terms.
    fn settings(&self, base: Settings) -> Result<Settings> {
        let prompts = self.prompts.as_ref().map(|path| {
            let is_json = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
            parse_prompts(&read(path)?, is_json).map_err(|error| error.about(&path.to_string_lossy()))
        });
        Settings {
            prompts: prompts.transpose()?.unwrap_or(base.prompts),
            repeat: self.repeat.unwrap_or(base.repeat),
            max_tokens: self.max_tokens.unwrap_or(base.max_tokens),
            top_logprobs: self.top_logprobs.unwrap_or(base.top_logprobs),
            thinking: self.thinking.unwrap_or(base.thinking),
            cache_prompt: self.cache_prompt,
            temperature: self.temperature.unwrap_or(base.temperature),
            seed: self.seed.or(base.seed),
        }
        .checked()
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(bytes),
        Err(cause) => bail!(InvalidOption, "cannot read {}: {cause}", path.display()),
    }
}
