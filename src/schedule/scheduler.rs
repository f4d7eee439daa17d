//! The loop's one turn: fill the slots, submit steps, collect the oldest, and deal with what went wrong.

use super::compose::Composer;
use super::flights::{Flight, Flights, Timed};
use super::kv_cache::KvCache;
use super::long_text::LongText;
use super::pace::{FEW_ROWS, Pace};
use super::part::{Goal, Outgoing, Part, PartPages, RunId};
use super::roster::Roster;
use super::sequence::{Ahead, Landing, Sequence};
use super::{Note, RequestId, Sharing, Tasks};
use crate::api::Stats;
use crate::backend::cpu::Picker;
use crate::backend::gpu::Device;
use crate::backend::{Backend, Ticket};
use crate::error::{Error, ErrorCode, Result};
use crate::plan::ProgramId;
use futures_util::future::LocalBoxFuture;
use std::rc::Rc;

/// Replaces a back end whose GPU is lost. Nothing of an answer lived there but its pages, which any back end makes
/// again with the same bits.
pub trait Reload {
    fn note_loss(&mut self, cause: &Error);

    fn reload(&mut self) -> LocalBoxFuture<'_, Result<Box<dyn Backend>>>;
}

pub struct Scheduler {
    /// `None` from a loss until the model has been loaded again.
    backend: Option<Box<dyn Backend>>,
    reload: Box<dyn Reload>,
    cache: KvCache,
    roster: Roster,
    flights: Flights,
    pace: Pace,
    /// A step of which only some pieces have run. Nothing is in flight beside it.
    unfinished: Option<Outgoing>,
    /// For drafts, and for a GPU whose sampler cannot be used.
    picker: Picker,
    speculates: bool,
    clock: fn() -> f64,
    runs: u64,
    /// How many times [`Self::step`] has been called.
    turns: u64,
    stats: Stats,
}

/// An error, and the parts of the step that it came from.
struct Fault(Error, Vec<Part>);

impl Scheduler {
    /// `clock` counts milliseconds.
    pub fn new(
        backend: Box<dyn Backend>,
        reload: Box<dyn Reload>,
        speculates: bool,
        clock: fn() -> f64,
    ) -> Result<Self> {
        Ok(Self {
            cache: KvCache::new(&*backend),
            picker: Picker::new(backend.plan().vocabulary)?,
            backend: Some(backend),
            reload,
            roster: Roster::default(),
            flights: Flights::default(),
            pace: Pace::default(),
            unfinished: None,
            speculates,
            clock,
            runs: 0,
            turns: 0,
            stats: Stats::default(),
        })
    }

    pub fn add(&mut self, id: RequestId, tasks: Tasks, sharing: Sharing) {
        self.roster.add(id, tasks, sharing);
    }

    /// A paused request has no slot, and its pages may be taken. It goes on later with the bits that it would have had.
    pub fn set_paused(&mut self, id: RequestId, is_paused: bool) {
        self.roster.set_paused(id, is_paused, &mut self.cache.prompts);
    }

    pub fn cancel(&mut self, id: RequestId) {
        self.roster.remove(id, &mut self.cache.prompts);
    }

    pub fn has_work(&self) -> bool {
        self.roster.has_work()
    }

    pub fn backend(&self) -> Option<&dyn Backend> {
        self.backend.as_deref()
    }

    pub fn into_backend(self) -> Option<Box<dyn Backend>> {
        self.backend
    }

    pub fn stats(&self) -> Stats {
        let cache_bytes = self.backend().map_or(0, |backend| backend.plan().page_bytes(backend.pages()));
        Stats { cache_bytes, ..self.stats }
    }

    /// Brings the running sequences one step further, or one piece of a long step. Every result and error goes to its task.
    pub async fn step(&mut self) {
        self.turns += 1;
        self.roster.fill(self.cache.capacity.sequences, &mut self.cache.prompts);
        if let Some(mut backend) = self.take_backend().await {
            match self.advance(&mut *backend).await {
                Err(Fault(error, _)) if error.code == ErrorCode::GpuFailed || backend.is_lost() => {
                    self.note_loss(&*backend, &error);
                }
                outcome => {
                    if let Err(fault) = outcome {
                        self.isolate(fault);
                    }
                    self.backend = Some(backend);
                }
            }
        }
        self.roster.retire(&mut self.cache.prompts);
        if !self.has_work() {
            self.cache.forget_refusal();
        }
    }

    /// A reload that fails costs the oldest request its answer, and the next one tries again.
    async fn take_backend(&mut self) -> Option<Box<dyn Backend>> {
        if !self.roster.running.is_empty()
            && let Err(error) = self.recovered_backend().await
        {
            self.roster.running[0].failure = Some(error);
        }
        self.backend.take()
    }

    /// The back end, which is loaded again first if it has been given up.
    pub async fn recovered_backend(&mut self) -> Result<&dyn Backend> {
        let backend = match self.backend.take() {
            Some(backend) => backend,
            None => self.reload.reload().await.inspect(|backend| self.cache = KvCache::new(&**backend))?,
        };
        Ok(&**self.backend.insert(backend))
    }

    /// Gives up the back end if it is on a GPU that has failed under other work.
    pub fn give_up(&mut self, gpu: &Rc<Device>, cause: &Error) {
        if let Some(lost) = self.backend.take_if(|backend| backend.gpu().is_some_and(|own| Rc::ptr_eq(own, gpu))) {
            self.note_loss(&*lost, cause);
        }
    }

    async fn advance(&mut self, backend: &mut dyn Backend) -> Result<(), Fault> {
        let start = (self.clock)();
        if !self.flights.sent.iter().any(|flight| self.is_wanted(&flight.parts)) {
            self.flights.abandon();
        }
        if let Some(step) = self.unfinished.take().filter(|step| self.is_wanted(&step.parts)) {
            self.send(backend, step).await?;
        }
        while self.may_submit(backend) && self.submit(backend).await? {}
        match self.flights.sent.pop_front() {
            Some(flight) => self.collect(backend, flight, start).await,
            None => Ok(()),
        }
    }

    fn is_wanted(&self, parts: &[Part]) -> bool {
        parts.iter().any(|part| self.roster.running.iter().any(|sequence| sequence.is(part.run)))
    }

    /// A step is sent ahead only if every sequence can be in it. Otherwise one that needs the host for each token
    /// would fall behind the others.
    fn may_submit(&mut self, backend: &dyn Backend) -> bool {
        if self.flights.sent.is_empty() {
            return self.unfinished.is_none();
        }
        let running = &mut self.roster.running;
        // A long step is timed, which takes an idle GPU. While one sequence waits for pages, no other begins.
        let may_begin = !running.iter().any(|sequence| sequence.lacks_room);
        let is_long = |sequence: &Sequence| sequence.unsent() > FEW_ROWS && (may_begin || sequence.run.is_some());
        if backend.capacity().batch > FEW_ROWS && running.iter().any(is_long) {
            return false;
        }
        let is_troubled = |sequence: &Sequence| {
            sequence.failure.is_some() || sequence.run.as_ref().is_some_and(|run| run.suspect_rows > 0)
        };
        self.flights.sent.len() < backend.max_in_flight()
            && self.cache.has_states_for(running.len(), self.flights.sent.len() + 1)
            && self.flights.has_room(running.iter().any(Sequence::is_prefilling))
            && self.flights.last_parts().iter().all(|part| part.output_rows() == 0)
            && !running.iter().any(is_troubled)
            && !running.iter_mut().any(|sequence| matches!(sequence.ahead(backend), Some(Ahead::Blocked)))
    }

    /// Returns whether there was anything to submit.
    async fn submit(&mut self, backend: &mut dyn Backend) -> Result<bool, Fault> {
        // Where steps run one at a time, a draft takes the place of steps in flight.
        let speculates = self.speculates && backend.max_in_flight() == 1;
        let most_rows = self.most_rows(backend);
        let running = &mut self.roster.running[..];
        let previous = self.flights.last_parts();
        let composer = Composer {
            backend,
            cache: &mut self.cache,
            running,
            previous,
            most_rows,
            runs: &mut self.runs,
            parts: Vec::new(),
        };
        let parts = composer.compose(self.stats.steps, speculates).await.map_err(|error| Fault(error, Vec::new()))?;
        if parts.is_empty() {
            return Ok(false);
        }
        for run in running.iter_mut().filter_map(|sequence| sequence.run.as_mut()) {
            run.sent = parts.iter().find(|part| part.run == run.id).map_or(run.sent, Part::end);
        }
        let runs = || running.iter().filter_map(|sequence| sequence.run.as_ref());
        let pages_of = |part: &Part| {
            let table = &runs().find(|run| run.id == part.run)?.table;
            Some(PartPages {
                tiles: table.ids(part.end()),
                recurrent: table.recurrent_pages(part.position..part.end()),
            })
        };
        let pages = parts.iter().filter_map(pages_of).collect();
        self.stats.steps += 1;
        self.stats.batched_steps += u64::from(parts.len() > 1);
        self.stats.most_sequences = self.stats.most_sequences.max(parts.len());
        self.send(backend, Outgoing { parts, pages, next_op: 0, milliseconds: 0.0, long_text: None }).await?;
        Ok(true)
    }

    /// The rows for the next step: on a GPU as many as its pace allows, and always enough for prefill to get on.
    fn most_rows(&self, backend: &dyn Backend) -> usize {
        let batch = self.cache.capacity.batch;
        let running = &self.roster.running;
        let reach = |sequence: &Sequence| sequence.task.tokens().len() - sequence.unsent().saturating_sub(batch);
        match running.iter().filter(|sequence| sequence.is_prefilling()).map(reach).max() {
            Some(context) if backend.max_in_flight() > 1 => {
                let paced = self.pace.most_rows(backend.plan(), context, running.len() > 1);
                paced.max(FEW_ROWS + running.len()).min(batch)
            }
            _ => batch,
        }
    }

    async fn send(&mut self, backend: &mut dyn Backend, mut step: Outgoing) -> Result<(), Fault> {
        if step.size().rows > self.cache.capacity.batch {
            match self.run_chunk(backend, &mut step).await {
                Err(error) => return Err(Fault(error, step.parts)),
                Ok(is_done) => self.unfinished = (!is_done).then_some(step),
            }
            return Ok(());
        }
        match self.send_piece(backend, &mut step).await {
            Err(error) => return Err(Fault(error, step.parts)),
            Ok(None) => self.unfinished = Some(step),
            Ok(Some((ticket, timed))) => self.flights.sent.push_back(Flight {
                ticket,
                parts: step.parts,
                milliseconds: step.milliseconds,
                timed,
            }),
        }
        Ok(())
    }

    /// Returns whether that was the long text's last chunk.
    async fn run_chunk(&mut self, backend: &mut dyn Backend, step: &mut Outgoing) -> Result<bool> {
        let start = (self.clock)();
        let plan = backend.plan().clone();
        let part = &step.parts[0];
        let text = match &mut step.long_text {
            Some(text) => text,
            unbegun => unbegun.insert(LongText::new(&plan, ProgramId::MAIN, part.rows())?),
        };
        text.run_chunk(backend, part.segment(&step.pages[0], true), &mut self.pace, self.clock).await?;

        let end = text.progress(&plan);
        let milliseconds = (self.clock)() - start;
        let Some(sequence) = self.roster.running.iter_mut().find(|sequence| sequence.is(part.run)) else {
            return Ok(true);
        };
        if end < part.rows() {
            sequence.task.note(Note::Computed { end, step: self.turns, milliseconds });
            return Ok(false);
        }
        let landing = Landing { picked: None, rows: text.results(&plan), step: self.turns, milliseconds };
        sequence.land(part, landing, &mut self.cache.prompts, &mut self.picker);
        Ok(true)
    }

    /// Returns the ticket of a step's last piece. Any other piece is waited for.
    async fn send_piece(
        &mut self,
        backend: &mut dyn Backend,
        step: &mut Outgoing,
    ) -> Result<Option<(Ticket, Option<Timed>)>> {
        let op_count = backend.plan().main().ops.len();
        let size = step.size();
        if backend.max_in_flight() == 1 || size.rows <= FEW_ROWS || !self.flights.sent.is_empty() {
            return Ok(Some((step.submit(backend, 0..op_count).await?, None)));
        }
        self.pace.measure_latency(backend, self.clock).await?;
        let (ops, work) = self.pace.piece(backend.plan(), size, step.next_op);
        step.next_op = ops.end;
        let before_submit = (self.clock)();
        let ticket = step.submit(backend, ops).await?;
        let sent_at = (self.clock)();
        if step.next_op == op_count {
            return Ok(Some((ticket, Some(Timed { work, sent_at }))));
        }
        backend.collect(ticket).await?;
        let now = (self.clock)();
        self.pace.note(work, now - sent_at);
        step.milliseconds += now - before_submit;
        Ok(None)
    }

    /// `start` is when this turn began.
    async fn collect(&mut self, backend: &mut dyn Backend, flight: Flight, start: f64) -> Result<(), Fault> {
        let max_in_flight = backend.max_in_flight();
        let before_wait = (self.clock)();
        let outputs = match backend.collect(flight.ticket).await {
            Ok(outputs) => outputs,
            Err(error) => return Err(Fault(error, flight.parts)),
        };
        let now = (self.clock)();
        self.flights.note_wait(now - before_wait, max_in_flight);
        if let Some(timed) = flight.timed {
            self.pace.note(timed.work, now - timed.sent_at);
        }
        let mut picks = outputs.picks.iter();
        let mut rows = outputs.rows();
        for part in &flight.parts {
            let landing = Landing {
                picked: if matches!(part.goal, Goal::Pick(_)) { picks.next() } else { None },
                rows: rows.by_ref().take(part.output_rows()).collect(),
                step: self.turns,
                milliseconds: flight.milliseconds + now - start,
            };
            if let Some(sequence) = self.roster.running.iter_mut().find(|sequence| sequence.is(part.run)) {
                sequence.land(part, landing, &mut self.cache.prompts, &mut self.picker);
            }
        }
        self.drop_wrong_guesses();
        Ok(())
    }

    /// Where the next step's pick was guessed wrongly, the sequence goes on from its last token as a new run. Its parts
    /// in flight are then computed for nobody.
    fn drop_wrong_guesses(&mut self) {
        let Some(next) = self.flights.sent.front() else { return };
        for part in &next.parts {
            let Goal::Pick(pick) = &part.goal else { continue };
            let sequence = self.roster.running.iter_mut().find(|sequence| sequence.is(part.run));
            if let Some(Sequence { task, run: Some(run), .. }) = sequence
                && !task.confirms(pick)
            {
                self.runs += 1;
                run.id = RunId(self.runs);
                run.sent = run.computed;
            }
        }
    }

    /// A step has one fault flag. Unless it held one sequence and no guess, each of its sequences runs again alone.
    fn isolate(&mut self, Fault(error, parts): Fault) {
        self.flights.abandon();
        let is_certain = matches!(&parts[..], [part] if part.draft().is_empty());
        for sequence in &mut self.roster.running {
            let Some(run) = &mut sequence.run else { continue };
            run.sent = run.computed;
            match parts.iter().find(|part| part.run == run.id) {
                Some(_) if is_certain => sequence.failure = Some(error.clone()),
                Some(part) => run.suspect_rows = part.rows() - part.draft().len(),
                // The error came from making room, which every sequence needs.
                None if parts.is_empty() => sequence.failure = Some(error.clone()),
                None => {}
            }
        }
    }

    fn note_loss(&mut self, lost: &dyn Backend, cause: &Error) {
        self.pace.note_loss();
        self.reload.note_loss(cause);
        self.flights = Flights::default();
        self.cache = KvCache::new(lost);
        for sequence in &mut self.roster.running {
            sequence.run = None;
            sequence.lacks_room = false;
        }
    }
}
