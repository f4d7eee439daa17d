//! Runs requests one at a time, in the order that they came.
//!
//! A request whose reader has gone is dropped. One whose reader has stopped reading steps aside, and goes on later
//! from its tokens alone, with the bits that it would have had. So no caller can hold up the others.

use super::stepper::{Stepper, Task};
use crate::error::{Result, bail, error};
use crate::request::Event;
use futures_channel::mpsc;
use futures_util::StreamExt;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};

/// How many tokens a request may run ahead of its reader, at first.
const READ_AHEAD: usize = 32;
/// Requests that may be running or waiting at once, unless the caller chooses.
const DEFAULT_LIMIT: usize = 64;

pub type Events = mpsc::Receiver<Result<Event>>;

/// Counts against the limit for as long as it lives.
struct Place(Arc<AtomicUsize>);

impl Place {
    /// Also returns how many were taken before.
    fn take(taken: &Arc<AtomicUsize>) -> (Self, usize) {
        (Self(taken.clone()), taken.fetch_add(1, SeqCst))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting,
    Running,
    /// Another job has had the KV cache since this one ran.
    SteppedAside,
    Finished,
}

struct Job {
    task: Task,
    state: State,
    events: mpsc::Sender<Result<Event>>,
    /// Events that the channel has no room for yet, and how many there may be.
    backlog: VecDeque<Result<Event>>,
    allowance: usize,
    /// Held only while the job can run, so that forgotten streams cannot fill the queue.
    place: Option<Place>,
}

impl Job {
    /// Hands on what the reader has room for, and says whether the job can take another step.
    fn deliver(&mut self, context: &mut Context<'_>) -> bool {
        while self.events.poll_ready(context).is_ready() {
            let Some(event) = self.backlog.pop_front() else { return self.state != State::Finished };
            // A reader that has gone is noticed by `is_over`.
            _ = self.events.start_send(event);
        }
        self.state == State::Running && self.backlog.len() < self.allowance
    }

    fn is_over(&self) -> bool {
        self.events.is_closed() || self.state == State::Finished && self.backlog.is_empty()
    }
}

#[derive(Clone)]
pub struct Queue {
    inbox: mpsc::UnboundedSender<Job>,
    taken: Arc<AtomicUsize>,
    limit: usize,
}

impl Queue {
    pub fn new(stepper: Stepper, limit: Option<usize>) -> (Self, Runner) {
        let (sender, inbox) = mpsc::unbounded();
        let queue = Self { inbox: sender, taken: Arc::default(), limit: limit.unwrap_or(DEFAULT_LIMIT) };
        let taken = queue.taken.clone();
        (queue, Runner { stepper, inbox, taken, jobs: Vec::new() })
    }

    /// Takes no place, so [`Self::submit`] may still find the queue full.
    pub fn check_room(&self) -> Result<()> {
        self.admit(self.len())
    }

    fn admit(&self, others: usize) -> Result<()> {
        if others >= self.limit {
            bail!(QueueFull, "{} requests are running or waiting, which is the limit; try again shortly", self.limit);
        }
        Ok(())
    }

    pub fn submit(&self, task: Task) -> Result<Events> {
        let (place, others) = Place::take(&self.taken);
        self.admit(others)?;
        let ((events, receiver), backlog) = (mpsc::channel(READ_AHEAD), VecDeque::new());
        let job = Job { task, state: State::Waiting, events, backlog, allowance: 0, place: Some(place) };
        self.inbox.unbounded_send(job).map_err(|_| disposed())?;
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

/// Owns the back end, which may be tied to one thread.
pub struct Runner {
    stepper: Stepper,
    inbox: mpsc::UnboundedReceiver<Job>,
    taken: Arc<AtomicUsize>,
    /// In the order that they came. One that stepped aside is first in line again once its reader has caught up.
    jobs: Vec<Job>,
}

impl Runner {
    /// Answers requests until the engine is disposed of, or it and its replies are all dropped.
    pub async fn run(mut self) {
        while let Some(index) = std::future::poll_fn(|context| self.choose(context)).await {
            let job = &mut self.jobs[index];
            let outcome = self.stepper.step(&mut job.task).await.transpose();
            if let Some(outcome) = outcome {
                if outcome.as_ref().map_or(true, |event| event.totals.is_some()) {
                    // The place is freed first, so that a caller who has the last event finds room for a next request.
                    (job.state, job.place) = (State::Finished, None);
                }
                job.backlog.push_back(outcome);
                std::future::poll_fn(|context| Poll::Ready(job.deliver(context))).await;
            }
            self.stepper.pause().await;
        }
    }

    /// The first job that can run; none once the engine has ended.
    fn choose(&mut self, context: &mut Context<'_>) -> Poll<Option<usize>> {
        while let Poll::Ready(job) = self.inbox.poll_next_unpin(context) {
            let Some(job) = job else { return Poll::Ready(None) };
            self.jobs.push(job);
        }
        self.jobs.retain_mut(|job| {
            job.place = job.deliver(context).then(|| job.place.take().unwrap_or_else(|| Place::take(&self.taken).0));
            !job.is_over()
        });
        let Some(index) = self.jobs.iter().position(|job| job.place.is_some()) else { return Poll::Pending };
        for (_, job) in
            self.jobs.iter_mut().enumerate().filter(|(other, job)| *other != index && job.state == State::Running)
        {
            job.state = State::SteppedAside;
        }
        let job = &mut self.jobs[index];
        // Coming back costs a prefill. Running twice as far ahead each time keeps those few, however slow the reader.
        if std::mem::replace(&mut job.state, State::Running) == State::SteppedAside {
            job.allowance = 2 * job.allowance + READ_AHEAD;
        }
        Poll::Ready(Some(index))
    }
}
