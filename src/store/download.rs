//! One URL's bytes, through cuts, silence, busy servers and servers that get ranges wrong.

use super::identity::Identity;
use super::location::path_on_public_hub;
use super::{GetRequest, Host, Response, is_hash, without_secrets};
use crate::api::{EngineEvent, LoadOptions};
use crate::error::{Error, Remedy, Result, error};
use crate::platform::Platform;
use futures_util::StreamExt;
use futures_util::future::{Either, select};
use futures_util::stream::LocalBoxStream;
use std::cell::Cell;
use std::rc::Rc;

/// Before each further try, counted afresh after any progress.
const WAITS_MS: [u64; 6] = [0, 500, 1000, 2000, 4000, 8000];
/// A host that has never answered is more likely misspelt, or closed to this origin, than busy.
const RETRIES_OF_SILENT_HOST: usize = 2;
const MAX_WAIT_SECONDS: u64 = 300;
const SILENCE_MS: u64 = 60_000;

/// What the downloads of one load share.
pub struct Network {
    host: Rc<dyn Host>,
    pub platform: Platform,
    hub: String,
    token: Option<String>,
    pub has_answered: Cell<bool>,
}

impl Network {
    pub fn new(host: Rc<dyn Host>, platform: Platform, options: &LoadOptions) -> Rc<Self> {
        let (hub, token) = (format!("{}/", options.hub()), options.token.clone());
        Rc::new(Self { host, platform, hub, token, has_answered: Cell::default() })
    }

    async fn patiently<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match select(std::pin::pin!(work), (self.platform.sleep)(SILENCE_MS)).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Err(retryable(&format!("the server was silent for {} s", SILENCE_MS / 1000))),
        }
    }
}

/// What a hub says of a file in its headers.
pub struct Hints {
    pub commit: Option<String>,
    pub sha256: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Ranges {
    Untried,
    Working,
    Broken,
}

struct Body {
    pieces: LocalBoxStream<'static, Result<Vec<u8>>>,
    /// The bytes that have arrived and not been used, and where they are in the file.
    piece: Vec<u8>,
    position: u64,
    is_range: bool,
    /// Where the request asked it to end.
    end: Option<u64>,
}

pub struct Download {
    network: Rc<Network>,
    url: String,
    pub identity: Identity,
    /// The URL cannot come to mean another file.
    pub is_fixed: bool,
    pub at_least: u64,
    /// The most bytes that one request asks for.
    pub window: Option<u64>,
    body: Option<Body>,
    ranges: Ranges,
    /// Where the last body ended, if that was too early.
    ended_at: Option<u64>,
    /// How long the server asked to be left alone.
    asked_wait_ms: u64,
}

fn retryable(cause: &str) -> Error {
    error!(ReadFailed, "{cause}").with_remedy(Remedy::Retry)
}

/// Has the whole load begin again, where other errors are retried here.
struct Changed;

impl Download {
    pub fn new(network: Rc<Network>, url: String) -> Self {
        let (identity, ranges) = (Identity::default(), Ranges::Untried);
        Self {
            network,
            url,
            identity,
            is_fixed: false,
            at_least: 0,
            window: None,
            body: None,
            ranges,
            ended_at: None,
            asked_wait_ms: 0,
        }
    }

    pub fn close(&mut self) {
        self.body = None;
    }

    /// Asks for the file. `None` means that there is none.
    pub async fn start(&mut self) -> Result<Option<Hints>> {
        let mut failures = 0;
        let response = loop {
            match self.request(0).await {
                Ok(Some(response)) => break response,
                Ok(None) => return Ok(None),
                Err(error) => self.wait_to_retry(error, &mut failures).await?,
            }
        };
        let hash = |name, digits| {
            let value = (response.header)(name)?.trim_matches('"').to_ascii_lowercase();
            is_hash(&value, digits).then_some(value)
        };
        let hints = Hints { commit: hash("x-repo-commit", 40), sha256: hash("x-linked-etag", 64) };
        self.identity = Identity::of(&response);
        self.body = Some(self.body_of(response, 0, 0));
        Ok(Some(hints))
    }

    /// Where a request from `offset` on ends.
    fn window_end(&self, offset: u64) -> Option<u64> {
        self.window.filter(|_| self.ranges != Ranges::Broken).map(|window| offset + window)
    }

    /// The body was asked to start at `offset`, and starts at `position`.
    fn body_of(&self, response: Response, offset: u64, position: u64) -> Body {
        let is_range = response.status == 206;
        Body { pieces: response.pieces, piece: Vec::new(), position, is_range, end: self.window_end(offset) }
    }

    /// At most `most` bytes from `offset` on, and none at the end. `tail` is what came just before them.
    pub async fn read(&mut self, offset: u64, tail: &[u8], most: usize) -> Result<Vec<u8>> {
        let mut failures = 0;
        loop {
            // A browser may be unable to send a range, or to unpack the answer. Nothing but trying without shows that.
            let is_last_resort = failures == WAITS_MS.len() && self.ranges == Ranges::Untried;
            match self.try_read(offset, tail, most, is_last_resort).await {
                Ok(Ok(bytes)) => return Ok(bytes),
                Ok(Err(Changed)) => {
                    let error = error!(ReadFailed, "it changed on the server while it was being read; try again");
                    return Err(error.with_remedy(Remedy::Refetch));
                }
                Err(error) => self.wait_to_retry(error, &mut failures).await?,
            }
        }
    }

    async fn wait_to_retry(&mut self, mut error: Error, failures: &mut usize) -> Result<()> {
        self.close();
        // The range itself may be what failed, as it does in Chromium where a server compresses it.
        self.window = None;
        let retries = if self.network.has_answered.get() { WAITS_MS.len() } else { RETRIES_OF_SILENT_HOST };
        if error.remedy.take() != Some(Remedy::Retry) || *failures >= retries {
            return Err(error);
        }
        let wait_ms = WAITS_MS[*failures].max(std::mem::take(&mut self.asked_wait_ms));
        *failures += 1;
        let message = error.about(&without_secrets(&self.url)).message;
        self.network.host.notify(EngineEvent::Retry { message, wait_ms });
        (self.network.platform.sleep)(wait_ms).await;
        Ok(())
    }

    async fn request(&mut self, offset: u64) -> Result<Option<Response>> {
        let network = &self.network;
        let is_for_hub = self.url.starts_with(&network.hub);
        let request = GetRequest {
            url: &self.url,
            offset,
            end: self.window_end(offset),
            token: if is_for_hub { network.token.as_deref() } else { None },
            // The hub turns away some sites by their Referer, such as *.workers.dev. Other hosts may admit only by it.
            hides_referrer: is_for_hub || path_on_public_hub(&self.url).is_some(),
        };
        let response = network.patiently(network.host.get(request)).await?;
        network.has_answered.set(true);
        match response.status {
            200 | 206 => Ok(Some(response)),
            416 if request.range().is_some() => Err(self.distrust_ranges()),
            404 | 410 => Ok(None),
            401 | 403 if (response.header)("x-error-code").is_some_and(|code| code == "GatedRepo") => Err(error!(
                AccessDenied,
                "this model is gated: accept its terms on its page at the hub, and pass a token of that account"
            )),
            status @ (401 | 403) => Err(error!(
                AccessDenied,
                "the server answered {status}: the model is private or misspelt; check the name, or pass a token"
            )),
            status @ (408 | 425 | 429 | 500 | 502..=504) => {
                let seconds = asked_wait(&response, (network.platform.unix_seconds)()).unwrap_or(0);
                if seconds > MAX_WAIT_SECONDS {
                    return Err(error!(ReadFailed, "the server answered {status}; try again in {seconds} s"));
                }
                self.asked_wait_ms = 1000 * seconds;
                Err(retryable(&format!("the server answered {status}; try again later")))
            }
            status => Err(error!(ReadFailed, "the server answered {status}; check the address")),
        }
    }

    /// From now on the file is asked for whole, and what is not needed is skipped.
    fn distrust_ranges(&mut self) -> Error {
        self.ranges = Ranges::Broken;
        retryable("the server sent other bytes than it was asked for")
    }

    async fn reopen(&mut self, offset: u64) -> Result<Result<Body, Changed>> {
        let Some(response) = self.request(offset).await? else { return Ok(Err(Changed)) };
        let stated = (response.header)("content-range");
        let stated = stated.and_then(|range| range.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok());
        let position = if response.status == 206 { stated.unwrap_or(offset) } else { 0 };
        if position > offset {
            return Err(self.distrust_ranges());
        }
        if !self.is_fixed && Identity::of(&response).contradicts(&self.identity) {
            return Ok(Err(Changed));
        }
        Ok(Ok(self.body_of(response, offset, position)))
    }

    async fn try_read(
        &mut self,
        offset: u64,
        tail: &[u8],
        most: usize,
        avoids_ranges: bool,
    ) -> Result<Result<Vec<u8>, Changed>> {
        let (tail_start, is_new) = (offset - tail.len() as u64, self.body.is_none());
        let start = if avoids_ranges || self.ranges == Ranges::Broken { 0 } else { tail_start };
        let mut body = match self.body.take() {
            Some(body) => body,
            None => match self.reopen(start).await? {
                Ok(body) => body,
                Err(changed) => return Ok(Err(changed)),
            },
        };
        while body.position < offset || body.piece.is_empty() {
            if body.piece.is_empty() {
                match self.network.patiently(async { body.pieces.next().await.transpose() }).await? {
                    Some(piece) => body.piece = piece,
                    None => return self.end(&body, offset, !tail.is_empty()),
                }
            }
            let before = body.piece.len().min(usize::try_from(offset - body.position).unwrap_or(usize::MAX));
            let repeated = &body.piece[tail_start.saturating_sub(body.position).min(before as u64) as usize..before];
            if !tail[body.position.saturating_sub(tail_start) as usize..].starts_with(repeated) {
                return if body.is_range && start > 0 { Err(self.distrust_ranges()) } else { Ok(Err(Changed)) };
            }
            body.piece.drain(..before);
            body.position += before as u64;
        }
        if is_new && (start > 0 || avoids_ranges) {
            self.ranges = if avoids_ranges { Ranges::Broken } else { Ranges::Working };
        }
        let rest = body.piece.split_off(most.min(body.piece.len()));
        let bytes = std::mem::replace(&mut body.piece, rest);
        body.position += bytes.len() as u64;
        // A window that has been read to its end is no cut. The next read asks for another.
        let is_used_up = body.is_range && body.end == Some(body.position) && body.piece.is_empty();
        if !is_used_up {
            self.body = Some(body);
        }
        Ok(Ok(bytes))
    }

    /// A body that ends without an error may still be only a part. If the size is not known, a second one tells.
    fn end(&mut self, body: &Body, offset: u64, had_more: bool) -> Result<Result<Vec<u8>, Changed>> {
        let is_repeat = self.ended_at.replace(body.position) == Some(body.position);
        let is_early = match self.identity.size {
            Some(size) => body.position < size,
            None => !is_repeat && (body.position < self.at_least.max(offset) || body.is_range && self.at_least == 0),
        };
        match is_early {
            true => Err(retryable("the download was cut short; check the network and try again")),
            false if body.position < offset && had_more => Ok(Err(Changed)),
            false => Ok(Ok(Vec::new())),
        }
    }
}

/// In seconds, from `Retry-After` or the hub's `RateLimit`.
fn asked_wait(response: &Response, now: u64) -> Option<u64> {
    let Some(after) = (response.header)("retry-after") else {
        let limit = (response.header)("ratelimit").filter(|_| response.status == 429)?;
        return limit.split(';').find_map(|part| part.trim().strip_prefix("t=")?.parse().ok());
    };
    after.trim().parse().ok().or_else(|| {
        let date = httpdate::parse_http_date(&after).ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
        Some(date.as_secs().saturating_sub(now))
    })
}
