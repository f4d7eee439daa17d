//! Measures how far routes agree: which requests to send, what to keep of the replies, and how to compare them.
//! Sending is the caller's part, so the command line and a page share all of this.

mod comparison;
mod metrics;
mod recording;
mod report;
mod selftest;
mod settings;
mod table;
mod token;

pub use comparison::{Comparison, Thresholds};
pub use metrics::MatchBy;
pub use recording::Recording;
pub use report::Report;
pub use selftest::selftest;
pub use settings::{Settings, parse_prompts};
