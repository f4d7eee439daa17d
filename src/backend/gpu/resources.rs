//! The buffers that a back end owns, and those that all of its dispatches share.

use super::device::Device;
use super::dispatch::{Dispatch, Extent, Groups};
use super::fields::Fields;
use super::shader::Shader;
use crate::backend::MAX_SEQUENCES;
use crate::error::{Result, bail};
use std::cell::RefCell;
use std::rc::Rc;
use wgpu::{Buffer, BufferUsages};

const STORAGE: BufferUsages = BufferUsages::STORAGE.union(BufferUsages::COPY_DST).union(BufferUsages::COPY_SRC);
const UNIFORM: BufferUsages = BufferUsages::UNIFORM.union(BufferUsages::COPY_DST);
pub const READBACK: BufferUsages = BufferUsages::MAP_READ.union(BufferUsages::COPY_DST);

pub struct Resources {
    pub device: Rc<Device>,
    /// In a browser, dropping a buffer frees nothing until the garbage collector runs, so these are destroyed.
    owned: RefCell<Vec<Buffer>>,
    batch_fields: Fields,
    batch: Buffer,
    pub fault: Buffer,
}

impl Resources {
    pub fn new(device: Rc<Device>) -> Self {
        let batch_fields = Fields::of(&Shader::Argmax.source(), "Batch");
        let (batch, fault) = (device.buffer(batch_fields.bytes(), UNIFORM), device.buffer(4, STORAGE));
        Self { owned: RefCell::new(vec![batch.clone(), fault.clone()]), device, batch_fields, batch, fault }
    }

    pub fn storage(&self, bytes: u64, purpose: &str) -> Result<Buffer> {
        self.check_size(bytes, purpose).map(|()| self.plain_storage(bytes))
    }

    /// For a size that has been checked.
    pub fn plain_storage(&self, bytes: u64) -> Buffer {
        self.buffer(bytes, STORAGE)
    }

    pub fn release(&self, buffer: &Buffer) {
        self.owned.borrow_mut().retain(|owned| owned != buffer);
        buffer.destroy();
    }

    pub fn check_size(&self, bytes: u64, purpose: &str) -> Result<()> {
        let limit = self.device.facts.binding_bytes;
        if bytes > limit {
            let (needed, allowed) = (bytes >> 20, limit >> 20);
            bail!(
                OutOfMemory,
                "{purpose} needs a {needed} MiB buffer and the GPU allows {allowed}; lower the context length"
            );
        }
        Ok(())
    }

    pub fn uniform(&self, fields: &Fields) -> Buffer {
        self.buffer(fields.bytes(), UNIFORM)
    }

    pub fn buffer(&self, bytes: u64, usage: BufferUsages) -> Buffer {
        let buffer = self.device.buffer(bytes, usage);
        self.owned.borrow_mut().push(buffer.clone());
        buffer
    }

    /// `logit_rows` are the rows that the head reads.
    pub fn set_batch(&self, extent: Extent, logit_rows: &[usize]) {
        let head_rows: [u32; MAX_SEQUENCES] = std::array::from_fn(|at| logit_rows.get(at).map_or(0, |&row| row as u32));
        let fields = [
            ("zero", &[0][..]),
            ("tokens", &[extent.tokens as u32]),
            ("last_viewpoint", &[extent.last_viewpoint as u32]),
            ("logit_rows", &[extent.logit_rows as u32]),
            ("head_rows", &head_rows),
        ];
        self.device.write(&self.batch, 0, &self.batch_fields.encode(&fields));
    }

    pub fn dispatch(
        &self,
        shader: &Shader,
        params: &[(&str, &[u32])],
        buffers: &[(&'static str, &Buffer)],
        groups: Groups,
    ) -> Dispatch {
        let pipeline = self.device.pipeline(shader);
        let uniform = self.uniform(&pipeline.params);
        self.device.write(&uniform, 0, &pipeline.params.encode(params));
        let common = [("batch", &self.batch), ("fault", &self.fault), ("params", &uniform)];
        let buffers: Vec<_> = common.iter().chain(buffers).map(|&(name, buffer)| (name, buffer.clone())).collect();
        Dispatch::new(&self.device, pipeline, buffers, groups)
    }

    /// Records one compute pass.
    pub fn record<'a>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        dispatches: impl IntoIterator<Item = &'a Dispatch>,
        extent: Extent,
    ) {
        self.record_in(encoder.begin_compute_pass(&Default::default()), dispatches, extent);
    }

    pub fn record_in<'a>(
        &self,
        mut pass: wgpu::ComputePass<'_>,
        dispatches: impl IntoIterator<Item = &'a Dispatch>,
        extent: Extent,
    ) {
        for dispatch in dispatches {
            if !self.device.options.executes_nothing {
                dispatch.record(&mut pass, extent);
            }
            self.device.count(|counters| counters.dispatches += 1);
        }
    }
}

impl Drop for Resources {
    fn drop(&mut self) {
        self.owned.get_mut().iter().for_each(Buffer::destroy);
    }
}
