//! A request's reply, as its caller holds it.

use super::job::{Place, Work};
use super::queue::{Events, Queue, disposed};
use super::trail::Trail;
use crate::error::{Result, error};
use crate::request::{EmbeddingReply, Event, PromptProgress, Reply};
use crate::sample::SendSyncNatively;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use std::collections::BTreeSet;

/// Each takes about a kilobyte until the reply has been written.
const MAX_WHOLE_LOGPROBS: usize = 500_000;

pub enum Writer {
    /// With a trail, if the request may move to another engine.
    Text(Reply, Option<Trail>),
    Vectors(EmbeddingReply),
}

trait ProgressListener: FnMut(PromptProgress) + SendSyncNatively {}
impl<T: FnMut(PromptProgress) + SendSyncNatively> ProgressListener for T {}

/// A checked request. Nothing runs until it is started or read, and dropping it ends it.
pub struct Completion {
    queue: Queue,
    waiting: Option<Work>,
    /// `None` before the start and after the end.
    events: Option<Events>,
    reply: Writer,
    is_stream: bool,
    /// Whether the stream has chunks for the prompt's progress.
    returns_progress: bool,
    on_progress: Option<Box<dyn ProgressListener>>,
    /// Those that have had their first chunk.
    begun_choices: BTreeSet<usize>,
    /// An error that is due after the chunks before it.
    failure: Option<crate::Error>,
}

impl Completion {
    pub(super) fn new(queue: Queue, work: Work, reply: Writer, is_stream: bool) -> Self {
        let returns_progress = matches!(&work, Work::Generate(generation) if generation.request.return_progress);
        Self {
            queue,
            waiting: Some(work),
            events: None,
            reply,
            is_stream,
            returns_progress,
            on_progress: None,
            begun_choices: BTreeSet::new(),
            failure: None,
        }
    }

    /// Tells `listener` how far the prompt is, while the reply is being read. It has to be set before the start.
    pub fn on_progress(&mut self, listener: impl FnMut(PromptProgress) + SendSyncNatively + 'static) {
        self.on_progress = Some(Box::new(listener));
    }

    /// Whether the request asked for chunks.
    pub fn is_stream(&self) -> bool {
        self.is_stream
    }

    /// Takes a place in the queue now, instead of at the first read.
    /// After `queue_full`, it can be tried again.
    pub fn start(&mut self) -> Result<()> {
        if self.waiting.is_none() {
            return Ok(());
        }
        self.start_at(self.queue.take_place()?)
    }

    /// Starts at a place that the request already holds.
    pub(crate) fn start_at(&mut self, place: Place) -> Result<()> {
        if let Some(work) = self.waiting.take() {
            let reports_progress = self.returns_progress || self.on_progress.is_some();
            self.events = Some(self.queue.submit(place, work, reports_progress)?);
        }
        Ok(())
    }

    /// Waits for at least one chunk, and returns all that are ready; none once the stream has ended.
    pub async fn next_chunks(&mut self) -> Result<Vec<Value>> {
        let mut chunks = Vec::new();
        if let Writer::Vectors(_) = self.reply {
            return Err(error!(InvalidRequest, "embeddings and scores do not stream; read the whole reply"));
        }
        loop {
            let event = match chunks.is_empty() {
                true => self.next_event().await?,
                false => self.next_event().now_or_never().unwrap_or(Ok(None)).unwrap_or_else(|error| {
                    self.failure = Some(error);
                    None
                }),
            };
            let Some(event) = event else { return Ok(chunks) };
            if let Writer::Text(reply, trail) = &mut self.reply
                && (event.progress.is_none() || self.returns_progress)
            {
                let mut own = reply.chunks(&event, self.begun_choices.insert(event.choice));
                if let Some(trail) = trail {
                    trail.mark(&event, &mut own, &reply.fingerprint);
                }
                chunks.append(&mut own);
            }
        }
    }

    /// The whole reply.
    pub async fn whole(&mut self) -> Result<Value> {
        if self.waiting.is_none() && self.events.is_none() && self.failure.is_none() {
            return Err(error!(
                InvalidRequest,
                "this reply has already been read, or has failed; make the request again"
            ));
        }
        let (mut events, mut entries) = (Vec::new(), 0);
        while let Some(event) = self.next_event().await? {
            entries += event.logprobs.as_ref().map_or(0, |logprobs| 1 + logprobs.top.len());
            if entries > MAX_WHOLE_LOGPROBS {
                self.events = None;
                let error = error!(
                    InvalidRequest,
                    "a whole reply may hold {MAX_WHOLE_LOGPROBS} logprobs; stream it, or ask for fewer"
                );
                return Err(error.with_param("logprobs"));
            }
            if event.progress.is_none() {
                events.push(event);
            }
        }
        events.sort_by_key(|event| event.choice);
        Ok(match &self.reply {
            Writer::Text(reply, _) => reply.whole(&events),
            Writer::Vectors(reply) => {
                let totals = events.iter().find_map(|event| event.totals).unwrap_or_default();
                reply.whole(events.iter().map(|event| &event.vector[..]), totals.prompt_tokens)
            }
        })
    }

    async fn next_event(&mut self) -> Result<Option<Event>> {
        self.failure.take().map_or_else(|| self.start(), Err)?;
        let Some(events) = &mut self.events else { return Ok(None) };
        let event = events.next().await.unwrap_or_else(|| Err(disposed()));
        if !event.as_ref().is_ok_and(|event| event.totals.is_none()) {
            self.events = None;
        }
        let mut event = event?;
        if let Some(fingerprint) = event.fingerprint.take() {
            match &mut self.reply {
                Writer::Text(reply, _) => reply.fingerprint = fingerprint,
                Writer::Vectors(reply) => reply.fingerprint = fingerprint,
            }
        }
        if let (Some(listener), Some(progress)) = (&mut self.on_progress, event.progress) {
            listener(progress);
        }
        Ok(Some(event))
    }
}
