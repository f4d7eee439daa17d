//! Vision towers, one file each. A tower is a plan of its own, with two programs: an encoder of a tile's patches, and a
//! projector, which makes one row for the text model of each square of them. `rows.rs` is the host's part around the two.

mod checkpoint;
mod gemma4;
mod interface;
mod lfm2;
mod rows;
mod siglip;
mod smolvlm;

pub use checkpoint::{TOWERS, TowerCheckpoint, find, is_in_vision_tower, suits};
pub use interface::{Tower, TowerSettings};
pub use rows::{Grid, Levels, Tile};
