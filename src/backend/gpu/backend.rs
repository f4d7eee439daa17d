//! A plan on a GPU: uploads, pages and steps.

use super::dispatch::{Dispatch, Extent};
use super::memory::Memory;
use super::ops::{Lowered, Lowering};
use super::outputs::{Collector, HISTORY_BYTES, Submitted};
use super::readback::Completion;
use super::resources::{READBACK, Resources};
use super::tuning::{Tuning, tune};
use super::{Device, Shader, table, timing};
use crate::backend::inputs::Inputs;
use crate::backend::interface::later;
use crate::backend::{Backend, Capacity, Input, MAX_IN_FLIGHT, Outputs, Pending, Step, StoredRows, Ticket, ready};
use crate::error::{Error, Result};
use crate::plan::{ByKind, PageId, PageKind, Pick, Plan, ProgramId, Role, ValueId, WeightId};
use std::rc::Rc;
use wgpu::{Buffer, CommandEncoder};

/// Written bytes are held a second time until the GPU has taken them, so uploading waits after this many.
const UPLOAD_WINDOW: usize = 64 << 20;

pub struct Gpu {
    plan: Rc<Plan>,
    capacity: Capacity,
    resources: Resources,
    memory: Memory,
    /// By program and op.
    programs: Vec<Vec<Lowered>>,
    inputs: Inputs,
    collector: Collector,
    no_outputs: Outputs,
    unconfirmed_bytes: usize,
}

/// What a ticket holds.
enum Sent {
    /// More of the step's ops follow. Its fault flag stays set until the last have run.
    Piece(Completion),
    Last(Submitted),
}

impl Gpu {
    /// Makes the buffers. Weights can be uploaded at once, and steps need [`Self::compile`].
    pub async fn allocate(plan: Rc<Plan>, capacity: Capacity, device: &Rc<Device>) -> Result<Self> {
        let (backend, verdict) = device.checked(|| {
            let resources = Resources::new(device.clone());
            Ok::<_, Error>(Self {
                memory: Memory::new(&resources, &plan, capacity)?,
                programs: Vec::new(),
                inputs: Inputs::new(&plan, capacity),
                collector: Collector::new(&resources, plan.vocabulary, capacity)?,
                no_outputs: Outputs::default(),
                unconfirmed_bytes: 0,
                plan,
                capacity,
                resources,
            })
        });
        verdict.await?;
        backend
    }

    /// Times variants, and gives the device the fastest. `clock` counts milliseconds.
    pub async fn tune(&self, clock: fn() -> f64) -> Result<Tuning> {
        tune(self.lowering(), self.capacity.batch, clock).await
    }

    /// Builds every dispatch, with the device's variants as they are now.
    pub async fn compile(&mut self) -> Result<()> {
        let device = self.resources.device.clone();
        let lower = |program| self.lowering().program(program, self.capacity);
        let (programs, verdict) = device.checked(|| self.plan.programs.iter().map(lower).collect());
        self.programs = programs;
        verdict.await?;
        device.compile_pipelines().await
    }

    /// The shader of each dispatch in a step of so many rows, and its workgroups.
    pub fn outline(&self, tokens: usize) -> Vec<(Shader, usize)> {
        let extent = Extent { tokens, segments: 1, last_viewpoint: tokens - 1, logit_rows: 1 };
        let dispatches = self.programs[ProgramId::MAIN].iter().flat_map(|op| op.dispatches(extent));
        dispatches.map(|dispatch| (dispatch.pipeline.shader.clone(), dispatch.workgroups(extent))).collect()
    }

    fn lowering(&self) -> Lowering<'_> {
        let variants = self.resources.device.variants.get();
        Lowering { resources: &self.resources, memory: &self.memory, plan: &self.plan, variants }
    }

    /// Writes a step's inputs. They take effect in order with the submits.
    async fn prepare(&mut self, step: &Step<'_>) -> Result<()> {
        if let Some(lookup) = self.inputs.prepare(&self.plan, step) {
            let rows = self.inputs.look_up(&lookup).await?;
            self.write(lookup.output, &rows);
        }
        // A long text's fault stays set until one of its last chunks reads it.
        if !step.is_later_chunk() {
            self.resources.device.write(&self.resources.fault, 0, &[0; 4]);
        }
        self.write_batch(step);
        Ok(())
    }

    fn write_batch(&self, step: &Step<'_>) {
        let batch = &self.inputs.batch;
        let device = &self.resources.device;
        self.resources.set_batch(self.extent(), &batch.logit_rows);
        device.write(&self.memory.table, 0, bytemuck::cast_slice(&table::encode(&batch.rows, step.segments)));
        for (angles, buffer) in batch.angles.iter().zip(&self.memory.angles) {
            device.write(buffer, 0, bytemuck::cast_slice(angles));
        }
    }

    fn extent(&self) -> Extent {
        let batch = &self.inputs.batch;
        Extent {
            tokens: batch.rows.len(),
            segments: batch.segment_rows.len(),
            last_viewpoint: batch.rows.iter().map(|row| row.viewpoint).max().unwrap_or(0),
            logit_rows: batch.logit_rows.len(),
        }
    }

    fn forward<'a>(&self, programs: &'a [Vec<Lowered>], step: &'a Step<'a>) -> Forward<'a> {
        let extent = self.extent();
        let mut dispatches = Vec::new();
        for index in step.ops.clone() {
            let of_op = programs[step.program.0][index].dispatches(extent);
            // It is attention's first dispatch that stores.
            dispatches.extend(if step.only_stores(&self.plan, index) { &of_op[..1] } else { of_op });
        }
        let buffers = [&self.collector.last_picked, &self.memory.table].map(Buffer::clone);
        Forward { step, extent, dispatches, buffers }
    }

    /// If the step reaches its program's tail, runs the ops before that, and keeps only the rows that want logits.
    fn run_up_to_tail(&mut self, step: &mut Step<'_>) {
        let plan = self.plan.clone();
        let Some(tail) = self.inputs.tail_within(&plan, step) else { return };
        let before = Step { ops: step.ops.start..tail.start, ..*step };
        self.resources.device.send(|encoder| {
            self.forward(&self.programs, &before).record(&self.resources, encoder);
            for &value in &tail.values {
                self.memory.move_to_front(encoder, &plan, value, &self.inputs.batch.logit_rows);
            }
        });
        self.inputs.keep_logit_rows();
        self.write_batch(step);
        step.ops.start = tail.start;
    }

    fn send(&mut self, step: &Step<'_>) -> Sent {
        let forward = self.forward(&self.programs, step);
        let Self { plan, resources, memory, collector, .. } = self;
        let record = |encoder: &mut CommandEncoder| forward.record(resources, encoder);
        if !step.has_outputs(plan) {
            return Sent::Piece(resources.device.start(record));
        }
        let output = &memory.values[plan.programs[step.program].output];
        Sent::Last(collector.launch(resources, plan, step, output, record))
    }
}

/// Some of a step's ops, ready to be recorded.
struct Forward<'a> {
    step: &'a Step<'a>,
    extent: Extent,
    dispatches: Vec<&'a Dispatch>,
    /// The last step's picks, and the table that this step's rows are in.
    buffers: [Buffer; 2],
}

impl Forward<'_> {
    fn record(self, resources: &Resources, encoder: &mut CommandEncoder) {
        let [last_picked, rows] = &self.buffers;
        let mut row = 0;
        for segment in self.step.segments {
            if let (Input::LastPicked(source), 0) = (segment.input, self.step.ops.start) {
                encoder.copy_buffer_to_buffer(
                    last_picked,
                    HISTORY_BYTES * source as u64,
                    rows,
                    table::token_offset(row),
                    4,
                );
            }
            row += segment.rows();
        }
        resources.record(encoder, self.dispatches, self.extent);
    }
}

impl Backend for Gpu {
    fn plan(&self) -> &Rc<Plan> {
        &self.plan
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn gpu(&self) -> Option<&Rc<Device>> {
        Some(&self.resources.device)
    }

    fn upload<'a>(&'a mut self, weight: WeightId, first_row: usize, rows: &'a [u8]) -> Pending<'a, ()> {
        if self.plan.weights[weight].role == Role::Divisors {
            return ready(self.inputs.divide_ropes(weight, rows));
        }
        self.memory.upload(&self.resources, weight, &self.plan.weights[weight], first_row, rows);
        self.unconfirmed_bytes += rows.len();
        if self.unconfirmed_bytes >= UPLOAD_WINDOW { self.confirm_uploads() } else { ready(Ok(())) }
    }

    fn confirm_uploads(&mut self) -> Pending<'_, ()> {
        self.unconfirmed_bytes = 0;
        later(self.collector.wait(&self.resources))
    }

    fn wait(&mut self) -> Pending<'_, ()> {
        later(async { self.resources.device.start(|_| {}).wait().await })
    }

    fn attach(&mut self, rows: Box<dyn StoredRows>) {
        self.inputs.attach(rows);
    }

    fn compile_sampler(&mut self) -> Pending<'_, ()> {
        later(self.collector.compile_sampler(&self.resources, self.capacity.context))
    }

    fn can_pick(&self, pick: &Pick) -> bool {
        self.collector.can_pick(pick)
    }

    fn pages(&self) -> ByKind<usize> {
        let pages =
            |kind| self.memory.paged().filter(|paged| paged.kind == kind).map(|paged| paged.pages).min().unwrap_or(0);
        ByKind { full: pages(PageKind::Full), sliding: pages(PageKind::Sliding), recurrent: pages(PageKind::Recurrent) }
    }

    fn grow(&mut self, kind: PageKind, count: usize) -> Pending<'_, ()> {
        later(async move {
            for paged in self.memory.caches.iter_mut().chain(&mut self.memory.states).filter(|paged| paged.kind == kind)
            {
                let dispatches = self.programs.iter_mut().flatten().flat_map(Lowered::all_mut);
                paged.grow(count, &self.resources, dispatches).await?;
            }
            Ok(())
        })
    }

    fn copy(&mut self, kind: PageKind, from: PageId, to: PageId) {
        self.resources.device.send(|encoder| {
            for paged in self.memory.paged().filter(|paged| paged.kind == kind) {
                paged.copy(encoder, &self.memory.spare, from, to);
            }
        });
    }

    fn max_in_flight(&self) -> usize {
        MAX_IN_FLIGHT
    }

    fn submit<'a>(&'a mut self, mut step: Step<'a>) -> Pending<'a, Ticket> {
        later(async move {
            self.collector.make_room(&self.resources, &self.plan, &step).await?;
            if step.is_first_piece() {
                self.prepare(&step).await?;
            }
            self.run_up_to_tail(&mut step);
            Ok(Ticket(Box::new(self.send(&step))))
        })
    }

    fn collect(&mut self, ticket: Ticket) -> Pending<'_, &Outputs> {
        match *ticket.0.downcast().expect("the ticket is this back end's") {
            Sent::Piece(mut completion) => later(async move { completion.wait().await.map(|()| &self.no_outputs) }),
            Sent::Last(submitted) => later(self.collector.collect(submitted)),
        }
    }

    fn write(&mut self, value: ValueId, floats: &[f32]) {
        self.resources.device.write(&self.memory.values[value], 0, bytemuck::cast_slice(floats));
    }

    fn read(&mut self, counts: Vec<usize>) -> Pending<'static, Vec<Vec<f32>>> {
        let device = &self.resources.device;
        let bytes = 4 * counts.iter().sum::<usize>() as u64;
        let readback = device.buffer(bytes, READBACK);
        let flight = device.launch(&readback, bytes, |encoder| {
            let mut offset = 0;
            for (value, &count) in self.memory.values.iter().zip(&counts) {
                encoder.copy_buffer_to_buffer(value, 0, &readback, offset, 4 * count as u64);
                offset += 4 * count as u64;
            }
        });
        later(async move {
            let words = flight.words().await;
            readback.destroy();
            let mut floats = words?.into_iter().map(f32::from_bits);
            Ok(counts.iter().map(|&count| floats.by_ref().take(count).collect()).collect())
        })
    }

    fn profile<'a>(&'a mut self, step: Step<'a>) -> Pending<'a, Vec<(String, f64)>> {
        later(async move {
            self.prepare(&step).await?;
            let Forward { dispatches, extent, .. } = self.forward(&self.programs, &step);
            timing::profile(&self.resources, &dispatches, extent).await
        })
    }
}
