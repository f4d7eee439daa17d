//! The GPU back end, in browsers and natively. A step is one submit of dispatches that were built at load.

mod adapter;
mod caches;
mod device;
mod dispatch;
mod fields;
#[cfg(not(target_arch = "wasm32"))]
mod measure;
mod memory;
mod ops;
mod pick;
mod readback;
mod resources;
mod shader;

use super::cpu::Picker;
use super::{Capacity, Step, numerical_error};
use crate::error::{Error, Result};
use crate::plan::{Pick, Picked, Plan, WeightId};
pub use adapter::{Adapter, destroy_late_devices};
pub use device::{Counters, Device, DeviceOptions};
use dispatch::{Batch, Dispatch};
pub use readback::Flight;
use resources::{READBACK, Resources};
pub use shader::{AttentionShader, Shader};
use std::collections::VecDeque;
use std::rc::Rc;
use wgpu::{Buffer, CommandEncoder};

/// Written bytes are held a second time until the GPU has taken them, so uploading waits after this many.
const UPLOAD_WINDOW: usize = 64 << 20;

/// The most steps that may have been launched and not landed.
pub const MAX_FLIGHTS: usize = 32;

enum Sampling {
    OnGpu(Box<pick::Sampler>),
    /// The logits are read back for anything but a plain argmax.
    OnCpu(Picker),
}

pub(super) struct GpuBackend {
    plan: Rc<Plan>,
    resources: Resources,
    memory: memory::Memory,
    decode: Vec<Dispatch>,
    prefill: Vec<Dispatch>,
    head: Vec<Dispatch>,
    greedy: pick::Greedy,
    sampling: Sampling,
    /// For choices that the GPU made, used in turn; and for anything else.
    choices: VecDeque<Buffer>,
    readback: Buffer,
    unconfirmed_bytes: usize,
}

impl GpuBackend {
    pub async fn compile(plan: Rc<Plan>, capacity: Capacity, device: &Rc<Device>) -> Result<Self> {
        let (backend, verdict) = device.checked(|| {
            let resources = Resources::new(device.clone());
            let memory = memory::Memory::new(&resources, &plan, capacity)?;
            let lowering = ops::Lowering { resources: &resources, memory: &memory, plan: &plan };
            let logits = &memory.values[plan.head.output];
            let greedy = pick::Greedy::new(&resources, logits, plan.vocabulary)?;
            Ok::<_, Error>(Self {
                decode: lowering.body(1),
                prefill: lowering.body(shader::TOKEN_TILE),
                head: lowering.head(),
                choices: (0..MAX_FLIGHTS).map(|_| resources.buffer(greedy.picked.size(), READBACK)).collect(),
                readback: resources.buffer(4 + 4 * plan.vocabulary as u64, READBACK),
                sampling: Sampling::OnCpu(Picker::new(plan.vocabulary)?),
                unconfirmed_bytes: 0,
                greedy,
                plan,
                resources,
                memory,
            })
        });
        verdict.await?;
        backend
    }

    /// Moves sampling to the GPU. If that fails, it stays on the CPU.
    pub async fn compile_sampler(&mut self) -> Result<()> {
        let (sampler, verdict) = self.resources.device.checked(|| pick::Sampler::new(&self.resources, &self.greedy));
        verdict.await?;
        self.sampling = Sampling::OnGpu(Box::new(sampler?));
        Ok(())
    }

    pub async fn upload(&mut self, weight: WeightId, rows: &[u8]) -> Result<()> {
        self.memory.upload(&self.resources, weight, &self.plan.weights[weight], rows);
        self.unconfirmed_bytes += rows.len();
        if self.unconfirmed_bytes >= UPLOAD_WINDOW { self.confirm_uploads().await } else { Ok(()) }
    }

    pub async fn confirm_uploads(&mut self) -> Result<()> {
        self.unconfirmed_bytes = 0;
        self.submit(None, |_| {}).words().await.map(drop)
    }

    pub async fn run(&mut self, step: &Step<'_>, pick: Option<&Pick>) -> Result<Option<Picked>> {
        let flight = self.launch(step, false, pick).await?;
        match pick {
            Some(pick) => self.land(flight, pick).await.map(Some),
            None => after_fault_flag(&flight.words().await?).map(|_| None),
        }
    }

    /// A step that `is_fed` runs the token that the step before it picks.
    pub async fn launch(&mut self, step: &Step<'_>, is_fed: bool, pick: Option<&Pick>) -> Result<Flight> {
        let batch = self.prepare(step).await?;
        self.choices.rotate_left(1);
        Ok(self.submit(pick, |encoder| {
            if is_fed {
                encoder.copy_buffer_to_buffer(&self.greedy.picked, 0, &self.memory.ids, 0, 4);
            }
            self.resources.record(encoder, self.dispatches(batch), batch);
        }))
    }

    pub async fn land(&mut self, flight: Flight, pick: &Pick) -> Result<Picked> {
        let words = flight.words().await?;
        match &mut self.sampling {
            Sampling::OnCpu(picker) if !pick.is_plain_argmax() => picker.pick(after_fault_flag(&words)?, pick),
            _ => self.greedy.decode(&words, pick),
        }
    }

    pub fn picks_itself(&self, pick: &Pick) -> bool {
        matches!(self.sampling, Sampling::OnGpu(_)) || pick.is_plain_argmax()
    }

    /// Makes room for a step, and writes its inputs. They take effect in order with the submits.
    async fn prepare(&mut self, step: &Step<'_>) -> Result<Batch> {
        for cache in &mut self.memory.caches {
            cache.grow(step.end(), &self.resources, [&mut self.decode, &mut self.prefill]).await?;
        }
        let batch = Batch { tokens: step.tokens.len(), position: step.position, logit_rows: step.logit_rows };
        let device = &self.resources.device;
        self.resources.set_batch(batch);
        device.write(&self.memory.ids, 0, bytemuck::cast_slice(step.tokens));
        for (angles, buffer) in step.angles.iter().zip(&self.memory.angles) {
            device.write(buffer, 0, bytemuck::cast_slice(angles));
        }
        if let Some((value, rows)) = &step.supplied {
            device.write(&self.memory.values[*value], 0, bytemuck::cast_slice(rows));
        }
        Ok(batch)
    }

    fn dispatches(&self, batch: Batch) -> impl Iterator<Item = &Dispatch> {
        let body = if batch.tokens == 1 { &self.decode } else { &self.prefill };
        body.iter().chain(self.head.iter().filter(move |_| batch.logit_rows > 0))
    }

    pub async fn pick_from(&mut self, logits: &[f32], pick: &Pick) -> Result<Picked> {
        self.resources.device.write(&self.memory.values[self.plan.head.output], 0, bytemuck::cast_slice(logits));
        self.land(self.submit(Some(pick), |_| {}), pick).await
    }

    /// Submits `forward` and the pick, and reads back the choice; or, if the GPU makes none, the fault flag and any
    /// logits that the CPU is to choose from.
    fn submit(&self, pick: Option<&Pick>, forward: impl FnOnce(&mut CommandEncoder)) -> Flight {
        let sampler = if let Sampling::OnGpu(sampler) = &self.sampling { Some(&**sampler) } else { None };
        let gpu_pick = pick.filter(|pick| self.picks_itself(pick));
        let logit_bytes = if pick.is_some() { 4 * self.plan.vocabulary as u64 } else { 0 };
        let (readback, bytes) = match gpu_pick {
            Some(pick) => (&self.choices[0], self.greedy.result_bytes(pick)),
            None => (&self.readback, 4 + logit_bytes),
        };
        self.resources.device.launch(readback, bytes, |encoder| {
            encoder.clear_buffer(&self.resources.fault, 0, None);
            forward(encoder);
            if let Some(pick) = gpu_pick {
                self.greedy.record(&self.resources, encoder, sampler, pick);
                encoder.copy_buffer_to_buffer(&self.greedy.picked, 0, readback, 0, bytes);
            } else {
                encoder.copy_buffer_to_buffer(&self.resources.fault, 0, readback, 0, 4);
                encoder.copy_buffer_to_buffer(&self.memory.values[self.plan.head.output], 0, readback, 4, logit_bytes);
            }
        })
    }

    /// The first `counts[value]` floats of every value, in one readback.
    pub async fn read(&self, counts: &[usize]) -> Result<Vec<Vec<f32>>> {
        let (device, bytes) = (&self.resources.device, 4 * counts.iter().sum::<usize>() as u64);
        let readback = device.buffer(bytes, READBACK);
        let flight = device.launch(&readback, bytes, |encoder| {
            let mut offset = 0;
            for (value, &count) in self.memory.values.iter().zip(counts) {
                encoder.copy_buffer_to_buffer(value, 0, &readback, offset, 4 * count as u64);
                offset += 4 * count as u64;
            }
        });
        let words = flight.words().await;
        readback.destroy();
        let mut floats = words?.into_iter().map(f32::from_bits);
        Ok(counts.iter().map(|&count| floats.by_ref().take(count).collect()).collect())
    }
}

fn after_fault_flag(words: &[u32]) -> Result<&[f32]> {
    if words[0] == 0 { Ok(bytemuck::cast_slice(&words[1..])) } else { Err(numerical_error()) }
}
