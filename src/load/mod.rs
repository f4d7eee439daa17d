//! From a source to a model in a back end. Whatever can be refused is refused before the weights are fetched.

mod adapter_file;
mod adapters;
mod blueprint;
mod checkpoint;
mod digest;
mod download;
mod examine;
mod files;
mod gpu_route;
mod inspection;
mod loader;
mod reader;
mod recovery;
mod room;
mod route;
mod stored;
mod tower;
mod tower_route;
mod weights;

pub use examine::{Examined, no_tower};
pub use gpu_route::GPU_BATCH;
pub use inspection::Inspection;
pub use loader::Loader;
pub use recovery::{Loaded, Recovery};
pub use route::{Placement, Placer};
pub use tower::{LoadedTower, TowerBlueprint, TowerLoader};
pub use tower_route::TowerPlace;
