//! The three ways to run a plan. The reference is the definition; the others equal it bit for bit.

mod capacity;
pub mod cpu;
mod driver;
pub mod gpu;
mod host;
mod inputs;
mod interface;
mod reference;
mod routing;
mod states;
mod step;
mod target;

pub use capacity::{Capacity, MAX_IN_FLIGHT, MAX_SEQUENCES, SEQUENCE_STATES, STEP_STATES, WINDOW_SLACK};
pub use driver::{Driver, Piece, Started};
pub use inputs::StoredRows;
pub use interface::{Backend, Pending, Ticket, ready};
pub use step::{Input, Outputs, Pages, RecurrentPages, Segment, Step, Wants, numerical_error};
pub use target::Target;
