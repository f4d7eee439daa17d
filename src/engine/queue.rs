//! The callers' way to the runner, and the limit on requests.

use super::job::{Place, Submission, Work};
use crate::error::{Result, bail, error};
use crate::request::Event;
use futures_channel::mpsc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Requests that may be running or waiting at once, unless the caller chooses.
const DEFAULT_LIMIT: usize = 64;

pub type Events = mpsc::Receiver<Result<Event>>;
pub type Inbox = mpsc::UnboundedReceiver<Submission>;

#[derive(Clone)]
pub struct Queue {
    inbox: mpsc::UnboundedSender<Submission>,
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
        self.inbox.unbounded_send(Submission { work, reports_progress, events, place }).map_err(|_| disposed())?;
        Ok(receiver)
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
