//! Chooses where a model runs, before any weight is fetched.

use super::room::Room;
use crate::api::{Limits, LoadOptions, Route, SamplerPlace};
use crate::backend::cpu::{HAS_THREADS, Instructions};
use crate::backend::gpu::{Adapter, DeviceOptions};
use crate::backend::{Backend, Target};
use crate::check::{self, Verdict};
use crate::error::{Remedy, Result, bail};
use crate::exact;
use crate::models::Settings;
use crate::plan::{Ending, Plan};
use crate::platform::Platform;
use std::rc::Rc;

/// Rows in a step. A step cannot be cancelled, and a GPU that works on one for seconds is reset.
pub const GPU_BATCH: usize = 64;
const SOFTWARE_GPU_BATCH: usize = 8;
const CPU_BATCH: usize = 32;
/// Beyond this, decoding waits on memory and more threads only wait with it.
const MAX_DEFAULT_THREADS: usize = 8;

pub struct Placement {
    pub backend: Box<dyn Backend>,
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
                Err(error) if error.remedy != Some(Remedy::NewGpu) => self.on_cpu(error.message).await,
                placed => placed,
            },
        }
    }

    /// After a loss the answer matters more than the route that was asked for.
    pub(super) async fn place_again(&self) -> Result<Placement> {
        match self.on_gpu("a new device has replaced a lost one").await {
            Err(error) if error.remedy != Some(Remedy::NewGpu) => {
                self.on_cpu(format!("the GPU was lost, and {}", error.message)).await
            }
            placed => placed,
        }
    }

    fn room(&self, on_gpu: bool) -> Room<'_> {
        Room { plan: self.plan, context: self.context, options: self.options, memory: (self.platform.memory)(on_gpu) }
    }

    pub(super) async fn on_cpu(&self, reason: String) -> Result<Placement> {
        let room = self.room(false);
        room.check_memory(CPU_BATCH)?;
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_DEFAULT_THREADS));
        let threads = if HAS_THREADS { self.options.threads.unwrap_or_else(cores) } else { 1 };
        let target = Target::Cpu { instructions: Instructions::Best, threads };
        Ok(Placement {
            backend: target.compile(self.plan.clone(), room.capacity(CPU_BATCH, u64::MAX)?).await?,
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
        if !(self.platform.has_gpu_api)() {
            bail!(GpuUnavailable, "no GPU adapter is available, since there is no WebGPU here");
        }
        let adapter = Adapter::find().await?;
        if options.route == Route::Auto && adapter.is_software() && !options.testing.software_counts_as_gpu {
            bail!(GpuUnavailable, "the only GPU adapter is a software one, which is slower than the CPU route");
        }
        let room = self.room(true);
        room.check_memory(GPU_BATCH)?;
        let default_limits = options.limits == Limits::Default;
        let device = adapter.open(DeviceOptions { default_limits, ..options.testing.device.clone() }).await?;
        let (target, batch) =
            (Target::Gpu(device.clone()), if device.is_software { SOFTWARE_GPU_BATCH } else { GPU_BATCH });
        let mut backend = target.compile(self.plan.clone(), room.capacity(batch, device.binding_bytes)?).await?;

        let picks = self.plan.main().ending == Ending::Logits;
        let wants_sampler = options.sampler == SamplerPlace::Auto;
        let report = check::device(self.plan, self.settings, &target, wants_sampler && picks, self.platform).await?;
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
            if error.remedy == Some(Remedy::NewGpu) {
                return Err(error.clone());
            }
            reason += &format!("; the CPU samples, since {}", error.message);
        }
        Ok(Placement {
            backend,
            reason,
            device: device.name.clone(),
            inexact_digest,
            sampler: if wants_sampler && !matches!(sampler, Some(Err(_))) { Route::Gpu } else { Route::Cpu },
            threads: 1,
            check_ms: report.milliseconds,
        })
    }
}
