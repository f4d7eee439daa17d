//! Gets one route's answers.

use super::flags::{Agree, read};
use crate::agree::{Recording, Report, Settings};
use crate::api::{LoadOptions, Route};
use crate::cli::load_flags::load_showing_progress;
use crate::error::{Result, bail, error};
use crate::format::parse_json;
use crate::native::http;
use crate::request::Endpoint;
use indicatif::ProgressIterator;
use serde_json::Value;
use std::time::Duration;

pub enum Target {
    InProcess { model: String, route: Route, threads: Option<usize> },
    Server(String),
    Saved(Box<Report>),
}

impl Target {
    pub fn parse(text: &str, model: Option<&str>) -> Result<Self> {
        let (route, threads) = match (text, text.strip_prefix("cpu:").map(str::parse)) {
            ("gpu", _) => (Route::Gpu, None),
            ("cpu", _) => (Route::Cpu, None),
            (_, Some(Ok(threads))) => (Route::Cpu, Some(threads)),
            _ if text.contains("://") => return http::api_base(text).map(Self::Server),
            _ if std::path::Path::new(text).is_file() => {
                return Ok(Self::Saved(Box::new(Report::parse(&read(text.as_ref())?)?)));
            }
            _ => bail!(InvalidOption, "{text:?} is not cpu, cpu:THREADS, gpu, a URL or a saved report"),
        };
        let model = model.ok_or_else(|| error!(InvalidOption, "the target {text} needs --model"))?;
        Ok(Self::InProcess { model: model.to_owned(), route, threads })
    }
}

impl Agree {
    pub(super) async fn measure(&self, label: &str, target: Target, settings: &Settings) -> Result<Vec<Recording>> {
        let recording = match target {
            Target::Saved(report) => return report.into_routes(label, settings),
            Target::InProcess { model, route, threads } => {
                let options = self.load.options(route);
                let engine =
                    load_showing_progress(&model, LoadOptions { threads: threads.or(options.threads), ..options })
                        .await?;
                let recording = Recording::new(label, Some(&engine.info().device));
                self.record(recording, settings, async |request| engine.create(Endpoint::Chat, request)?.whole().await)
                    .await?
            }
            Target::Server(base) => {
                let client = http::client(|builder| builder)?;
                // Some servers insist on the model's name, and others have no list.
                let listed = self.in_time(self.call(client.get(format!("{base}/models")))).await.unwrap_or_default();
                let send = async |mut request: Value| {
                    request["model"] =
                        listed["data"][0]["id"].as_str().or(self.model.as_deref()).unwrap_or("default").into();
                    let post = client
                        .post(format!("{base}{}", Endpoint::Chat.path()))
                        .header("content-type", "application/json");
                    self.call(post.body(request.to_string())).await
                };
                self.record(Recording::new(label, None), settings, send).await?
            }
        };
        Ok(vec![recording])
    }

    async fn record(
        &self,
        mut recording: Recording,
        settings: &Settings,
        send: impl AsyncFn(Value) -> Result<Value>,
    ) -> Result<Recording> {
        for request in settings.requests().progress_count((settings.prompts.len() * settings.repeat) as u64) {
            recording.record(settings, &self.in_time(send(request)).await?)?;
        }
        Ok(recording)
    }

    async fn in_time(&self, reply: impl Future<Output = Result<Value>>) -> Result<Value> {
        let limit =
            Duration::try_from_secs_f64(self.timeout).map_err(|cause| error!(InvalidOption, "--timeout: {cause}"))?;
        let late = |_| error!(UpstreamFailed, "no reply within {} seconds; raise --timeout", self.timeout);
        tokio::time::timeout(limit, reply).await.map_err(late)?
    }

    async fn call(&self, mut request: reqwest::RequestBuilder) -> Result<Value> {
        if let Some(key) = &self.api_key {
            request = request.bearer_auth(key);
        }
        let failed = |cause| error!(UpstreamFailed, "the server did not answer: {}", http::describe(cause));
        let response = request.send().await.map_err(failed)?;
        let (status, body) = (response.status(), response.bytes().await.map_err(failed)?);
        match parse_json(&body) {
            Ok(reply) if status.is_success() => Ok(reply),
            _ => bail!(UpstreamFailed, "the server answered {status}: {:.300}", String::from_utf8_lossy(&body)),
        }
    }
}
