//! A request on the runner's side: its tasks' events on their way to its reader.
//!
//! A request whose reader has gone is dropped. One whose reader has stopped reading is paused. So no caller can hold
//! up the others.

use super::choice::Choice;
use super::embed::Texts;
use super::encoder::Encoder;
use super::encoding::Watch;
use super::generate::Generation;
use super::image::Image;
use super::outbox::Outbox;
use crate::error::Result;
use crate::request::Event;
use crate::schedule::{RequestId, Scheduler, Sharing, Task, Tasks};
use futures_channel::mpsc;
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Context;

/// How many of a choice's events wait in the reader's channel. At first as many again wait in the outbox, so that a
/// request with a slow reader goes on in bursts, and is not paused at every token.
const READ_AHEAD: usize = 16;
/// A request with more tasks than this has no more room for unread events.
const MOST_TASKS_AHEAD: usize = 8;

pub enum Work {
    Generate(Box<Generation>),
    Embed(Texts),
}

impl Work {
    /// The room in the reader's channel.
    pub fn read_ahead(&self) -> usize {
        READ_AHEAD * self.tasks().min(MOST_TASKS_AHEAD)
    }

    fn tasks(&self) -> usize {
        match self {
            Self::Generate(generation) => generation.choices(),
            Self::Embed(texts) => texts.texts.len(),
        }
    }

    fn prompt_tokens(&self) -> usize {
        let prompts = match self {
            Self::Generate(generation) => &generation.prompts,
            Self::Embed(texts) => &texts.texts,
        };
        prompts.iter().map(Vec::len).sum()
    }

    fn images(&self) -> &[Arc<Image>] {
        if let Self::Generate(generation) = self { &generation.images } else { &[] }
    }

    fn sharing(&self) -> Sharing {
        match self {
            Self::Generate(generation) if generation.request.cache_prompt => Sharing::Open,
            Self::Generate(generation) => Sharing::Private { choices: generation.request.choices },
            Self::Embed(_) => Sharing::Private { choices: 1 },
        }
    }

    fn into_tasks(self, outbox: Rc<RefCell<Outbox>>) -> Tasks {
        let generation: Rc<Generation> = match self {
            Self::Generate(generation) => generation.into(),
            Self::Embed(texts) => return texts.into_tasks(outbox),
        };
        let choices = 0..generation.choices();
        Box::new(choices.map(move |index| Box::new(Choice::new(generation.clone(), index, &outbox)) as Box<dyn Task>))
    }
}

/// Counts against the limit for as long as it lives.
pub struct Place(Arc<AtomicUsize>);

impl Place {
    /// Also returns how many were taken before.
    pub fn take(taken: &Arc<AtomicUsize>) -> (Self, usize) {
        (Self(taken.clone()), taken.fetch_add(1, SeqCst))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

pub struct Submission {
    pub work: Work,
    pub reports_progress: bool,
    pub events: mpsc::Sender<Result<Event>>,
    pub place: Place,
}

pub struct Job {
    id: RequestId,
    /// Set until the request's images have been encoded, and the scheduler has it.
    waiting: Option<Work>,
    watches: Vec<Rc<Watch>>,
    outbox: Rc<RefCell<Outbox>>,
    events: mpsc::Sender<Result<Event>>,
    /// How many events may wait in the outbox while the request runs.
    allowance: usize,
    has_been_paused: bool,
    has_begun_reply: bool,
    /// Held only while the request can run, so that forgotten streams cannot fill the queue.
    place: Option<Place>,
    taken_places: Arc<AtomicUsize>,
}

impl Job {
    pub fn start(id: RequestId, submission: Submission, encoder: Option<&mut Encoder>) -> Self {
        let Submission { work, reports_progress, events, place } = submission;
        let outbox = Outbox::new(work.tasks(), work.prompt_tokens(), reports_progress);
        let allowance = work.read_ahead();
        let unencoded = work.images().iter().filter(|image| !image.is_encoded());
        let watches = encoder.map(|encoder| unencoded.map(|image| encoder.watch(image)).collect());
        Self {
            id,
            watches: watches.unwrap_or_default(),
            waiting: Some(work),
            outbox,
            events,
            allowance,
            has_been_paused: false,
            has_begun_reply: false,
            taken_places: place.0.clone(),
            place: Some(place),
        }
    }

    /// Hands on what the reader has room for, and pauses, resumes or ends the request. Returns false once it is over.
    pub fn tend(&mut self, context: &mut Context<'_>, scheduler: &mut Scheduler, fingerprint: &str) -> bool {
        if self.waiting.is_some() && self.place.is_some() {
            self.await_images(scheduler);
        }
        if !self.has_begun_reply
            && let Some(Ok(first)) = self.outbox.borrow_mut().events.front_mut()
        {
            first.fingerprint = Some(fingerprint.to_owned());
            self.has_begun_reply = true;
        }
        let is_finished = self.outbox.borrow().is_finished;
        // The place is freed first, so that a caller who has the last event finds room for a next request.
        if is_finished && self.place.take().is_some() {
            scheduler.cancel(self.id);
        }
        let has_caught_up = self.deliver(context);
        if self.events.is_closed() {
            scheduler.cancel(self.id);
            return false;
        }
        let mut outbox = self.outbox.borrow_mut();
        if is_finished {
            return !outbox.events.is_empty();
        }
        // A pause has cost a prefill. Running twice as far ahead each time keeps those few, however slow the reader.
        if std::mem::take(&mut outbox.has_lost_pages) && self.has_been_paused {
            self.allowance = 2 * (self.allowance + READ_AHEAD);
        }
        if self.place.is_none() && has_caught_up {
            self.place = Some(Place::take(&self.taken_places).0);
            scheduler.set_paused(self.id, false);
            if self.waiting.is_some() {
                context.waker().wake_by_ref();
            }
        } else if self.place.is_some() && !has_caught_up && outbox.events.len() >= self.allowance {
            self.place = None;
            self.has_been_paused = true;
            scheduler.set_paused(self.id, true);
        }
        true
    }

    /// Tells how far the images are, and once there is none left to wait for, hands the request to the scheduler.
    fn await_images(&mut self, scheduler: &mut Scheduler) {
        let mut outbox = self.outbox.borrow_mut();
        if let Some(error) = self.watches.iter().find_map(|watch| watch.failure.get()) {
            outbox.push(Err(error.clone()));
            self.waiting = None;
            return self.watches.clear();
        }
        let rows = self.watches.iter().map(|watch| watch.rows_done.get()).sum();
        let milliseconds = self.watches.iter().map(|watch| watch.milliseconds.get()).sum();
        outbox.note_images(rows, milliseconds, self.watches.iter().find_map(|watch| watch.tower.get()));
        drop(outbox);
        if let Some(work) = self.waiting.take_if(|_| self.watches.iter().all(|watch| watch.image.is_encoded())) {
            self.watches.clear();
            let sharing = work.sharing();
            scheduler.add(self.id, work.into_tasks(self.outbox.clone()), sharing);
        }
    }

    /// Returns whether the reader has room for more than there was.
    fn deliver(&mut self, context: &mut Context<'_>) -> bool {
        while self.events.poll_ready(context).is_ready() {
            let Some(event) = self.outbox.borrow_mut().events.pop_front() else { return true };
            // A reader that has gone is noticed by `tend`.
            _ = self.events.start_send(event);
        }
        false
    }
}
