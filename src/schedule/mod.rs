//! Runs many sequences in shared steps, on any back end. No result depends on what else ran, was cached or was guessed.

mod compose;
mod draft;
#[cfg(test)]
mod fake;
mod flights;
mod kv_cache;
mod long_text;
mod pace;
mod pages;
mod part;
mod prompts;
mod roster;
mod scheduler;
mod sequence;
mod task;
mod tile_run;

pub use pace::Pace;
pub use scheduler::{Reload, Scheduler};
pub use task::{Note, RequestId, Sharing, Task, Tasks, Want};
pub use tile_run::TileRun;

#[cfg(test)]
mod tests;
