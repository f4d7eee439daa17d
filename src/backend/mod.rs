//! The three ways to run a plan. The reference is the definition; the others equal it bit for bit.

pub mod cpu;
pub mod gpu;
mod reference;

use crate::error::{Error, Result, error};
use crate::plan::{Pick, Picked, Plan, ValueId, WeightId};
use std::rc::Rc;

/// What a back end makes room for.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// Tokens in one step.
    pub batch: usize,
    /// Positions in the KV cache.
    pub context: usize,
}

/// Where a plan runs.
#[derive(Clone)]
pub enum Target {
    Reference,
    Cpu { instructions: cpu::Instructions, threads: usize },
    Gpu(Rc<gpu::Device>),
}

/// A back end that computes on the calling thread. Its methods are those of [`Backend`].
trait HostBackend {
    fn upload(&mut self, weight: WeightId, rows: &[u8]);
    /// Returns whether any value left the arithmetic's range.
    fn forward(&mut self, tokens: &[u32], position: usize, with_head: bool) -> bool;
    fn floats(&mut self, value: ValueId) -> &mut [f32];
    fn pick(&mut self, pick: &Pick) -> Result<Picked>;
}

enum Kind {
    Host(Box<dyn HostBackend>),
    Gpu(Box<gpu::GpuBackend>),
}

pub struct Backend {
    kind: Kind,
    plan: Rc<Plan>,
    capacity: Capacity,
}

impl Backend {
    /// Allocates and compiles everything, so that running out of memory comes before any weight is fetched.
    pub async fn compile(plan: Rc<Plan>, capacity: Capacity, target: &Target) -> Result<Self> {
        let kind = match target {
            Target::Reference => Kind::Host(Box::new(reference::Reference::new(plan.clone(), capacity))),
            &Target::Cpu { instructions, threads } => {
                Kind::Host(cpu::compile(plan.clone(), capacity, instructions, threads)?)
            }
            Target::Gpu(device) => Kind::Gpu(Box::new(gpu::GpuBackend::compile(plan.clone(), capacity, device).await?)),
        };
        Ok(Self { kind, plan, capacity })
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

    /// Appends the next padded rows of a weight: whole tiles of 32, or a gain's one row.
    pub async fn upload(&mut self, weight: WeightId, rows: &[u8]) -> Result<()> {
        match &mut self.kind {
            Kind::Host(host) => host.upload(weight, rows),
            Kind::Gpu(gpu) => gpu.upload(weight, rows).await?,
        }
        Ok(())
    }

    /// Runs `tokens` from `position` on, which replaces what the cache held there; then picks the next token if asked.
    /// Positions that were never run hold zeros.
    pub async fn run(&mut self, tokens: &[u32], position: usize, pick: Option<&Pick>) -> Result<Option<Picked>> {
        assert!((1..=self.capacity.batch).contains(&tokens.len()) && position + tokens.len() <= self.capacity.context);
        match &mut self.kind {
            Kind::Host(host) => match host.forward(tokens, position, pick.is_some()) {
                true => Err(numerical_error()),
                false => pick.map(|pick| host.pick(pick)).transpose(),
            },
            Kind::Gpu(gpu) => gpu.run(tokens, position, pick).await,
        }
    }

    /// Picks from logits that the caller made, for checks.
    pub async fn pick_from(&mut self, logits: &[f32], pick: &Pick) -> Result<Picked> {
        assert_eq!(logits.len(), self.plan.vocabulary);
        match &mut self.kind {
            Kind::Host(host) => {
                host.floats(self.plan.head.output)[..logits.len()].copy_from_slice(logits);
                host.pick(pick)
            }
            Kind::Gpu(gpu) => gpu.pick_from(logits, pick).await,
        }
    }

    /// Every value's floats after a step of `tokens` tokens, for checks. Packed values come back empty.
    pub async fn read_values(&mut self, tokens: usize) -> Result<Vec<Vec<f32>>> {
        let counts = self.plan.values.iter().enumerate().map(|(id, value)| {
            if value.packed { 0 } else { self.capacity.rows(&self.plan, id).min(tokens) * value.width() }
        });
        match &mut self.kind {
            Kind::Host(host) => Ok(counts.enumerate().map(|(id, count)| host.floats(id)[..count].to_vec()).collect()),
            Kind::Gpu(gpu) => gpu.read(&counts.collect::<Vec<_>>()).await,
        }
    }
}

impl Capacity {
    /// How many rows a value needs: the logits are made for one token only.
    fn rows(self, plan: &Plan, value: ValueId) -> usize {
        if value == plan.head.output { 1 } else { self.batch }
    }
}

fn numerical_error() -> Error {
    error!(Numerical, "the model produced a NaN or a value out of range; its weights are damaged or unsuitable")
}
