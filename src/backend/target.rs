//! Chooses a back end.

use super::host::Host;
use super::reference::Reference;
use super::{Backend, Capacity, cpu, gpu};
use crate::error::Result;
use crate::plan::Plan;
use std::rc::Rc;

/// Where a plan runs.
#[derive(Clone)]
pub enum Target {
    Reference,
    Cpu { instructions: cpu::Instructions, threads: usize },
    Gpu(Rc<gpu::Device>),
}

impl Target {
    /// Allocates and compiles all but the KV cache's later pages, so that running out of memory comes before any
    /// weight is fetched.
    pub async fn compile(&self, plan: Rc<Plan>, capacity: Capacity) -> Result<Box<dyn Backend>> {
        let kernels = match self {
            Self::Reference => Box::new(Reference::new(plan.clone(), capacity)),
            &Self::Cpu { instructions, threads } => cpu::compile(plan.clone(), capacity, instructions, threads)?,
            Self::Gpu(device) => {
                let mut backend = gpu::Gpu::allocate(plan, capacity, device).await?;
                backend.compile().await?;
                return Ok(Box::new(backend));
            }
        };
        Ok(Box::new(Host::new(kernels, plan, capacity)))
    }
}
