//! An open GPU. Every object, submit and readback goes through here, to be counted and checked for errors.

use super::fields::Fields;
use super::readback::Flight;
use super::shader::{Binding, Shader};
use crate::error::{Error, Remedy, Result, error};
use futures_channel::oneshot;
use futures_util::future::LocalBoxFuture;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

#[derive(Clone, Debug, Default)]
pub struct DeviceOptions {
    /// Stay within what every WebGPU device has: the default limits, and no extension of WGSL.
    pub default_limits: bool,
    /// Lets the benchmark time each op.
    pub timestamps: bool,
    /// Makes tests' small matrices split across bindings.
    pub weight_binding_bytes: Option<u64>,
    /// Replaces text in every shader, so that tests can see a wrong kernel caught.
    pub shader_edit: Option<(String, String)>,
}

/// Running totals of the work given to a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counters {
    pub dispatches: u64,
    pub submits: u64,
    /// Buffers, bind groups and pipelines.
    pub objects_made: u64,
    pub bytes_read_back: u64,
}

pub struct Device {
    pub name: String,
    pub is_software: bool,
    pub(super) packed_dot: bool,
    /// The size of the largest buffer that a shader can use.
    pub binding_bytes: u64,
    pub(super) options: DeviceOptions,
    device: wgpu::Device,
    queue: wgpu::Queue,
    /// The first error that no scope caught, or the device's loss.
    failure: Arc<OnceLock<Error>>,
    pipelines: RefCell<Vec<Rc<Pipeline>>>,
    counters: Cell<Counters>,
}

pub(super) struct AdapterFacts {
    pub name: String,
    pub is_software: bool,
    pub packed_dot: bool,
}

pub(super) struct Pipeline {
    pub shader: Shader,
    pub pipeline: wgpu::ComputePipeline,
    pub params: Fields,
    layout: wgpu::BindGroupLayout,
    bindings: Vec<Binding>,
}

impl Device {
    pub(super) fn new(
        adapter: AdapterFacts,
        device: wgpu::Device,
        queue: wgpu::Queue,
        binding_bytes: u64,
        options: DeviceOptions,
    ) -> Self {
        let failure = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (failure.clone(), failure.clone());
        device.on_uncaptured_error(Arc::new(move |cause| _ = on_error.set(gpu_error(cause))));
        device.set_device_lost_callback(move |_, cause| {
            _ = on_loss.set(error!(GpuFailed, "the GPU was lost: {cause}").with_remedy(Remedy::NewGpu));
        });
        Self {
            name: adapter.name,
            is_software: adapter.is_software,
            packed_dot: adapter.packed_dot && !options.default_limits,
            binding_bytes,
            device,
            queue,
            options,
            failure,
            pipelines: RefCell::default(),
            counters: Cell::default(),
        }
    }

    pub fn counters(&self) -> Counters {
        self.counters.get()
    }

    /// Whether it is lost, or has reported an error that no scope caught.
    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    pub fn destroy(&self) {
        self.device.destroy();
    }

    pub(super) fn count(&self, change: impl FnOnce(&mut Counters)) {
        let mut counters = self.counters.get();
        change(&mut counters);
        self.counters.set(counters);
    }

    /// WebGPU reports errors later and elsewhere; this gathers those that `work` causes.
    pub(super) fn checked<T>(&self, work: impl FnOnce() -> T) -> (T, LocalBoxFuture<'static, Result<()>>) {
        let filters = [wgpu::ErrorFilter::Validation, wgpu::ErrorFilter::Internal, wgpu::ErrorFilter::OutOfMemory];
        let mut scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let result = work();
        scopes.reverse();
        let (causes, failure) = (scopes.map(wgpu::ErrorScopeGuard::pop), self.failure.clone());
        let verdict = async move {
            let mut first = None;
            for cause in causes {
                first = first.or(cause.await.map(gpu_error));
            }
            failure.get().cloned().or(first).map_or(Ok(()), Err)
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

    /// Shapes come from uniforms, so layers, models and the device check all share their pipelines.
    pub(super) fn pipeline(&self, shader: &Shader) -> Rc<Pipeline> {
        if let Some(pipeline) = self.pipelines.borrow().iter().find(|known| known.shader == *shader) {
            return pipeline.clone();
        }
        let pipeline = Rc::new(self.compile(shader));
        self.pipelines.borrow_mut().push(pipeline.clone());
        pipeline
    }

    fn compile(&self, shader: &Shader) -> Pipeline {
        self.count(|counters| counters.objects_made += 1);
        let (mut source, bindings) = shader.source_and_bindings();
        if let Some((from, to)) = &self.options.shader_edit {
            source = source.replace(from, to);
        }
        let entries = bindings.iter().zip(0..).map(|(declared, binding)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty: declared.kind, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        });
        let entries = &entries.collect::<Vec<_>>();
        let layout = self.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
        let layouts =
            wgpu::PipelineLayoutDescriptor { label: None, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
        let module =
            wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.as_str().into()) };
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&self.device.create_pipeline_layout(&layouts)),
            module: &self.device.create_shader_module(module),
            entry_point: Some("main"),
            // Every kernel writes its workgroup memory before it reads it.
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        });
        Pipeline { shader: shader.clone(), pipeline, params: Fields::of(&source, "Params"), layout, bindings }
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
        let (sender, mapped) = oneshot::channel();
        let (submission, verdict) = self.checked(|| {
            let submission = self.send(record);
            readback.map_async(wgpu::MapMode::Read, ..bytes, |result| _ = sender.send(result));
            submission
        });
        self.count(|counters| counters.bytes_read_back += bytes);
        Flight { device: self.device.clone(), submission, buffer: readback.clone(), bytes, mapped, verdict }
    }

    /// Room for `count` timestamps, and the nanoseconds in their tick.
    #[cfg(not(target_arch = "wasm32"))]
    pub(super) fn timestamps(&self, count: u32) -> Option<(wgpu::QuerySet, f64)> {
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
        (self.device.features().contains(wgpu::Features::TIMESTAMP_QUERY) && count <= wgpu::QUERY_SET_MAX_QUERIES)
            .then(|| (self.device.create_query_set(&descriptor), self.queue.get_timestamp_period().into()))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.device.destroy();
    }
}

fn gpu_error(cause: wgpu::Error) -> Error {
    match cause {
        wgpu::Error::OutOfMemory { .. } => {
            error!(OutOfMemory, "the GPU is out of memory; use a smaller model or context length, or the CPU route")
        }
        cause => error!(GpuFailed, "the GPU reported an error: {cause}"),
    }
}
