//! Chooses a back end.

use super::host::Host;
use super::reference::Reference;
use super::{Backend, Capacity, cpu, gpu};
use crate::error::{Result, bail};
use crate::plan::Plan;
use std::rc::Rc;

/// Where a plan runs.
#[derive(Clone)]
pub enum Target {
    Reference,
    /// The clock, in milliseconds, tells when threads are waiting for each other too long.
    Cpu {
        instructions: cpu::Instructions,
        threads: usize,
        clock: fn() -> f64,
    },
    /// The CPU, with the threads of another back end.
    SharedCpu(cpu::Pool),
    Gpu(Rc<gpu::Device>),
}

impl Target {
    /// For checks and tests. Its clock stands still, so no thread is ever rested.
    pub const fn cpu(instructions: cpu::Instructions, threads: usize) -> Self {
        Self::Cpu { instructions, threads, clock: || 0.0 }
    }

    /// Allocates and compiles all but the KV cache's later pages, so that running out of memory comes before any
    /// weight is fetched.
    pub async fn compile(&self, plan: Rc<Plan>, capacity: Capacity) -> Result<Box<dyn Backend>> {
        let kernels = match self {
            // The device check trusts the CPU's kernels, so a page is spared the download of these.
            Self::Reference if cfg!(all(target_arch = "wasm32", not(debug_assertions))) => {
                bail!(Internal, "the package has no reference back end")
            }
            Self::Reference => Box::new(Reference::new(plan.clone(), capacity)),
            &Self::Cpu { instructions, threads, clock } => {
                cpu::compile(plan.clone(), capacity, instructions, cpu::Pool::new(threads, clock)?)?
            }
            Self::SharedCpu(pool) => cpu::compile(plan.clone(), capacity, cpu::Instructions::Best, pool.clone())?,
            Self::Gpu(device) => {
                let mut backend = gpu::Gpu::allocate(plan, capacity, device).await?;
                backend.compile().await?;
                return Ok(Box::new(backend));
            }
        };
        Ok(Box::new(Host::new(kernels, plan, capacity)))
    }
}
