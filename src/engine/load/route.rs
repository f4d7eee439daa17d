//! Chooses where a model runs, before any weight is fetched.

use crate::backend::cpu::{HAS_THREADS, Instructions};
use crate::backend::gpu::{Adapter, Device, DeviceOptions};
use crate::backend::{Backend, Capacity, Target};
use crate::engine::check::{self, Verdict};
use crate::engine::{Limits, LoadOptions, Platform, Route, SamplerPlace};
use crate::error::{Result, bail};
use crate::exact;
use crate::format::Settings;
use crate::plan::Plan;
use std::rc::Rc;

/// Tokens in a prefill step. A step cannot be cancelled, and a GPU that works on one for seconds is reset.
pub const GPU_BATCH: usize = 64;
const SOFTWARE_GPU_BATCH: usize = 8;
const CPU_BATCH: usize = 32;
/// Beyond this, decoding waits on memory and more threads only wait with it.
const MAX_DEFAULT_THREADS: usize = 8;

pub struct Placement {
    pub backend: Backend,
    pub gpu: Option<Rc<Device>>,
    pub reason: String,
    pub device: String,
    /// Set on a device that is only close to the arithmetic.
    pub inexact_digest: Option<u64>,
    pub sampler: Route,
    pub threads: usize,
    pub check_ms: f64,
}

impl Placement {
    pub fn fingerprint(&self) -> String {
        let own_mark = self.inexact_digest.map_or(String::new(), |digest| format!("-inexact-{:08x}", digest as u32));
        format!("samebit-{}{own_mark}", exact::VERSION)
    }
}

pub struct Placer<'a> {
    pub plan: &'a Rc<Plan>,
    pub settings: &'a Settings,
    pub context: usize,
    pub options: &'a LoadOptions,
    pub platform: Platform,
}

impl Placer<'_> {
    pub async fn place(&self) -> Result<Placement> {
        match self.options.route {
            Route::Cpu => self.on_cpu("the CPU route was asked for".to_owned()).await,
            Route::Gpu => self.on_gpu("the GPU route was asked for").await,
            Route::Auto => match self.on_gpu("a GPU is available").await {
                Err(error) => self.on_cpu(error.message).await,
                placed => placed,
            },
        }
    }

    fn capacity(&self, batch: usize) -> Capacity {
        Capacity { batch: self.options.testing.batch.unwrap_or(batch).min(self.context), context: self.context }
    }

    async fn on_cpu(&self, reason: String) -> Result<Placement> {
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_DEFAULT_THREADS));
        let threads = if HAS_THREADS { self.options.threads.unwrap_or_else(cores) } else { 1 };
        let target = Target::Cpu { instructions: Instructions::Best, threads };
        Ok(Placement {
            backend: Backend::compile(self.plan.clone(), self.capacity(CPU_BATCH), &target).await?,
            gpu: None,
            reason,
            device: Instructions::Best.name().to_owned(),
            inexact_digest: None,
            sampler: Route::Cpu,
            threads,
            check_ms: 0.0,
        })
    }

    async fn on_gpu(&self, reason: &str) -> Result<Placement> {
        let (options, mut reason) = (self.options, reason.to_owned());
        let adapter = Adapter::find().await?;
        if options.route == Route::Auto && adapter.is_software() && !options.testing.software_counts_as_gpu {
            bail!(GpuUnavailable, "the only GPU adapter is a software one, which is slower than the CPU route");
        }
        let default_limits = options.limits == Limits::Default;
        let device = adapter.open(DeviceOptions { default_limits, ..options.testing.device.clone() }).await?;
        let (target, batch) =
            (Target::Gpu(device.clone()), if device.is_software { SOFTWARE_GPU_BATCH } else { GPU_BATCH });
        let mut backend = Backend::compile(self.plan.clone(), self.capacity(batch), &target).await?;

        let wants_sampler = options.sampler == SamplerPlace::Auto;
        let report = check::device(self.plan, self.settings, &target, wants_sampler, self.platform).await?;
        let inexact_digest = match report.model {
            Verdict::Exact => None,
            Verdict::Close { place, digest } if !options.require_exact => {
                reason += &format!("; its results are close but not exact, first in {place}");
                Some(digest)
            }
            Verdict::Close { place, .. } => {
                bail!(GpuUnavailable, "exact results were required, and {} rounds differently in {place}", device.name)
            }
            Verdict::Wrong { place } => {
                bail!(GpuUnavailable, "{} failed the device check: {place} is wrong", device.name)
            }
        };
        let sampler = match report.sampler {
            Some(Ok(())) => Some(backend.compile_sampler().await),
            unusable => unusable,
        };
        if let Some(Err(error)) = &sampler {
            reason += &format!("; the CPU samples, since {}", error.message);
        }
        Ok(Placement {
            backend,
            reason,
            device: device.name.clone(),
            gpu: Some(device),
            inexact_digest,
            sampler: if sampler == Some(Ok(())) { Route::Gpu } else { Route::Cpu },
            threads: 1,
            check_ms: report.milliseconds,
        })
    }
}
