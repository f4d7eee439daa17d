//! Gives a vision tower a back end of its own, beside its model's.

use super::GPU_BATCH;
use crate::backend::cpu::{Instructions, Pool};
use crate::backend::gpu::Device;
use crate::backend::{Backend, Capacity, Target};
use crate::check;
use crate::error::{Error, Remedy, Result};
use crate::models::tower::TowerSettings;
use crate::plan::Plan;
use std::rc::Rc;

/// images/src/tiling makes no larger tile.
const MAX_TILE_PATCHES: usize = 16_384;
/// Patches in a chunk, which other requests wait for.
const CPU_BATCH: usize = 128;

/// The GPU or the threads that the model has.
pub struct TowerPlace {
    pub gpu: Option<Rc<Device>>,
    pool: Option<Pool>,
}

impl TowerPlace {
    pub fn beside(model: &dyn Backend) -> Self {
        Self { gpu: model.gpu().cloned(), pool: model.pool() }
    }

    /// The CPU stands in for a GPU that has no room for the tower, or is not exact on it.
    pub(super) async fn allocate(&self, plan: &Rc<Plan>, settings: &TowerSettings) -> Result<Box<dyn Backend>> {
        let capacity = |batch| Capacity::new(batch, MAX_TILE_PATCHES, 1);
        if let Some(device) = &self.gpu {
            let on_gpu = async {
                let batch = if device.facts.is_software { CPU_BATCH } else { GPU_BATCH };
                let backend = Target::Gpu(device.clone()).compile(plan.clone(), capacity(batch)).await?;
                Ok::<_, Error>(check::tower_is_exact(&*backend, settings, device).await?.then_some(backend))
            };
            match on_gpu.await {
                Ok(Some(backend)) => return Ok(backend),
                Err(error) if error.remedy == Some(Remedy::NewGpu) => return Err(error),
                _ => {}
            }
        }
        let target = self.pool.clone().map_or(Target::cpu(Instructions::Best, 1), Target::SharedCpu);
        target.compile(plan.clone(), capacity(CPU_BATCH)).await
    }
}
