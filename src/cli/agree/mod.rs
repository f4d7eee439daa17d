//! `samebit agree`: the three things that it can check.

mod flags;
mod kernels;
mod measure;

use crate::agree::{Report, Settings, parse_prompts, selftest};
use crate::cli::output::show;
use crate::error::{Result, error};
use crate::native::internal;
pub use flags::Agree;
use flags::read;
use measure::Target;

pub const NOT_MEASURED: u8 = 2;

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
