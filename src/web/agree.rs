//! `samebit agree` for a page: JS sends the requests, and everything else happens here.

use super::to_js;
use crate::agree::{MatchBy, Recording, Report, Settings, Thresholds};
use crate::error::{Result, error};
use crate::request::parse_body;
use serde::Deserialize;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
pub struct WebAgreement {
    settings: Settings,
    routes: Vec<Recording>,
}

#[wasm_bindgen]
impl WebAgreement {
    /// `settings` is JSON, spelt as in a report.
    #[wasm_bindgen(constructor)]
    pub fn new(settings: &str) -> Result<Self> {
        let settings = Settings::deserialize(parse_body(settings.as_bytes())?)
            .map_err(|cause| error!(InvalidOption, "{cause}"))?;
        Ok(Self { settings: settings.checked()?, routes: Vec::new() })
    }

    /// The chat requests to send to each route, in order.
    pub fn requests(&self) -> Result<JsValue> {
        to_js(&self.settings.requests().collect::<Vec<_>>())
    }

    #[wasm_bindgen(js_name = beginRoute)]
    pub fn begin_route(&mut self, label: &str, device: &str) {
        self.routes.push(Recording::new(label, Some(device)));
    }

    /// `reply` is the JSON of the answer to the current route's next request.
    pub fn record(&mut self, reply: &str) -> Result<()> {
        let route = self.routes.last_mut().ok_or_else(|| error!(Internal, "no route has begun"))?;
        route.record(&self.settings, &parse_body(reply.as_bytes())?)
    }

    /// Adds a saved report's routes.
    pub fn include(&mut self, label: &str, report: &str) -> Result<()> {
        self.routes.extend(Report::parse(report.as_bytes())?.into_routes(label, &self.settings)?);
        Ok(())
    }

    /// The report, and its tables as text.
    pub fn finish(&mut self) -> Result<JsValue> {
        let mut report = Report::new(self.settings.clone(), std::mem::take(&mut self.routes));
        let table = report.compare(MatchBy::Id, &Thresholds::default())?.to_string();
        to_js(&(report, table))
    }
}
