//! A model as plain data: programs of coarse ops over `[rows, width]` values, and the weights and caches they share.
//!
//! Every width and row count is padded with zeros to whole blocks of 32.

mod adapt;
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
mod record_clip;
mod record_experts;
mod record_recurrence;
mod record_rows;
mod rope;
mod tail;
mod weights;

pub use adapt::{MAX_ADAPTERS, MAX_RANK, Update};
pub use builder::{Builder, Operand, Span};
pub use cache::{ByKind, Cache, MAX_HEAD_SIZE, PageKind, State};
pub use ids::{AdapterId, CacheId, PageId, ProgramId, RopeId, StateId, ValueId, WeightId};
pub use layer::{DeltaShape, Layer, MAX_EXPERTS, MAX_KEY_SIZE, MAX_USED_EXPERTS, Mixer, Mixture, Routing};
pub use ops::{Adapt, Attend, Combine, Embed, HeadPart, LowRank, MAX_ROW_STEPS, Matmul, Normalize, Op, Pack};
pub use ops::{Clip, Convolve, ConvolveGates, DeltaRule, Experts, FIRST_IMAGE_TOKEN, Gate, Mix, Route, RowNorm};
pub use ops::{RowStep, TableKey};
pub use pick::{Adjustment, Draw, MAX_TOP_LOGITS, MAX_UNSEEN, Pick, Picked, Unseen};
pub use program::{Cut, Ending, Plan, Program, Value};
pub use record_attention::{Attended, HeadNorms, KeysAndValues};
pub use rope::{LongRope, Rope, RopeScaling, RopeSettings, Yarn};
pub use weights::{Invented, Role, Weight};
