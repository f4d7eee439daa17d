//! The GPU back end, in browsers and natively. A step is one submit of dispatches that were built at load.

mod caches;
mod device;
mod dispatch;
mod fields;
mod memory;
mod ops;
mod pick;
mod shader;

use super::cpu::Picker;
use super::{Capacity, Step, numerical_error};
use crate::error::{Error, Result};
use crate::plan::{Pick, Picked, Plan, WeightId};
pub use device::{Adapter, Counters, Device, DeviceOptions};
use dispatch::{Batch, Dispatch, READBACK, Resources};
pub use shader::{AttentionShader, Shader};
use std::rc::Rc;
use wgpu::{Buffer, CommandEncoder};

/// Written bytes are held a second time until the GPU has taken them, so uploading waits after this many.
const UPLOAD_WINDOW: usize = 64 << 20;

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
                readback: resources.buffer(greedy.picked.size() + 4 * plan.vocabulary as u64, READBACK),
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
        if self.unconfirmed_bytes >= UPLOAD_WINDOW {
            self.unconfirmed_bytes = 0;
            self.submit(None, |_| {}).await?;
        }
        Ok(())
    }

    pub async fn run(&mut self, step: &Step<'_>, pick: Option<&Pick>) -> Result<Option<Picked>> {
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
        let words = self.submit(pick, |encoder| {
            let body = if batch.tokens == 1 { &self.decode } else { &self.prefill };
            let head = self.head.iter().filter(|_| batch.logit_rows > 0);
            self.resources.record(encoder, body.iter().chain(head), batch);
        });
        let words = words.await?;
        pick.map(|pick| self.finish_pick(&words, pick)).transpose()
    }

    pub async fn pick_from(&mut self, logits: &[f32], pick: &Pick) -> Result<Picked> {
        self.resources.device.write(&self.memory.values[self.plan.head.output], 0, bytemuck::cast_slice(logits));
        let words = self.submit(Some(pick), |_| {}).await?;
        self.finish_pick(&words, pick)
    }

    /// Submits `forward` and the pick, and reads back the choice; or, if the GPU makes none, the fault flag and any
    /// logits that the CPU is to choose from.
    async fn submit(&self, pick: Option<&Pick>, forward: impl FnOnce(&mut CommandEncoder)) -> Result<Vec<u32>> {
        let sampler = if let Sampling::OnGpu(sampler) = &self.sampling { Some(&**sampler) } else { None };
        let gpu_pick = pick.filter(|pick| sampler.is_some() || pick.is_plain_argmax());
        let logit_bytes = if pick.is_some() { 4 * self.plan.vocabulary as u64 } else { 0 };
        let bytes = gpu_pick.map_or(4 + logit_bytes, |pick| self.greedy.result_bytes(pick));
        let words = self.resources.device.submit(&self.readback, bytes, |encoder| {
            encoder.clear_buffer(&self.resources.fault, 0, None);
            forward(encoder);
            if let Some(pick) = gpu_pick {
                self.greedy.record(&self.resources, encoder, sampler, pick);
                encoder.copy_buffer_to_buffer(&self.greedy.picked, 0, &self.readback, 0, bytes);
            } else {
                encoder.copy_buffer_to_buffer(&self.resources.fault, 0, &self.readback, 0, 4);
                encoder.copy_buffer_to_buffer(
                    &self.memory.values[self.plan.head.output],
                    0,
                    &self.readback,
                    4,
                    logit_bytes,
                );
            }
        });
        let words = words.await?;
        if gpu_pick.is_none() && words[0] != 0 { Err(numerical_error()) } else { Ok(words) }
    }

    fn finish_pick(&mut self, words: &[u32], pick: &Pick) -> Result<Picked> {
        match &mut self.sampling {
            Sampling::OnCpu(picker) if !pick.is_plain_argmax() => picker.pick(bytemuck::cast_slice(&words[1..]), pick),
            _ => self.greedy.decode(words, pick),
        }
    }

    /// The first `counts[value]` floats of every value, in one readback.
    pub async fn read(&self, counts: &[usize]) -> Result<Vec<Vec<f32>>> {
        let (device, bytes) = (&self.resources.device, 4 * counts.iter().sum::<usize>() as u64);
        let readback = device.buffer(bytes, READBACK);
        let words = device.submit(&readback, bytes, |encoder| {
            let mut offset = 0;
            for (value, &count) in self.memory.values.iter().zip(counts) {
                encoder.copy_buffer_to_buffer(value, 0, &readback, offset, 4 * count as u64);
                offset += 4 * count as u64;
            }
        });
        let words = words.await;
        readback.destroy();
        let mut floats = words?.into_iter().map(f32::from_bits);
        Ok(counts.iter().map(|&count| floats.by_ref().take(count).collect()).collect())
    }
}
