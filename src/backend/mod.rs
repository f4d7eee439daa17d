//! The three ways to run a plan. The reference is the definition; the others equal it bit for bit.

pub mod cpu;
pub mod gpu;
mod inputs;
mod reference;

use crate::error::{Error, Result, error};
use crate::exact::ATTENTION_TILE;
use crate::plan::{Pick, Picked, Plan, Role, ValueId, WeightId};
pub use inputs::StoredRows;
use inputs::{Inputs, Step};
use std::rc::Rc;

/// The most tokens of one step that logits are made for.
pub const MAX_LOGIT_ROWS: usize = 16;

/// A KV cache starts with room for this many tiles, and gets more when the context reaches its end.
const FIRST_CACHE_TILES: usize = 8;

/// What a back end makes room for.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// Tokens in one step.
    pub batch: usize,
    /// Positions that the KV cache may grow to.
    pub context: usize,
}

/// Where a plan runs.
#[derive(Clone)]
pub enum Target {
    Reference,
    Cpu { instructions: cpu::Instructions, threads: usize },
    Gpu(Rc<gpu::Device>),
}

/// A back end that computes on the calling thread.
trait HostBackend {
    fn upload(&mut self, weight: WeightId, rows: &[u8]);
    fn run_ops(&mut self, step: &Step<'_>) -> Result<()>;
    fn floats(&mut self, value: ValueId) -> &mut [f32];
    /// Picks from one row of the logits.
    fn pick(&mut self, row: usize, pick: &Pick) -> Result<Picked>;

    fn forward(&mut self, step: &Step<'_>) -> Result<()> {
        if let Some((value, rows)) = &step.supplied {
            self.floats(*value)[..rows.len()].copy_from_slice(rows);
        }
        self.run_ops(step)
    }
}

enum Kind {
    Host(Box<dyn HostBackend>),
    Gpu(Box<gpu::GpuBackend>),
}

impl Kind {
    fn gpu(&mut self) -> &mut gpu::GpuBackend {
        let Self::Gpu(gpu) = self else { unreachable!("only a GPU has steps in flight") };
        gpu
    }
}

pub struct Backend {
    kind: Kind,
    plan: Rc<Plan>,
    capacity: Capacity,
    inputs: Inputs,
}

impl Backend {
    /// Allocates and compiles all but the KV cache's later growth, so that running out of memory comes before any
    /// weight is fetched.
    pub async fn compile(plan: Rc<Plan>, capacity: Capacity, target: &Target) -> Result<Self> {
        let kind = match target {
            Target::Reference => Kind::Host(Box::new(reference::Reference::new(plan.clone(), capacity))),
            &Target::Cpu { instructions, threads } => {
                Kind::Host(cpu::compile(plan.clone(), capacity, instructions, threads)?)
            }
            Target::Gpu(device) => Kind::Gpu(Box::new(gpu::GpuBackend::compile(plan.clone(), capacity, device).await?)),
        };
        Ok(Self { kind, inputs: Inputs::new(&plan, capacity), plan, capacity })
    }

    /// Until this succeeds, a GPU back end reads the logits back for anything but a plain argmax.
    pub async fn compile_sampler(&mut self) -> Result<()> {
        match &mut self.kind {
            Kind::Host(_) => Ok(()),
            Kind::Gpu(gpu) => gpu.compile_sampler().await,
        }
    }

    pub fn capacity(&self) -> Capacity {
        self.capacity
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The first position, other than 0, that a step can start at once the positions before `end` have been run.
    pub fn earliest_after(&self, end: usize) -> usize {
        let earliest = self.plan.caches.iter().filter_map(|cache| {
            let ring = cache.tiles(self.capacity.context, self.capacity.batch) * ATTENTION_TILE;
            let oldest_kept = end.checked_sub(ring).filter(|&oldest| oldest > 0)?;
            Some(oldest_kept + cache.window? - 1)
        });
        earliest.max().unwrap_or(0)
    }

    /// Appends the next padded rows of a weight: whole tiles of 32, or a vector's one row.
    pub async fn upload(&mut self, weight: WeightId, rows: &[u8]) -> Result<()> {
        match &mut self.kind {
            _ if self.plan.weights[weight].role == Role::Divisors => self.inputs.divide_ropes(weight, rows)?,
            Kind::Host(host) => host.upload(weight, rows),
            Kind::Gpu(gpu) => gpu.upload(weight, rows).await?,
        }
        Ok(())
    }

    /// Waits until a GPU has taken the weights, and fails if it could not.
    pub async fn confirm_uploads(&mut self) -> Result<()> {
        match &mut self.kind {
            Kind::Host(_) => Ok(()),
            Kind::Gpu(gpu) => gpu.confirm_uploads().await,
        }
    }

    /// Stands in for uploading the plan's stored table.
    pub fn attach(&mut self, rows: Box<dyn StoredRows>) {
        self.inputs.attach(rows);
    }

    /// Runs `tokens` from `position` on, which replaces what the cache held there; then picks the next token if asked.
    /// Positions that were never run hold zeros.
    pub async fn run(&mut self, tokens: &[u32], position: usize, pick: Option<&Pick>) -> Result<Option<Picked>> {
        let step = self.inputs.step(&self.plan, tokens, position, usize::from(pick.is_some())).await?;
        match &mut self.kind {
            Kind::Host(host) => {
                host.forward(&step)?;
                pick.map(|pick| host.pick(0, pick)).transpose()
            }
            Kind::Gpu(gpu) => gpu.run(&step, pick).await,
        }
    }

    /// Runs `tokens` as [`Self::run`] does, and keeps the logits that follow each of the last `logit_rows`.
    pub async fn forward(&mut self, tokens: &[u32], position: usize, logit_rows: usize) -> Result<()> {
        let step = self.inputs.step(&self.plan, tokens, position, logit_rows).await?;
        match &mut self.kind {
            Kind::Host(host) => host.forward(&step),
            Kind::Gpu(gpu) => gpu.run(&step, None).await.map(drop),
        }
    }

    /// On the CPU, picks from one of the rows that [`Self::forward`] kept.
    pub fn pick_row(&mut self, row: usize, pick: &Pick) -> Result<Picked> {
        let Kind::Host(host) = &mut self.kind else { unreachable!("a GPU picks within its step") };
        host.pick(row, pick)
    }

    /// On a GPU, starts a step and does not wait for it. With no `tokens`, the step runs the one that the step before
    /// it picks, which [`Self::can_feed`] has to allow. At most [`gpu::MAX_FLIGHTS`] may be in flight.
    pub async fn launch(&mut self, tokens: Option<&[u32]>, position: usize, pick: &Pick) -> Result<gpu::Flight> {
        let step = self.inputs.step(&self.plan, tokens.unwrap_or(&[0]), position, 1).await?;
        self.kind.gpu().launch(&step, tokens.is_none(), Some(pick)).await
    }

    pub async fn land(&mut self, flight: gpu::Flight, pick: &Pick) -> Result<Picked> {
        self.kind.gpu().land(flight, pick).await
    }

    /// Whether a token picked this way can go on to the next step without the host.
    pub fn can_feed(&self, pick: &Pick) -> bool {
        self.plan.stored.is_none() && matches!(&self.kind, Kind::Gpu(gpu) if gpu.picks_itself(pick))
    }

    /// Runs `tokens`, and returns the name and the milliseconds of each dispatch.
    #[cfg(not(target_arch = "wasm32"))]
    pub async fn profile(&mut self, tokens: &[u32], position: usize) -> Result<Vec<(String, f64)>> {
        let Kind::Gpu(gpu) = &mut self.kind else { return Err(error!(InvalidOption, "only a GPU's ops are timed")) };
        gpu.profile(&self.inputs.step(&self.plan, tokens, position, 1).await?).await
    }

    /// Runs at most [`MAX_LOGIT_ROWS`] tokens, and returns the logits that follow each.
    pub async fn logits(&mut self, tokens: &[u32], position: usize) -> Result<Vec<Vec<f32>>> {
        self.forward(tokens, position, tokens.len()).await?;
        let logits = self.plan.head.output;
        let rows = self.read(|value| if value == logits { tokens.len() } else { 0 }).await?.swap_remove(logits);
        Ok(rows.chunks(self.plan.values[logits].width()).map(|row| row[..self.plan.vocabulary].to_vec()).collect())
    }

    /// Runs `tokens` through a plan that embeds, and returns each one's row, with its padding.
    pub async fn features(&mut self, tokens: &[u32], position: usize) -> Result<Vec<Vec<f32>>> {
        self.forward(tokens, position, 0).await?;
        let last = self.plan.body.last().expect("a plan has ops").output();
        let rows = self.read(|value| if value == last { tokens.len() } else { 0 }).await?.swap_remove(last);
        Ok(rows.chunks(self.plan.values[last].width()).map(<[f32]>::to_vec).collect())
    }

    /// Picks from logits that the caller made, for checks.
    pub async fn pick_from(&mut self, logits: &[f32], pick: &Pick) -> Result<Picked> {
        assert_eq!(logits.len(), self.plan.vocabulary);
        match &mut self.kind {
            Kind::Host(host) => {
                host.floats(self.plan.head.output)[..logits.len()].copy_from_slice(logits);
                host.pick(0, pick)
            }
            Kind::Gpu(gpu) => gpu.pick_from(logits, pick).await,
        }
    }

    /// Every value's floats after a step of `tokens` tokens, for checks. Packed values come back empty.
    pub async fn read_values(&mut self, tokens: usize) -> Result<Vec<Vec<f32>>> {
        let logits = self.plan.head.output;
        self.read(|value| if value == logits { 1 } else { tokens }).await
    }

    async fn read(&mut self, rows: impl Fn(ValueId) -> usize) -> Result<Vec<Vec<f32>>> {
        let values = self.plan.values.iter().enumerate();
        let counts = values.map(|(id, value)| if value.packed { 0 } else { rows(id) * value.width() });
        match &mut self.kind {
            Kind::Host(host) => Ok(counts.enumerate().map(|(id, count)| host.floats(id)[..count].to_vec()).collect()),
            Kind::Gpu(gpu) => gpu.read(&counts.collect::<Vec<_>>()).await,
        }
    }
}

impl Capacity {
    /// How many rows a value needs.
    fn rows(self, plan: &Plan, value: ValueId) -> usize {
        if value == plan.head.output { self.batch.min(MAX_LOGIT_ROWS) } else { self.batch }
    }
}

fn numerical_error() -> Error {
    error!(Numerical, "the model produced a NaN or a value out of range; its weights are damaged or unsuitable")
}
