//! A shader's pipeline. Its layout is made at once, so that buffers can be bound, and its code is compiled later.

use super::fields::Fields;
use super::scopes::catching;
use super::shader::{Binding, Shader};
use crate::error::{Error, Result};
use std::cell::OnceCell;

pub struct Pipeline {
    pub shader: Shader,
    pub params: Fields,
    pub layout: wgpu::BindGroupLayout,
    pub bindings: Vec<Binding>,
    pub compiled: OnceCell<wgpu::ComputePipeline>,
    source: String,
}

impl Pipeline {
    /// `edits` replace text in the source.
    pub fn declare(device: &wgpu::Device, shader: &Shader, edits: &[(String, String)]) -> Self {
        let (source, bindings) = shader.source_and_bindings(edits);
        let entries = bindings.iter().zip(0..).map(|(declared, binding)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer { ty: declared.kind, has_dynamic_offset: false, min_binding_size: None },
            count: None,
        });
        let entries = &entries.collect::<Vec<_>>();
        Self {
            shader: shader.clone(),
            params: Fields::of(&source, "Params"),
            layout: device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries }),
            bindings,
            compiled: OnceCell::new(),
            source,
        }
    }

    /// The work of compiling it, which natively any thread may do.
    pub fn job(&self, device: &wgpu::Device) -> Job {
        Job { device: device.clone(), layout: self.layout.clone(), source: self.source.clone() }
    }
}

/// A pipeline, which is unusable if there is an error.
type Compiled = (wgpu::ComputePipeline, Option<Error>);

pub struct Job {
    device: wgpu::Device,
    layout: wgpu::BindGroupLayout,
    source: String,
}

impl Job {
    /// A browser compiles in another process, so this thread is free meanwhile.
    #[cfg(target_arch = "wasm32")]
    pub fn start(self) -> impl Future<Output = Result<Compiled>> {
        let (pipeline, error) = catching(&self.device, || self.compile());
        async { Ok((pipeline, error.await)) }
    }

    /// Compiles on a thread of its own, beside other jobs and the download.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn start(self) -> impl Future<Output = Result<Compiled>> {
        use crate::error::error;
        use futures_util::FutureExt;

        /// Drivers' compilers recurse deeply. The stack is only reserved.
        const STACK_BYTES: usize = 64 << 20;
        let (sender, compiled) = futures_channel::oneshot::channel();
        // If no thread can be had, the sender is dropped.
        _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let (pipeline, error) = catching(&self.device, || self.compile());
            _ = sender.send((pipeline, error.now_or_never().flatten()));
        });
        async { compiled.await.map_err(|_| error!(GpuFailed, "a shader could not be compiled")) }
    }

    fn compile(&self) -> wgpu::ComputePipeline {
        let Self { device, layout, source } = self;
        let layouts =
            wgpu::PipelineLayoutDescriptor { label: None, bind_group_layouts: &[Some(layout)], immediate_size: 0 };
        let module = wgpu::ShaderModuleDescriptor { label: None, source: wgpu::ShaderSource::Wgsl(source.into()) };
        device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: Some(&device.create_pipeline_layout(&layouts)),
            module: &device.create_shader_module(module),
            entry_point: Some("main"),
            // Every kernel writes its workgroup memory before it reads it.
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &[],
                zero_initialize_workgroup_memory: false,
            },
            cache: None,
        })
    }
}
