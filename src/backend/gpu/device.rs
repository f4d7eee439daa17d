//! An open GPU. Every object, submit and readback goes through here, to be counted and checked for errors.

use super::counters::{Counters, Meter};
use super::pipelines::Pipeline;
use super::readback::{Completion, Flight};
use super::scopes::{catching, gpu_error};
use super::shader::Shader;
use super::variants::{Forced, Variants};
use crate::error::{Error, Remedy, Result, error};
use futures_channel::oneshot;
use futures_util::future::{LocalBoxFuture, join_all};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    /// Stay within what every WebGPU device has: the default limits, and no extension of WGSL.
    pub default_limits: bool,
    pub forced: Forced,
    /// Lets tests see variants chosen by timing on a software adapter, whose times otherwise count for nothing.
    pub times_software: bool,
    /// Keeps the chosen variants on a device that is only close with them.
    pub keeps_variants: bool,
    /// Compiles one pipeline at a time, so that a driver's log has them in the order of [`Device::shaders`].
    pub compiles_in_order: bool,
    /// Compiles and dispatches nothing: a GPU that is infinitely fast, and that no check may pass.
    pub executes_nothing: bool,
    /// Makes tests' small matrices split across bindings.
    pub weight_binding_bytes: Option<u64>,
    /// Replace text in every shader, so that tests can see a wrong kernel caught.
    pub shader_edits: Vec<(String, String)>,
}

impl DeviceOptions {
    /// Lets a compiler fuse and reorder, to show what exactness costs.
    pub fn without_pins() -> Self {
        let shader_edits = vec![(" | batch.zero".to_owned(), String::new())];
        Self { shader_edits, keeps_variants: true, ..Self::default() }
    }
}

/// What an adapter is, and can do within the limits that were asked for.
#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Facts {
    pub name: String,
    /// Empty in a browser.
    pub driver: String,
    pub is_software: bool,
    pub has_packed_dot: bool,
    /// Whether a workgroup may have 1,024 threads and 32 KiB.
    pub has_large_workgroups: bool,
    /// The size of the largest buffer, and of the largest that a shader can use.
    pub buffer_bytes: u64,
    pub binding_bytes: u64,
}

pub struct Device {
    pub facts: Facts,
    /// Those that plans are compiled with from now on.
    pub variants: Cell<Variants>,
    pub options: DeviceOptions,
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// The first error that no scope caught, or the device's loss.
    failure: Arc<OnceLock<Error>>,
    pipelines: RefCell<Vec<Rc<Pipeline>>>,
    meter: Rc<Meter>,
}

impl Device {
    pub(super) fn new(
        facts: Facts,
        variants: Variants,
        (device, queue): (wgpu::Device, wgpu::Queue),
        options: DeviceOptions,
    ) -> Self {
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |cause| _ = on_error.set(gpu_error(cause))));
        device.set_device_lost_callback(move |_, cause| {
            _ = on_loss.set(error!(GpuFailed, "the GPU was lost: {cause}").with_remedy(Remedy::NewGpu));
        });
        let variants = Cell::new(variants);
        Self { facts, variants, device, queue, options, failure, pipelines: RefCell::default(), meter: Rc::default() }
    }

    pub fn counters(&self) -> Counters {
        self.meter.counters.get()
    }

    /// All that plans have asked for, in that order.
    pub fn shaders(&self) -> Vec<Shader> {
        self.pipelines.borrow().iter().map(|pipeline| pipeline.shader.clone()).collect()
    }

    /// Whether it is lost, or has reported an error that no scope caught.
    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    pub fn destroy(&self) {
        self.device.destroy();
    }

    pub(super) fn count(&self, change: impl FnOnce(&mut Counters)) {
        self.meter.count(change);
    }

    /// Does `work`, and later tells whether it caused an error or the device has failed.
    pub(super) fn checked<T>(&self, work: impl FnOnce() -> T) -> (T, LocalBoxFuture<'static, Result<()>>) {
        let (result, caught) = catching(&self.device, work);
        let failure = self.failure.clone();
        let verdict = async move {
            let caught = caught.await;
            failure.get().cloned().or(caught).map_or(Ok(()), Err)
        };
        (result, Box::pin(verdict))
    }

    pub(super) fn buffer(&self, bytes: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        self.count(|counters| counters.objects_made += 1);
        let size = bytes.max(16).next_multiple_of(16);
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    pub(super) fn write(&self, buffer: &wgpu::Buffer, offset: u64, bytes: &[u8]) {
        self.queue.write_buffer(buffer, offset, bytes);
    }

    /// Shapes come from uniforms, so layers, models and the device check all share their pipelines. It can be
    /// dispatched after [`Self::compile_pipelines`].
    pub(super) fn pipeline(&self, shader: &Shader) -> Rc<Pipeline> {
        if let Some(pipeline) = self.pipelines.borrow().iter().find(|known| known.shader == *shader) {
            return pipeline.clone();
        }
        self.count(|counters| counters.objects_made += 1);
        let pipeline = Rc::new(Pipeline::declare(&self.device, shader, &self.options.shader_edits));
        self.pipelines.borrow_mut().push(pipeline.clone());
        pipeline
    }

    /// Compiles shaders that no plan has asked for.
    pub async fn compile(&self, shaders: &[Shader]) -> Result<()> {
        for shader in shaders {
            self.pipeline(shader);
        }
        self.compile_pipelines().await
    }

    /// Compiles those that are new, all at once.
    pub(super) async fn compile_pipelines(&self) -> Result<()> {
        let mut new = self.pipelines.borrow().clone();
        new.retain(|pipeline| pipeline.compiled.get().is_none() && !self.options.executes_nothing);
        let mut first_error = None;
        for group in new.chunks(if self.options.compiles_in_order { 1 } else { usize::MAX }) {
            let outcomes = join_all(group.iter().map(|pipeline| pipeline.job(&self.device).start())).await;
            for (pipeline, outcome) in group.iter().zip(outcomes) {
                let (compiled, error) = outcome?;
                _ = pipeline.compiled.set(compiled);
                if error.is_some() {
                    // Whoever asks for it next has to meet the error too.
                    self.pipelines.borrow_mut().retain(|known| !Rc::ptr_eq(known, pipeline));
                }
                first_error = first_error.or(error);
            }
        }
        self.failure.get().cloned().or(first_error).map_or(Ok(()), Err)
    }

    /// `buffers` may offer more than the shader declares.
    pub(super) fn bind(&self, pipeline: &Pipeline, buffers: &[(&str, wgpu::Buffer)]) -> wgpu::BindGroup {
        self.count(|counters| counters.objects_made += 1);
        let entries = pipeline.bindings.iter().zip(0..).map(|(declared, binding)| {
            let offered = buffers.iter().find(|(name, _)| *name == declared.name);
            let (_, buffer) = offered.unwrap_or_else(|| panic!("nothing is bound to {}", declared.name));
            wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() }
        });
        let entries = &entries.collect::<Vec<_>>();
        self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout: &pipeline.layout, entries })
    }

    /// Submits what `record` encodes.
    pub(super) fn send(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Option<wgpu::SubmissionIndex> {
        self.count(|counters| counters.submits += 1);
        let mut encoder = self.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        self.queue.submit([encoder.finish()])
    }

    /// Submits what `encoder` has recorded so far, and lets it go on.
    pub(super) fn flush(&self, encoder: &mut wgpu::CommandEncoder) {
        self.send(|fresh| std::mem::swap(fresh, encoder));
    }

    /// Submits what `record` encodes, and starts to read the first `bytes` of `readback`.
    pub(super) fn launch(
        &self,
        readback: &wgpu::Buffer,
        bytes: u64,
        record: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Flight {
        let (sender, signal) = oneshot::channel();
        let (submission, verdict) = self.checked(|| {
            let submission = self.send(record);
            readback.map_async(wgpu::MapMode::Read, ..bytes, |result| _ = sender.send(result.is_ok()));
            submission
        });
        self.count(|counters| counters.bytes_read_back += bytes);
        Flight {
            completion: Completion { device: self.device.clone(), submission, signal, verdict },
            buffer: readback.clone(),
            bytes,
            meter: self.meter.clone(),
            submit: self.counters().submits,
        }
    }

    /// Submits what `record` encodes, and reads nothing back.
    pub(super) fn start(&self, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Completion {
        let (sender, signal) = oneshot::channel();
        let (submission, verdict) = self.checked(|| self.send(record));
        self.queue.on_submitted_work_done(|| _ = sender.send(true));
        Completion { device: self.device.clone(), submission, signal, verdict }
    }

    pub fn has_timestamps(&self) -> bool {
        self.device.features().contains(wgpu::Features::TIMESTAMP_QUERY)
    }

    /// Room for `count` timestamps, and the nanoseconds in their tick.
    pub(super) fn timestamps(&self, count: u32) -> Option<(wgpu::QuerySet, f64)> {
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        (self.has_timestamps() && count <= wgpu::QUERY_SET_MAX_QUERIES)
            .then(|| (self.device.create_query_set(&descriptor), self.queue.get_timestamp_period().into()))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.device.destroy();
    }
}
