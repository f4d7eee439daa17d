//! Chooses where a model runs, before any weight is fetched.

use super::room::Room;
use crate::api::{LoadOptions, Route};
use crate::backend::cpu::{HAS_THREADS, Instructions};
use crate::backend::gpu::Tuning;
use crate::backend::{Backend, Capacity, Target};
use crate::error::{Remedy, Result};
use crate::exact;
use crate::models::Settings;
use crate::plan::Plan;
use crate::platform::Platform;
use std::rc::Rc;

/// Rows in a step, which cannot be cancelled.
const CPU_BATCH: usize = 32;
/// A mixture takes more, so that the rows of a prefill share the reading of each expert.
const ROWS_PER_EXPERT: usize = 8;
const LONGEST_CPU_BATCH: usize = 128;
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
    pub tuning: Tuning,
}

impl Placement {
    pub fn fingerprint(&self) -> String {
        let own_mark = self.inexact_digest.map_or(String::new(), |digest| format!("-inexact-{:08x}", digest as u32));
        format!("samebit-{}{own_mark}", exact::VERSION)
    }
}

/// Where a model would go, if its GPU then finds the memory and passes the device check.
pub(super) struct Forecast {
    pub route: Route,
    pub plan: Rc<Plan>,
    pub capacity: Capacity,
}

pub struct Placer<'a> {
    pub plan: &'a Rc<Plan>,
    pub settings: &'a Settings,
    pub context: usize,
    pub options: &'a LoadOptions,
    pub platform: Platform,
    /// Called when a GPU has found room for the model, and begins to compile its kernels.
    pub on_compiling: &'a dyn Fn(),
}

impl Placer<'_> {
    pub async fn place(&self) -> Result<Placement> {
        match self.options.route {
            Route::Cpu => self.on_cpu("the CPU route was asked for".to_owned()).await,
            Route::Gpu => self.on_gpu("the GPU route was asked for", true).await,
            Route::Auto => match self.on_gpu("a GPU is available", true).await {
                Err(error) if error.remedy != Some(Remedy::NewGpu) => self.on_cpu(error.message).await,
                placed => placed,
            },
        }
    }

    /// Allocates and compiles nothing.
    pub(super) async fn foresee(&self) -> Result<Forecast> {
        let on_cpu = || Ok(Forecast { route: Route::Cpu, plan: self.plan.clone(), capacity: self.cpu_capacity()? });
        match self.options.route {
            Route::Cpu => on_cpu(),
            Route::Gpu => self.foresee_gpu().await,
            Route::Auto => self.foresee_gpu().await.or_else(|_| on_cpu()),
        }
    }

    /// After a loss the answer matters more than the route that was asked for.
    pub(super) async fn place_again(&self) -> Result<Placement> {
        match self.on_gpu("a new device has replaced a lost one", false).await {
            Err(error) if error.remedy != Some(Remedy::NewGpu) => {
                self.on_cpu(format!("the GPU was lost, and {}", error.message)).await
            }
            placed => placed,
        }
    }

    pub(super) fn room(&self, on_gpu: bool) -> Room<'_> {
        Room { plan: self.plan, context: self.context, options: self.options, memory: (self.platform.memory)(on_gpu) }
    }

    fn cpu_capacity(&self) -> Result<Capacity> {
        let room = self.room(false);
        let experts = self.plan.matmuls().find_map(|matmul| matmul.experts);
        let batch = experts.map_or(0, |experts| ROWS_PER_EXPERT * experts.count / experts.used);
        let batch = batch.clamp(CPU_BATCH, LONGEST_CPU_BATCH);
        room.check_memory(batch)?;
        room.capacity(batch, u64::MAX)
    }

    pub(super) async fn on_cpu(&self, reason: String) -> Result<Placement> {
        let capacity = self.cpu_capacity()?;
        let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_DEFAULT_THREADS));
        let threads = if HAS_THREADS { self.options.threads.unwrap_or_else(cores) } else { 1 };
        let target = Target::Cpu { instructions: Instructions::Best, threads, clock: self.platform.milliseconds };
        Ok(Placement {
            backend: target.compile(self.plan.clone(), capacity).await?,
            reason,
            device: Instructions::Best.name().to_owned(),
            inexact_digest: None,
            sampler: Route::Cpu,
            threads,
            check_ms: 0.0,
            tuning: Tuning::default(),
        })
    }
}
