//! A back end and a task for the scheduler's tests.
//!
//! The back end keeps a hash of each position in its page, and picks by the hashes that a query would see. So a wrong,
//! stale or uncopied page changes the answer, as it would with a real model.

use super::{Note, Reload, Task, Want};
use crate::backend::{Backend, Capacity, Input, Outputs, Pending, Segment, Step, StoredRows, Ticket, Wants};
use crate::backend::{numerical_error, ready};
use crate::error::{Error, Result, error};
use crate::exact::{ATTENTION_TILE as TILE, random};
use crate::plan::{ByKind, Cache, Combine, Ending, Matmul, Op, PageId, PageKind, Pick, Picked, Plan, Program, Role};
use crate::plan::{State, ValueId, Weight, WeightId};
use crate::quant::Format;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

pub const VOCABULARY: usize = 100;
/// Running this token faults. The model never picks it.
pub const POISON: u32 = 99;

/// The plan has this many matmuls, of a million weights each.
const OPS: usize = 100;

thread_local! {
    static NOW: Cell<f64> = const { Cell::new(0.0) };
}

/// Moves only while the fake back end is waited for.
pub fn clock() -> f64 {
    NOW.get()
}

#[derive(Clone, Copy)]
pub struct Machine {
    pub capacity: Capacity,
    pub window: Option<usize>,
    /// A hash of every position so far counts too.
    pub is_recurrent: bool,
    /// 1 makes it a CPU.
    pub max_in_flight: usize,
    /// Answers use only the tokens below this. With 2 they repeat themselves, which leads to drafts.
    pub alphabet: u32,
}

/// What a test sets and sees of a back end that the scheduler owns.
#[derive(Default)]
pub struct Probe {
    /// For each step, each segment's position and rows.
    pub steps: Vec<Vec<(usize, usize)>>,
    pub fed_rows: usize,
    pub must_lose: bool,
    pub losses: usize,
    pub failing_reloads: usize,
    /// Growing beyond this many pages is out of memory.
    pub most_pages: Option<usize>,
    /// What one op takes for one row, and how long each submit's ops have taken.
    pub op_ms: f64,
    pub submit_ms: Vec<f64>,
    /// If it is set, a wait ends only at a multiple of it, as in Firefox.
    pub tick_ms: Option<f64>,
}

impl Machine {
    fn plan(self) -> Plan {
        let cache = |window| Cache { queries: 1, kv: 1, size: 2, window, reach: None };
        let (ending, output) = (Ending::Logits, ValueId(0));
        let weight = Weight { name: String::new(), rows: 1000, columns: 1000, format: Format::F32, role: Role::Matrix };
        let matmul = Matmul {
            input: output,
            norm: None,
            scale: 1.0,
            experts: None,
            weights: vec![WeightId(0)],
            biases: vec![None],
            addend: None,
            combine: Combine::Concatenate,
            output,
            pack: None,
        };
        let ops = vec![Op::Matmul(matmul); OPS];
        let program = Program {
            inputs: Vec::new(),
            stored: None,
            ops,
            is_bidirectional: false,
            ending,
            output,
            columns: VOCABULARY,
            tail: None,
            cuts: Vec::new(),
        };
        let caches = vec![cache(None), cache(self.window)];
        Plan {
            weights: vec![weight],
            values: Vec::new(),
            caches,
            states: vec![State { slots: 1, width: 1, window: None }; self.is_recurrent.into()],
            ropes: Vec::new(),
            programs: vec![program],
            vocabulary: VOCABULARY,
            adapters: 0,
        }
    }

    pub fn with_pages(self, tiles: usize, windows: usize) -> Self {
        Self { capacity: self.capacity.with_pages(&self.plan(), tiles, windows), ..self }
    }

    pub fn with_states(self, count: usize) -> Self {
        Self { capacity: self.capacity.with_states(count), ..self }
    }

    /// The answer by the definition, with no pages.
    pub fn answer(self, prompt: &[u32], count: usize) -> Vec<u32> {
        let mut tokens = prompt.to_vec();
        for _ in 0..count {
            tokens.push(self.next(tokens.len() - 1, |kind, position| match kind {
                PageKind::Recurrent => taken_in(0, &tokens),
                _ => entry(tokens[position], position),
            }));
        }
        tokens.split_off(prompt.len())
    }

    fn next(self, position: usize, stored: impl Fn(PageKind, usize) -> u64) -> u32 {
        let window = self.window.map_or(0..0, |window| (position + 1).saturating_sub(window)..position + 1);
        let full = (0..=position).map(|seen| stored(PageKind::Full, seen));
        let state = if self.is_recurrent { stored(PageKind::Recurrent, position) } else { 0 };
        let hash = full.chain(window.map(|seen| stored(PageKind::Sliding, seen))).fold(state, random);
        (hash % u64::from(self.alphabet)) as u32
    }
}

fn entry(token: u32, position: usize) -> u64 {
    random(token.into(), position as u64)
}

fn taken_in(state: u64, tokens: &[u32]) -> u64 {
    tokens.iter().fold(state, |state, &token| random(state, token.into()))
}

pub struct Fake {
    machine: Machine,
    probe: Rc<RefCell<Probe>>,
    plan: Rc<Plan>,
    pages: ByKind<Vec<[u64; TILE]>>,
    last_picked: Vec<u32>,
    outputs: Outputs,
    /// The op that the step in hand goes on with, and when all submits will have run.
    next_op: usize,
    idle_at: f64,
}

impl Fake {
    pub fn new(machine: Machine, probe: &Rc<RefCell<Probe>>) -> Self {
        let (plan, probe) = (Rc::new(machine.plan()), probe.clone());
        Self {
            machine,
            probe,
            plan,
            pages: ByKind::default(),
            last_picked: Vec::new(),
            outputs: Outputs::default(),
            next_op: 0,
            idle_at: 0.0,
        }
    }

    fn wait_until(&self, time: f64) {
        let time = time.max(clock());
        NOW.set(self.probe.borrow().tick_ms.map_or(time, |tick| ((time / tick).floor() + 1.0) * tick));
    }

    /// Stores a segment's positions, and returns whether one faults.
    fn store(&mut self, segment: &Segment<'_>) -> bool {
        let tokens = match segment.input {
            Input::Tokens(tokens) => tokens.to_vec(),
            Input::LastPicked(index) => {
                self.probe.borrow_mut().fed_rows += 1;
                vec![self.last_picked[index]]
            }
        };
        let kinds = [PageKind::Full, PageKind::Sliding];
        for (&token, position) in tokens.iter().zip(segment.position..) {
            for kind in kinds.into_iter().take(1 + usize::from(self.machine.window.is_some())) {
                self.pages[kind][segment.pages[position / TILE][kind]][position % TILE] = entry(token, position);
            }
        }
        if self.machine.is_recurrent {
            let pages = segment.recurrent;
            assert!(segment.position == 0 || pages.before != pages.after);
            let before = if segment.position == 0 { 0 } else { self.pages.recurrent[pages.before][0] };
            self.pages.recurrent[pages.after][0] = taken_in(before, &tokens);
        }
        tokens.contains(&POISON)
    }

    fn run(&mut self, segments: &[Segment<'_>]) -> Result<Outputs> {
        let capacity = self.machine.capacity;
        assert!(
            segments.len() <= capacity.sequences && segments.iter().map(Segment::rows).sum::<usize>() <= capacity.batch
        );
        let faults = segments.iter().filter(|segment| self.store(segment)).count();
        let mut outputs = Outputs::default();
        let mut picked = Vec::new();
        for segment in segments {
            let stored = |kind, seen: usize| match kind {
                PageKind::Recurrent => self.pages.recurrent[segment.recurrent.after][0],
                _ => self.pages[kind][segment.pages[seen / TILE][kind]][seen % TILE],
            };
            let end = segment.position + segment.rows();
            let is_masked = matches!(segment.wants, Wants::Pick(pick) if !pick.allowed.is_empty());
            picked.push(self.machine.next(end - 1, stored) + u32::from(is_masked));
            match segment.wants {
                Wants::Pick(_) => outputs.picks.push(Picked { token: picked[picked.len() - 1], ..Picked::default() }),
                Wants::Logits(count) => {
                    for position in end - count..end {
                        let mut logits = [0.0; VOCABULARY];
                        logits[self.machine.next(position, stored) as usize] = 1.0;
                        outputs.push_row(&logits);
                    }
                }
                Wants::Nothing | Wants::Rows => {}
            }
        }
        assert!(outputs.picks.len() + outputs.rows().len() <= capacity.logit_rows());
        self.last_picked = picked;
        if faults > 0 { Err(numerical_error()) } else { Ok(outputs) }
    }
}

impl Backend for Fake {
    fn plan(&self) -> &Rc<Plan> {
        &self.plan
    }

    fn capacity(&self) -> Capacity {
        self.machine.capacity
    }

    fn pages(&self) -> ByKind<usize> {
        ByKind { full: self.pages.full.len(), sliding: self.pages.sliding.len(), recurrent: self.pages.recurrent.len() }
    }

    fn grow(&mut self, kind: PageKind, count: usize) -> Pending<'_, ()> {
        assert!(count <= self.machine.capacity.pages[kind]);
        if self.probe.borrow().most_pages.is_some_and(|most| count > most) {
            return ready(Err(error!(OutOfMemory, "no more pages")));
        }
        let count = count.max(self.pages[kind].len());
        self.pages[kind].resize(count, [0; TILE]);
        ready(Ok(()))
    }

    fn copy(&mut self, kind: PageKind, from: PageId, to: PageId) {
        self.pages[kind][to] = self.pages[kind][from];
    }

    fn max_in_flight(&self) -> usize {
        self.machine.max_in_flight
    }

    fn submit<'a>(&'a mut self, step: Step<'a>) -> Pending<'a, Ticket> {
        assert!(step.ops.start == 0 || step.ops.start == self.next_op);
        self.next_op = step.ops.end;
        let rows: usize = step.segments.iter().map(Segment::rows).sum();
        let milliseconds = self.probe.borrow().op_ms * (rows * step.ops.len()) as f64;
        self.probe.borrow_mut().submit_ms.push(milliseconds);
        self.idle_at = self.idle_at.max(clock()) + milliseconds;
        if step.ops.end < OPS {
            return ready(Ok(Ticket(Box::new((Ok::<_, Error>(Outputs::default()), self.idle_at)))));
        }
        let shape = step.segments.iter().map(|segment| (segment.position, segment.rows())).collect();
        self.probe.borrow_mut().steps.push(shape);
        ready(Ok(Ticket(Box::new((self.run(step.segments), self.idle_at)))))
    }

    fn wait(&mut self) -> Pending<'_, ()> {
        self.wait_until(self.idle_at);
        ready(Ok(()))
    }

    fn collect(&mut self, ticket: Ticket) -> Pending<'_, &Outputs> {
        if std::mem::take(&mut self.probe.borrow_mut().must_lose) {
            return ready(Err(error!(GpuFailed, "the GPU was lost")));
        }
        let (outcome, done_at) = *ticket.0.downcast::<(Result<Outputs>, f64)>().unwrap();
        self.wait_until(done_at);
        ready(outcome.map(|outputs| {
            self.outputs = outputs;
            &self.outputs
        }))
    }

    fn upload<'a>(&'a mut self, _: WeightId, _: usize, _: &'a [u8]) -> Pending<'a, ()> {
        unreachable!("it has no weights")
    }

    fn attach(&mut self, _: Box<dyn StoredRows>) {
        unreachable!("it has no weights")
    }

    fn write(&mut self, _: ValueId, _: &[f32]) {
        unreachable!("it has no values")
    }

    fn read(&mut self, _: Vec<usize>) -> Pending<'static, Vec<Vec<f32>>> {
        unreachable!("it has no values")
    }
}

impl Reload for Fake {
    fn note_loss(&mut self, _: &Error) {
        self.probe.borrow_mut().losses += 1;
    }

    fn reload(&mut self) -> LocalBoxFuture<'_, Result<Box<dyn Backend>>> {
        let failing_reloads = &mut self.probe.borrow_mut().failing_reloads;
        let outcome = match std::mem::replace(failing_reloads, failing_reloads.saturating_sub(1)) {
            0 => Ok(Box::new(Self::new(self.machine, &self.probe)) as Box<dyn Backend>),
            _ => Err(error!(GpuFailed, "it could not be loaded again")),
        };
        std::future::ready(outcome).boxed_local()
    }
}

/// What a task has got so far.
#[derive(Default)]
pub struct Outcome {
    pub answer: Vec<u32>,
    pub error: Option<Error>,
    pub reused: usize,
    pub drafts_accepted: usize,
}

pub struct Greedy {
    pub tokens: Vec<u32>,
    pub end: usize,
    /// As with a grammar whose mask keeps changing.
    pub needs_host: bool,
    /// Asks for masks at every seventh position, but when it runs ahead guesses that the next mask stays.
    pub guesses: bool,
    pub outcome: Rc<RefCell<Outcome>>,
}

impl Greedy {
    /// The fake back end picks the next higher token under any mask.
    fn mask(&self) -> Vec<u32> {
        if self.guesses && self.tokens.len().is_multiple_of(7) { vec![u32::MAX; 4] } else { Vec::new() }
    }
}

impl Task for Greedy {
    fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    fn wants(&self) -> Want {
        if self.tokens.len() < self.end { Want::Tokens { most: self.end - self.tokens.len() } } else { Want::Nothing }
    }

    fn pick(&mut self, ahead: usize) -> Option<Pick> {
        (ahead == 0 || !self.needs_host).then(|| Pick {
            candidates: VOCABULARY,
            allowed: self.mask(),
            ..Pick::default()
        })
    }

    fn confirms(&self, pick: &Pick) -> bool {
        pick.allowed == self.mask()
    }

    fn accept_token(&mut self, picked: &Picked) {
        self.tokens.push(picked.token);
        self.outcome.borrow_mut().answer.push(picked.token);
    }

    fn note(&mut self, note: Note) {
        match note {
            Note::Reused { end } => self.outcome.borrow_mut().reused = end,
            Note::DraftAccepted => self.outcome.borrow_mut().drafts_accepted += 1,
            Note::Computed { .. } | Note::Drafted { .. } => {}
        }
    }

    fn fail(&mut self, error: Error) {
        self.outcome.borrow_mut().error = Some(error);
    }
}
