//! The saved report. It holds every token of every run, so any later release can compare it again.

use super::{Comparison, MatchBy, Settings, Thresholds};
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

/// What one route answered.
#[derive(Clone, Serialize, Deserialize)]
pub struct Recording {
    pub label: String,
    pub device: Option<String>,
    pub model: Option<String>,
    pub system_fingerprint: Option<String>,
    /// By prompt, then by repeat.
    pub(super) answers: Vec<Vec<Vec<Token>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Token {
    pub id: Option<u32>,
    /// Bytes that are not UTF-8 are written as `\xNN`.
    pub text: String,
    /// The exact value of an f32.
    pub logprob: f64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub top: Vec<Token>,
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

impl Recording {
    pub fn new(label: &str, device: Option<&str>) -> Self {
        let device = device.map(str::to_owned);
        Self { label: label.to_owned(), device, model: None, system_fingerprint: None, answers: Vec::new() }
    }

    /// Keeps the reply to the next of [`Settings::requests`].
    pub fn record(&mut self, settings: &Settings, reply: &Value) -> Result<()> {
        let choice = &reply["choices"][0];
        let entries = choice["logprobs"]["content"].as_array().map_or(&[][..], Vec::as_slice);
        if entries.is_empty() && reply["usage"]["completion_tokens"] != 0 {
            bail!(
                UpstreamFailed,
                "the reply has no logprobs, so there is nothing to compare; does the server support them?"
            );
        }
        let tokens = entries.iter().map(Token::from_entry).collect::<Option<Vec<_>>>();
        let mut tokens =
            tokens.ok_or_else(|| error!(UpstreamFailed, "a logprobs entry of the reply lacks its token or logprob"))?;
        // Some servers list the token that ended the answer, and some do not.
        tokens.pop_if(|last| choice["finish_reason"] == "stop" && last.text.is_empty());

        self.model = reply["model"].as_str().map(str::to_owned);
        self.system_fingerprint = reply["system_fingerprint"].as_str().map(str::to_owned);
        match self.answers.last_mut() {
            Some(repeats) if repeats.len() < settings.repeat => repeats.push(tokens),
            _ => self.answers.push(vec![tokens]),
        }
        Ok(())
    }

    pub(super) fn repeats(&self) -> usize {
        self.answers.first().map_or(0, Vec::len)
    }

    /// Every prompt's answer in one repeat.
    pub(super) fn run(&self, repeat: usize) -> Vec<&[Token]> {
        self.answers.iter().map(|repeats| &repeats[repeat][..]).collect()
    }

    fn check(&self, prompts: usize, match_by: MatchBy) -> Result<()> {
        let is_whole =
            self.answers.len() == prompts && self.answers.iter().all(|repeats| repeats.len() == self.repeats());
        if !is_whole || self.repeats() == 0 {
            bail!(InvalidOption, "some of its answers are missing");
        }
        let tokens = || self.answers.iter().flatten().flatten();
        if tokens().next().is_none() {
            bail!(UpstreamFailed, "every answer is empty, so there are no logprobs to compare");
        }
        if match_by == MatchBy::Id && tokens().any(|token| token.id.is_none()) {
            bail!(InvalidOption, "its logprobs carry no token ids; use --match-by text");
        }
        Ok(())
    }
}

impl Token {
    fn from_entry(entry: &Value) -> Option<Self> {
        let bytes = entry["bytes"]
            .as_array()
            .and_then(|bytes| bytes.iter().map(|byte| u8::try_from(byte.as_u64()?).ok()).collect::<Option<Vec<_>>>());
        let top = entry["top_logprobs"].as_array().into_iter().flatten();
        Some(Self {
            id: entry["id"].as_u64().and_then(|id| id.try_into().ok()),
            text: bytes
                .map(|bytes| crate::text::escape_invalid(&bytes))
                .or_else(|| Some(entry["token"].as_str()?.to_owned()))?,
            logprob: Some(entry["logprob"].as_f64()? as f32).filter(|logprob| logprob.is_finite())?.into(),
            // An alternative of probability 0 has a null logprob.
            top: top.filter_map(Self::from_entry).collect(),
        })
    }
}
