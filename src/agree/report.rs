//! The saved report. It holds every token of every run, so any later release can compare it again.

use super::{Comparison, MatchBy, Recording, Settings, Thresholds};
use crate::error::{Result, bail, error};
use crate::format::parse_json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const FORMAT: &str = "samebit-agree";
/// A release reads every version up to its own; tests/fixtures/agree holds a report of each.
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Report {
    format: String,
    version: u64,
    pub settings: Settings,
    pub routes: Vec<Recording>,
    /// For readers of the file. It is worked out anew, never read back.
    #[serde(skip_deserializing)]
    comparison: Option<Comparison>,
}

impl Report {
    pub fn new(settings: Settings, routes: Vec<Recording>) -> Self {
        Self { format: FORMAT.to_owned(), version: VERSION, settings, routes, comparison: None }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let json: Value =
            parse_json(bytes).map_err(|cause| error!(InvalidOption, "the report is not JSON: {cause}"))?;
        match json["version"].as_u64().filter(|_| json["format"] == FORMAT) {
            Some(1..=VERSION) => {}
            Some(version) => bail!(InvalidOption, "the report has format version {version}; update samebit to read it"),
            None => bail!(InvalidOption, "this is not a report of `samebit agree`"),
        }
        let report =
            Self::deserialize(json).map_err(|cause| error!(InvalidOption, "the report is damaged: {cause}"))?;
        if report.routes.is_empty() {
            bail!(InvalidOption, "the report has no routes");
        }
        Ok(report)
    }

    /// The report's routes under a new label, if they answered what `settings` asks.
    pub fn into_routes(mut self, label: &str, settings: &Settings) -> Result<Vec<Recording>> {
        if let Some(name) = settings.conflict(&self.settings) {
            bail!(InvalidOption, "the report was made with other settings ({name}), so its answers cannot be compared");
        }
        let several = self.routes.len() > 1;
        for route in &mut self.routes {
            route.label = if several { format!("{label}/{}", route.label) } else { label.to_owned() };
        }
        Ok(self.routes)
    }

    /// Fails if a route cannot be measured.
    pub fn compare(&mut self, match_by: MatchBy, thresholds: &Thresholds) -> Result<&Comparison> {
        for route in &self.routes {
            route.check(self.settings.prompts.len(), match_by).map_err(|error| error.about(&route.label))?;
        }
        Ok(self.comparison.insert(Comparison::new(&self.routes, match_by, thresholds)?))
    }
}
