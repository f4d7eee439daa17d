//! A request's reply, as its caller holds it.

use super::queue::{Events, Queue, disposed};
use super::stepper::Task;
use crate::error::{Result, error};
use crate::request::{EmbeddingReply, Event, Reply};
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;

/// Each takes about a kilobyte until the reply has been written.
const MAX_WHOLE_LOGPROBS: usize = 500_000;

pub enum Writer {
    Text(Reply),
    Vectors(EmbeddingReply),
}

/// A checked request. Nothing runs until it is started or read, and dropping it ends it.
pub struct Completion {
    queue: Queue,
    waiting: Option<Task>,
    /// `None` before the start and after the end.
    events: Option<Events>,
    reply: Writer,
    is_stream: bool,
    between_choices: bool,
    /// An error that is due after the chunks before it.
    failure: Option<crate::Error>,
}

impl Completion {
    pub(super) fn new(queue: Queue, task: Task, reply: Writer, is_stream: bool) -> Self {
        Self { queue, waiting: Some(task), events: None, reply, is_stream, between_choices: true, failure: None }
    }

    /// Whether the request asked for chunks.
    pub fn is_stream(&self) -> bool {
        self.is_stream
    }

    /// Takes a place in the queue now, instead of at the first read.
    pub fn start(&mut self) -> Result<()> {
        if let Some(task) = self.waiting.take() {
            self.events = Some(self.queue.submit(task)?);
        }
        Ok(())
    }

    /// Waits for at least one chunk, and returns all that are ready; none once the stream has ended.
    pub async fn next_chunks(&mut self) -> Result<Vec<Value>> {
        let mut chunks = Vec::new();
        if let Writer::Vectors(_) = self.reply {
            return Err(error!(InvalidRequest, "embeddings do not stream; read the whole reply"));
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
            if let Writer::Text(reply) = &self.reply {
                chunks.extend(reply.chunks(&event, self.between_choices));
            }
            self.between_choices = event.finish.is_some();
        }
    }

    /// The whole reply.
    pub async fn whole(&mut self) -> Result<Value> {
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
            events.push(event);
        }
        Ok(match &self.reply {
            Writer::Text(reply) => reply.whole(&events),
            Writer::Vectors(reply) => {
                let totals = events.last().and_then(|event| event.totals).unwrap_or_default();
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
        event.map(Some)
    }
}
