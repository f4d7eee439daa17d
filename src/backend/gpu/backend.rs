//! A plan on a GPU: uploads, pages and steps.

use super::dispatch::{Dispatch, Extent};
use super::memory::Memory;
use super::ops::{Lowered, Lowering};
use super::outputs::{Collector, Submitted};
use super::resources::{READBACK, Resources};
use super::{Device, table};
use crate::backend::inputs::Inputs;
use crate::backend::interface::later;
use crate::backend::{Backend, Capacity, Input, MAX_IN_FLIGHT, Outputs, Pending, Step, StoredRows, Ticket, ready};
use crate::error::{Error, Result};
use crate::plan::{ByKind, PageId, PageKind, Pick, Plan, Role, ValueId, WeightId};
use std::rc::Rc;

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
    unconfirmed_bytes: usize,
}

impl Gpu {
    pub async fn compile(plan: Rc<Plan>, capacity: Capacity, device: &Rc<Device>) -> Result<Self> {
        let (backend, verdict) = device.checked(|| {
            let resources = Resources::new(device.clone());
            let memory = Memory::new(&resources, &plan, capacity)?;
            let lowering = Lowering { resources: &resources, memory: &memory, plan: &plan };
            Ok::<_, Error>(Self {
                programs: plan.programs.iter().map(|program| lowering.program(program)).collect(),
                inputs: Inputs::new(&plan, capacity),
                collector: Collector::new(&resources, plan.vocabulary, capacity)?,
                unconfirmed_bytes: 0,
                plan,
                capacity,
                resources,
                memory,
            })
        });
        verdict.await?;
        backend
    }

    /// Writes a step's inputs. They take effect in order with the submits.
    async fn prepare(&mut self, step: &Step<'_>) -> Result<Extent> {
        if let Some(lookup) = self.inputs.prepare(&self.plan, step) {
            let rows = self.inputs.look_up(&lookup).await?;
            self.write(lookup.output, &rows);
        }
        let batch = &self.inputs.batch;
        let device = &self.resources.device;
        let extent =
            Extent { tokens: batch.rows.len(), position: batch.rows[0].position, logit_rows: batch.logit_rows.len() };
        self.resources.set_batch(extent, &batch.logit_rows);
        device.write(&self.memory.table, 0, bytemuck::cast_slice(&table::encode(&batch.rows, step.segments)));
        for (angles, buffer) in batch.angles.iter().zip(&self.memory.angles) {
            device.write(buffer, 0, bytemuck::cast_slice(angles));
        }
        Ok(extent)
    }

    fn dispatches<'a>(
        programs: &'a [Vec<Lowered>],
        step: &Step<'_>,
        extent: Extent,
    ) -> impl Iterator<Item = &'a Dispatch> {
        programs[step.program.0][step.ops.clone()].iter().flat_map(move |op| op.dispatches(extent))
    }

    fn launch(&mut self, step: &Step<'_>, extent: Extent) -> Submitted {
        let Self { plan, resources, memory, programs, .. } = self;
        let output = &memory.values[plan.programs[step.program].output];
        self.collector.launch(resources, plan, step, output, |encoder, last_picked| {
            let mut row = 0;
            for segment in step.segments {
                if let Input::LastPicked(source) = segment.input {
                    encoder.copy_buffer_to_buffer(
                        last_picked,
                        4 * source as u64,
                        &memory.table,
                        table::token_offset(row),
                        4,
                    );
                }
                row += segment.rows();
            }
            resources.record(encoder, Self::dispatches(programs, step, extent), extent);
        })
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

    fn attach(&mut self, rows: Box<dyn StoredRows>) {
        self.inputs.attach(rows);
    }

    fn compile_sampler(&mut self) -> Pending<'_, ()> {
        later(self.collector.compile_sampler(&self.resources))
    }

    fn can_pick(&self, pick: &Pick) -> bool {
        self.collector.can_pick(pick)
    }

    fn pages(&self) -> ByKind<usize> {
        let pages = |kind| {
            let counts = self.plan.caches_of(kind).map(|cache| self.memory.caches[cache].pages);
            counts.min().unwrap_or(0)
        };
        ByKind { full: pages(PageKind::Full), sliding: pages(PageKind::Sliding) }
    }

    fn grow(&mut self, kind: PageKind, count: usize) -> Pending<'_, ()> {
        later(async move {
            for cache in self.plan.caches_of(kind) {
                let dispatches = self.programs.iter_mut().flatten().flat_map(Lowered::all_mut);
                self.memory.caches[cache].grow(count, &self.resources, dispatches).await?;
            }
            Ok(())
        })
    }

    fn copy(&mut self, kind: PageKind, from: PageId, to: PageId) {
        self.resources.device.send(|encoder| {
            for cache in self.plan.caches_of(kind) {
                self.memory.caches[cache].copy(encoder, &self.memory.spare_page, from, to);
            }
        });
    }

    fn max_in_flight(&self) -> usize {
        MAX_IN_FLIGHT
    }

    fn submit<'a>(&'a mut self, step: Step<'a>) -> Pending<'a, Ticket> {
        later(async move {
            self.collector.make_room(&self.resources, &self.plan, &step).await?;
            let extent = self.prepare(&step).await?;
            Ok(Ticket(Box::new(self.launch(&step, extent))))
        })
    }

    fn collect(&mut self, ticket: Ticket) -> Pending<'_, &Outputs> {
        later(self.collector.collect(*ticket.0.downcast().expect("the ticket is this back end's")))
    }

    fn write(&mut self, value: ValueId, floats: &[f32]) {
        self.resources.device.write(&self.memory.values[value], 0, bytemuck::cast_slice(floats));
    }

    fn read<'a>(&'a mut self, counts: &'a [usize]) -> Pending<'a, Vec<Vec<f32>>> {
        let device = &self.resources.device;
        let bytes = 4 * counts.iter().sum::<usize>() as u64;
        let readback = device.buffer(bytes, READBACK);
        let flight = device.launch(&readback, bytes, |encoder| {
            let mut offset = 0;
            for (value, &count) in self.memory.values.iter().zip(counts) {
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

    #[cfg(not(target_arch = "wasm32"))]
    fn profile<'a>(&'a mut self, step: Step<'a>) -> Pending<'a, Vec<(String, f64)>> {
        later(async move {
            let extent = self.prepare(&step).await?;
            let dispatches: Vec<_> = Self::dispatches(&self.programs, &step, extent).collect();
            super::measure::profile(&self.resources, &dispatches, extent).await
        })
    }
}
