//! Forwards requests, normalised and otherwise unchanged, to another OpenAI server.

use crate::error::{Error, Result, error};
use crate::native::http;
use crate::request::{Endpoint, error_body, normalize, parse_body};
use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use std::convert::Infallible;

/// Headers that are about one connection, or that this server decides itself.
const NOT_FORWARDED: [&str; 14] = [
    "accept-encoding",
    "authorization",
    "connection",
    "content-length",
    "cookie",
    "expect",
    "host",
    "keep-alive",
    "origin",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub struct Proxy {
    client: reqwest::Client,
    base: String,
    key: Option<String>,
    /// Not when the client's key is this server's own.
    forwards_client_key: bool,
}

impl Proxy {
    pub fn new(url: &str, key: Option<String>, forwards_client_key: bool) -> Result<Self> {
        // A kept connection may have died with a restarted upstream, and a POST cannot safely be tried again.
        let client =
            http::client(|builder| builder.pool_max_idle_per_host(0).redirect(reqwest::redirect::Policy::none()))?;
        Ok(Self { client, base: http::api_base(url)?, key, forwards_client_key })
    }

    pub async fn complete(&self, endpoint: Endpoint, head: &Parts, body: Vec<u8>) -> Result<Response> {
        let normalized = normalize(parse_body(&body)?);
        // Servers disagree on what "0" means, and some sample at their default without a word.
        normalized.temperature()?;
        let body = if normalized.is_changed() { normalized.body().to_string().into_bytes() } else { body };
        self.forward(endpoint.path(), head, body).await
    }

    pub async fn forward(&self, path: &str, head: &Parts, body: Vec<u8>) -> Result<Response> {
        let query = head.uri.query().map_or(String::new(), |query| format!("?{query}"));
        let mut headers = forwarded(&head.headers);
        if head.method == Method::POST {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        let request =
            self.client.request(head.method.clone(), format!("{}{path}{query}", self.base)).headers(headers).body(body);
        let request = match (&self.key, head.headers.get(header::AUTHORIZATION)) {
            (Some(key), _) => request.bearer_auth(key),
            (None, Some(credentials)) if self.forwards_client_key => request.header(header::AUTHORIZATION, credentials),
            _ => request,
        };
        let response = request.send().await.map_err(|cause| failed("did not answer", &http::describe(cause)))?;

        let (status, headers) = (response.status(), forwarded(response.headers()));
        let body = match headers
            .get(header::CONTENT_TYPE)
            .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
        {
            true => Body::from_stream(stream::unfold(
                Some(Relay { response, partial: Vec::new(), ended: false }),
                Relay::next,
            )),
            false => {
                response.bytes().await.map_err(|cause| failed("broke off its reply", &http::describe(cause)))?.into()
            }
        };
        Ok((status, headers, body).into_response())
    }
}

fn forwarded(headers: &HeaderMap) -> HeaderMap {
    let passes = |name: &str| !NOT_FORWARDED.contains(&name) && !name.starts_with("access-control-");
    headers
        .iter()
        .filter(|(name, _)| passes(name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

fn failed(what: &str, cause: &str) -> Error {
    error!(UpstreamFailed, "the upstream server {what} ({cause}); try again once it is back")
}

/// Passes on whole events only, so that an error event can follow wherever the upstream dies. Clients take a
/// stream that merely stops for a finished answer.
struct Relay {
    response: reqwest::Response,
    partial: Vec<u8>,
    /// Whether the upstream has sent its end, or an error of its own.
    ended: bool,
}

impl Relay {
    async fn next(relay: Option<Self>) -> Option<(Result<Vec<u8>, Infallible>, Option<Self>)> {
        let mut relay = relay?;
        let cause = loop {
            match relay.response.chunk().await {
                Ok(Some(bytes)) => {
                    if let Some(events) = relay.whole_events(&bytes) {
                        return Some((Ok(events), Some(relay)));
                    }
                }
                Ok(None) => break "it closed the connection".to_owned(),
                Err(cause) => break http::describe(cause),
            }
        };
        if !relay.ended && !is_end(&relay.partial) {
            relay.partial = format!("data: {}\n\n", error_body(&failed("broke off its stream", &cause))).into_bytes();
        }
        Some((Ok(relay.partial), None))
    }

    fn whole_events(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let searched = self.partial.len();
        self.partial.extend_from_slice(bytes);
        let is_boundary =
            |&end: &usize| self.partial[..end].ends_with(b"\n\n") || self.partial[..end].ends_with(b"\n\r\n");
        let end = (searched + 1..=self.partial.len()).rev().find(is_boundary)?;
        let events: Vec<u8> = self.partial.drain(..end).collect();
        self.ended |= is_end(&events);
        Some(events)
    }
}

fn is_end(events: &[u8]) -> bool {
    let mut data =
        events.split(|&byte| byte == b'\n').filter_map(|line| Some(line.strip_prefix(b"data:")?.trim_ascii()));
    data.any(|data| data == b"[DONE]" || data.starts_with(b"{\"error\"") && data.ends_with(b"}"))
}
