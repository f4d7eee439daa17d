//! Holds a back end to the reference, on generated models: a little at every load, and in full on request.

mod compare;
mod device;
mod digest;
mod hybrids;
mod pick_cases;
mod script;
mod shape;
mod suite;
mod synthetic;

pub use compare::{Verdict, compare_model, compare_picks};
pub use device::{DeviceReport, device, tower_is_exact};
pub use pick_cases::{Logits, PickCase};
pub use script::Script;
pub use shape::{Shape, invent, invent_tower, with_adapters};
pub use suite::{Case, suite};
pub use synthetic::{Synthetic, Values};
