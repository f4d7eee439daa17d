//! The callers' way to the runner, and the limit on requests.

use super::job::{Place, Submission, Work};
use crate::error::{Result, bail, error};
use crate::request::Event;
use futures_channel::{mpsc, oneshot};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Requests that may be running or waiting at once, unless the caller chooses.
const DEFAULT_LIMIT: usize = 64;

pub type Events = mpsc::Receiver<Result<Event>>;
pub type Inbox = mpsc::UnboundedReceiver<Message>;

/// What crosses from a caller's thread to the runner's.
pub enum Message {
    Submit(Submission),
    /// Asks that the vision tower's settings be read.
    DescribeTower(oneshot::Sender<Result<()>>),
}

#[derive(Clone)]
pub struct Queue {
    inbox: mpsc::UnboundedSender<Message>,
    taken: Arc<AtomicUsize>,
    limit: usize,
}

impl Queue {
    pub fn new(limit: Option<usize>) -> (Self, Inbox) {
        let (sender, inbox) = mpsc::unbounded();
        (Self { inbox: sender, taken: Arc::default(), limit: limit.unwrap_or(DEFAULT_LIMIT) }, inbox)
    }

    /// Takes no place, so [`Self::take_place`] may still find the queue full.
    pub fn check_room(&self) -> Result<()> {
        self.admit(self.len())
    }

    fn admit(&self, others: usize) -> Result<()> {
        if others >= self.limit {
            bail!(QueueFull, "{} requests are running or waiting, which is the limit; try again shortly", self.limit);
        }
        Ok(())
    }

    pub fn take_place(&self) -> Result<Place> {
        let (place, others) = Place::take(&self.taken);
        self.admit(others)?;
        Ok(place)
    }

    pub fn submit(&self, place: Place, work: Work, reports_progress: bool) -> Result<Events> {
        let (events, receiver) = mpsc::channel(work.read_ahead());
        self.send(Message::Submit(Submission { work, reports_progress, events, place }))?;
        Ok(receiver)
    }

    pub async fn describe_tower(&self) -> Result<()> {
        let (asker, answer) = oneshot::channel();
        self.send(Message::DescribeTower(asker))?;
        answer.await.map_err(|_| disposed())?
    }

    fn send(&self, message: Message) -> Result<()> {
        self.inbox.unbounded_send(message).map_err(|_| disposed())
    }

    pub fn len(&self) -> usize {
        self.taken.load(SeqCst)
    }

    pub fn close(&self) {
        self.inbox.close_channel();
    }
}

pub fn disposed() -> crate::Error {
    error!(Disposed, "the engine has been shut down; load the model again")
}
