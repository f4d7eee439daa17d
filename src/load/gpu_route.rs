//! Puts a model on a GPU: finds room, chooses the kernels' variants, and checks the device.

use super::room::Room;
use super::route::Forecast;
use super::{Placement, Placer};
use crate::api::{Route, SamplerPlace};
use crate::backend::gpu::{Adapter, Device, Gpu, Tuning};
use crate::backend::{Backend, Capacity};
use crate::check::{self, DeviceReport, Verdict};
use crate::error::{Error, ErrorCode, Remedy, Result, bail};
use crate::exact::ATTENTION_TILE;
use crate::plan::{Ending, PageKind, Plan};
use std::rc::Rc;

/// The most rows in a step. It takes this many to fill a large GPU; the scheduler takes fewer on a slow one.
pub const GPU_BATCH: usize = 512;
/// Where memory is short.
const SMALL_BATCH: usize = 64;
/// A software adapter gains little from a long step, so it has only a row for each sequence. With one sequence it then
/// compiles no kernels for several rows, which are most of its load.
const SOFTWARE_BATCH: usize = 1;

/// How much of a GPU a model takes.
struct Footprint {
    plan: Rc<Plan>,
    batch: usize,
}

fn is_loss(error: &Error) -> bool {
    error.remedy == Some(Remedy::NewGpu)
}

impl Placer<'_> {
    /// `is_generous` allows for memory that only makes the model faster. It is off after a loss, which that may have caused.
    pub(super) async fn on_gpu(&self, reason: &str, is_generous: bool) -> Result<Placement> {
        let device = self.open_device().await?;
        if is_generous {
            for footprint in self.generous_footprints(&device) {
                match self.place_with(footprint, &device, reason).await {
                    Err(error) if error.code == ErrorCode::OutOfMemory => {}
                    placed => return placed,
                }
            }
        }
        self.place_with(self.least_footprint(&device), &device, reason).await
    }

    pub(super) async fn foresee_gpu(&self) -> Result<Forecast> {
        let device = self.open_device().await?;
        let generous = self.generous_footprints(&device).into_iter().next();
        let footprint = generous.unwrap_or_else(|| self.least_footprint(&device));
        Ok(Forecast { route: Route::Gpu, capacity: self.gpu_capacity(&footprint, &device)?, plan: footprint.plan })
    }

    fn least_footprint(&self, device: &Device) -> Footprint {
        let batch = if device.facts.is_software { SOFTWARE_BATCH } else { SMALL_BATCH };
        Footprint { plan: self.plan.clone(), batch }
    }

    fn gpu_capacity(&self, footprint: &Footprint, device: &Device) -> Result<Capacity> {
        Room { plan: &footprint.plan, ..self.room(true) }.capacity(footprint.batch, device.facts.binding_bytes)
    }

    async fn place_with(&self, footprint: Footprint, device: &Rc<Device>, reason: &str) -> Result<Placement> {
        let mut backend = self.allocate(footprint, device).await?;
        (self.on_compiling)();
        let tuning = match backend.tune(self.platform.milliseconds).await {
            Err(error) if is_loss(&error) => return Err(error),
            // A variant that cannot be run is for the device check to find.
            tuning => tuning.unwrap_or_default(),
        };

        let mut reason = reason.to_owned();
        let mut report = self.compile_and_check(&mut backend, device).await;
        let portable = device.options.forced.over(device.variants.get().portable());
        let is_settled = report.as_ref().map_or_else(is_loss, |report| report.model == Verdict::Exact);
        if !is_settled && !device.options.keeps_variants && device.variants.get() != portable {
            reason += &format!("; the kernels {} were not exact", device.variants.replace(portable));
            report = self.compile_and_check(&mut backend, device).await;
        }
        self.accept(Box::new(backend), device, report?, reason, tuning).await
    }

    async fn open_device(&self) -> Result<Rc<Device>> {
        let options = self.options;
        if !(self.platform.has_gpu_api)() {
            bail!(GpuUnavailable, "no GPU adapter is available, since there is no WebGPU here");
        }
        let adapter = Adapter::find().await?;
        if options.route == Route::Auto && adapter.is_software() && !options.testing.software_counts_as_gpu {
            bail!(GpuUnavailable, "the only GPU adapter is a software one, which is slower than the CPU route");
        }
        self.room(true).check_memory(SMALL_BATCH)?;
        adapter.open(options.device()?).await
    }

    /// With long steps: first also with a stored table in the GPU's memory, where no step waits for the host to look up
    /// its tokens.
    fn generous_footprints(&self, device: &Device) -> Vec<Footprint> {
        // A device that tells its memory has little, and shares it with the GPU, which then refuses nothing in time.
        if self.room(true).memory.is_some() {
            return Vec::new();
        }
        let batch = if device.facts.is_software { SOFTWARE_BATCH } else { GPU_BATCH.min(self.context) };
        let mut footprints = Vec::new();
        if let Some(lookup) = self.plan.main().stored.as_ref().filter(|_| !self.options.testing.keeps_table_stored) {
            let plan = Rc::new((**self.plan).clone().with_table_in_memory());
            // WebGPU does not tell a GPU's memory. One that offers a single buffer of the table's size is taken to have room.
            if plan.weights[lookup.table].bytes() <= device.facts.buffer_bytes {
                footprints.push(Footprint { plan, batch });
            }
        }
        if batch > SMALL_BATCH {
            footprints.push(Footprint { plan: self.plan.clone(), batch });
        }
        footprints
    }

    async fn allocate(&self, footprint: Footprint, device: &Rc<Device>) -> Result<Gpu> {
        let capacity = self.gpu_capacity(&footprint, device)?;
        let plan = footprint.plan;
        let mut backend = Gpu::allocate(plan.clone(), capacity, device).await?;
        // The table must not take the room that one context needs.
        if plan.weight_bytes() > self.plan.weight_bytes() {
            backend.grow(PageKind::Full, self.context.div_ceil(ATTENTION_TILE)).await?;
            backend.grow(PageKind::Sliding, capacity.window_pages(&plan).min(capacity.pages.sliding)).await?;
        }
        Ok(backend)
    }

    async fn compile_and_check(&self, backend: &mut Gpu, device: &Rc<Device>) -> Result<DeviceReport> {
        backend.compile().await?;
        let samples = self.options.sampler == SamplerPlace::Auto && self.plan.main().ending == Ending::Logits;
        check::device(backend, self.settings, device, samples, self.platform).await
    }

    /// Refuses a device that its check has shown to be unfit.
    async fn accept(
        &self,
        mut backend: Box<dyn Backend>,
        device: &Device,
        report: DeviceReport,
        mut reason: String,
        tuning: Tuning,
    ) -> Result<Placement> {
        let (options, name) = (self.options, &device.facts.name);
        let inexact_digest = match report.model {
            Verdict::Exact => None,
            Verdict::Close { place, digest } if !options.require_exact => {
                reason += &format!("; its results are close but not exact, first in {place}");
                Some(digest)
            }
            Verdict::Close { place, .. } => {
                bail!(GpuUnavailable, "exact results were required, and {name} rounds differently in {place}")
            }
            Verdict::Wrong { place } => {
                bail!(GpuUnavailable, "{name} failed the device check: {place} is wrong")
            }
        };
        let sampler = match report.sampler {
            Some(Ok(())) => Some(backend.compile_sampler().await),
            unusable => unusable,
        };
        if let Some(Err(error)) = &sampler {
            if is_loss(error) {
                return Err(error.clone());
            }
            reason += &format!("; the CPU samples, since {}", error.message);
        }
        Ok(Placement {
            backend,
            reason,
            device: name.clone(),
            inexact_digest,
            sampler: if options.sampler == SamplerPlace::Auto && !matches!(sampler, Some(Err(_))) {
                Route::Gpu
            } else {
                Route::Cpu
            },
            threads: 1,
            check_ms: report.milliseconds,
            tuning,
        })
    }
}
