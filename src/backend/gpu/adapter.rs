//! Finds a GPU, and opens it with the limits that it has.

use super::device::{Device, DeviceOptions, Facts};
use super::variants::{Dot, Halves, ROW_THREADS, Variants};
use crate::error::{Result, error};
use futures_util::future::LocalBoxFuture;
use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

/// Shaders index with 32 bits, and drivers dislike larger allocations.
const MAX_BINDING_BYTES: u64 = 1 << 30;

/// Below this, most of a staged workgroup would work on tokens that are not there.
const STAGED_FROM: usize = 17;

/// What the matmul with the most threads a row needs.
const LARGE_WORKGROUP_THREADS: u32 = 1024;
const LARGE_WORKGROUP_BYTES: u32 = 32 << 10;

/// A GPU that has been found but not opened.
pub struct Adapter {
    adapter: wgpu::Adapter,
    packed_dot: bool,
}

impl Adapter {
    /// Natively, `WGPU_BACKEND` narrows the search.
    pub async fn find() -> Result<Self> {
        let flags = wgpu::InstanceFlags::empty();
        let descriptor = wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() };
        let instance = wgpu::Instance::new(descriptor.with_env());
        let power_preference = wgpu::PowerPreference::HighPerformance;
        let adapter = instance.request_adapter(&wgpu::RequestAdapterOptions { power_preference, ..Default::default() });
        let adapter = adapter.await.map_err(|_| error!(GpuUnavailable, "no GPU adapter is available"))?;
        let packed_dot =
            instance.wgsl_language_features().contains(wgpu::WgslLanguageFeatures::Packed4x8IntegerDotProduct);
        Ok(Self { adapter, packed_dot })
    }

    pub fn is_software(&self) -> bool {
        self.adapter.get_info().device_type == wgpu::DeviceType::Cpu
    }

    /// Browsers may keep the name to themselves.
    pub fn name(&self) -> String {
        match self.adapter.get_info() {
            info if !info.name.is_empty() => format!("{} ({})", info.name, info.backend),
            _ if self.is_software() => "a software WebGPU adapter".to_owned(),
            _ => "a WebGPU adapter".to_owned(),
        }
    }

    /// If this is dropped while it waits, the device is left to [`destroy_late_devices`].
    pub async fn open(self, options: DeviceOptions) -> Result<Rc<Device>> {
        Opening(Some(Box::pin(self.request_device(options)))).await
    }

    async fn request_device(self, options: DeviceOptions) -> Result<Rc<Device>> {
        let offered = self.adapter.limits();
        let mut limits = wgpu::Limits::default();
        if !options.default_limits {
            limits.max_buffer_size = offered.max_buffer_size;
            limits.max_storage_buffer_binding_size = offered.max_storage_buffer_binding_size;
            limits.max_compute_invocations_per_workgroup = LARGE_WORKGROUP_THREADS;
            limits.max_compute_workgroup_size_x = LARGE_WORKGROUP_THREADS;
            limits.max_compute_workgroup_storage_size = LARGE_WORKGROUP_BYTES;
        }
        // An adapter that falls short only in what rendering needs is good enough.
        let required_limits = limits.or_worse_values_from(&offered);
        let facts = self.facts(&required_limits, &options);
        let variants = first_variants(&facts, &options)?;
        let required_features = self.adapter.features() & wgpu::Features::TIMESTAMP_QUERY;
        let descriptor = wgpu::DeviceDescriptor { required_limits, required_features, ..Default::default() };
        let opened = self.adapter.request_device(&descriptor).await;
        let opened = opened.map_err(|cause| error!(GpuUnavailable, "the GPU could not be opened: {cause}"))?;
        Ok(Rc::new(Device::new(facts, variants, opened, options)))
    }

    fn facts(&self, limits: &wgpu::Limits, options: &DeviceOptions) -> Facts {
        let info = self.adapter.get_info();
        let threads = limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x);
        Facts {
            name: self.name(),
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            is_software: self.is_software(),
            has_packed_dot: self.packed_dot && !options.default_limits,
            has_large_workgroups: threads >= LARGE_WORKGROUP_THREADS
                && limits.max_compute_workgroup_storage_size >= LARGE_WORKGROUP_BYTES,
            buffer_bytes: limits.max_buffer_size,
            binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(MAX_BINDING_BYTES),
        }
    }
}

/// The variants that a GPU has until timing finds better.
fn first_variants(facts: &Facts, options: &DeviceOptions) -> Result<Variants> {
    let [few_threads, many_threads] = ROW_THREADS;
    let variants = options.forced.over(Variants {
        dot: if facts.has_packed_dot { Dot::Packed } else { Dot::Float },
        halves: Halves::Native,
        row_threads: if facts.has_large_workgroups && !facts.is_software { many_threads } else { few_threads },
        tile_tokens: 64,
        staged_from: STAGED_FROM,
    });
    let lacking = |what| error!(GpuUnavailable, "kernels asks for {what}, which {} lacks here", facts.name);
    if variants.dot == Dot::Packed && !facts.has_packed_dot {
        return Err(lacking("a packed dot product").with_param("kernels"));
    }
    if variants.row_threads == many_threads && !facts.has_large_workgroups {
        return Err(lacking("workgroups of 1,024 threads").with_param("kernels"));
    }
    Ok(variants)
}

type DeviceRequest = LocalBoxFuture<'static, Result<Rc<Device>>>;

thread_local! {
    static ABANDONED: RefCell<Vec<DeviceRequest>> = const { RefCell::new(Vec::new()) };
}

/// A browser cannot cancel a request for a device, so one that is unanswered outlives its caller.
struct Opening(Option<DeviceRequest>);

impl Future for Opening {
    type Output = Result<Rc<Device>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(request) = &mut self.0 else { return Poll::Pending };
        let device = ready!(request.as_mut().poll(context));
        self.0 = None;
        Poll::Ready(device)
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        ABANDONED.with_borrow_mut(|requests| requests.extend(self.0.take()));
    }
}

/// Waits for the devices that this thread asked for and no longer wants, and destroys them.
pub async fn destroy_late_devices() {
    while let Some(request) = ABANDONED.with_borrow_mut(Vec::pop) {
        drop(request.await);
    }
}
