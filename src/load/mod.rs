//! From a source to a model in a back end. Whatever can be refused is refused before the weights are fetched.

mod blueprint;
mod checkpoint;
mod examine;
mod gpu_route;
mod loader;
mod reader;
mod recovery;
mod room;
mod route;
mod stored;
mod weights;

pub use examine::Examined;
pub use gpu_route::GPU_BATCH;
pub use loader::Loader;
pub use recovery::{Loaded, Recovery};
pub use route::{Placement, Placer};
