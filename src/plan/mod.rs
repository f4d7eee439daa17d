//! A model as plain data: programs of coarse ops over `[rows, width]` values, and the weights and caches they share.
//!
//! Every width and row count is padded with zeros to whole blocks of 32.

mod builder;
mod cache;
mod cut;
mod encoder;
mod fusion;
mod ids;
mod layer;
mod memory;
mod ops;
mod pick;
mod program;
mod record_attention;
mod record_rows;
mod rope;
mod tail;
mod weights;

pub use builder::{Builder, Operand, Span};
pub use cache::{ByKind, Cache, MAX_HEAD_SIZE, PageKind};
pub use ids::{CacheId, PageId, ProgramId, RopeId, ValueId, WeightId};
pub use layer::Layer;
pub use ops::{Attend, Combine, Embed, HeadPart, MAX_ROW_STEPS, Matmul, Normalize, Op, Pack};
pub use ops::{RowNorm, RowStep, TableKey};
pub use pick::{Adjustment, Draw, MAX_TOP_LOGITS, MAX_UNSEEN, Pick, Picked, Unseen};
pub use program::{Cut, Ending, Plan, Program, Value};
pub use record_attention::{Attended, HeadNorms, KeysAndValues};
pub use rope::{Rope, RopeScaling, RopeSettings};
pub use weights::{Invented, Role, Weight};
