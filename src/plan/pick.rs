//! How one token is chosen from logits, as plain data. `backend::reference` defines what it means.

/// The most alternatives that a step reports.
pub const MAX_TOP_LOGITS: usize = 20;

/// A sequence has at most this many picks under way at once.
pub const MAX_UNSEEN: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pick {
    /// Only ids below this can be chosen or reported: a head may have more rows than there are tokens.
    pub candidates: usize,
    /// A bit for each candidate that may be chosen; empty if all may. The others score -infinity.
    pub allowed: Vec<u32>,
    /// At most one for each candidate.
    pub adjustments: Vec<Adjustment>,
    /// Only in a step that takes its token from the step before.
    pub unseen: Unseen,
    /// `None` takes the argmax.
    pub draw: Option<Draw>,
    /// Asks for what logprobs are made from, with this many alternatives.
    pub report: Option<usize>,
}

impl Pick {
    /// Whether the argmax of the raw logits is all that is wanted.
    pub fn is_plain_argmax(&self) -> bool {
        let is_raw = self.allowed.is_empty() && self.adjustments.is_empty() && self.unseen.count == 0;
        is_raw && self.draw.is_none() && self.report.is_none()
    }
}

/// Turns a logit into a score: (logit + bias) * factor - penalty.
#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Adjustment {
    pub token: u32,
    pub bias: f32,
    /// For a biased logit above zero.
    pub positive_factor: f32,
    pub negative_factor: f32,
    pub penalty: f32,
    /// How often the token has occurred in the answer, as far as `penalty` knows.
    pub count: u32,
}

/// The last tokens of an answer, which a GPU has picked and the host has not seen. The GPU changes the adjustments for
/// them, to what the host would have made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unseen {
    /// How many of them matter to any penalty.
    pub count: usize,
    /// So many of the newest get `repeat_factors`, for a positive and for another logit.
    pub repeats: usize,
    pub repeat_factors: [f32; 2],
    /// By a token's count; empty if no penalty depends on that.
    pub penalties: Vec<f32>,
}

/// Filters in llama-server's order, then a draw in proportion to the probabilities at a temperature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Draw {
    /// At least 1.
    pub top_k: Option<u32>,
    /// As a multiple of 2^-32.
    pub top_p: Option<u32>,
    /// ln(min_p): how far below the best score a candidate may be.
    pub lowest_gap: f32,
    pub inverse_temperature: f32,
    /// Where the draw falls, as a multiple of 2^-32.
    pub random: u32,
}

/// The chosen token. The other fields are set when a report was asked for, all from the raw logits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Picked {
    pub token: u32,
    /// Floats are kept as their bits, so that equal means bit-equal.
    pub logit: u32,
    pub largest_logit: u32,
    /// The sum of exp(logit - largest) in fixed point.
    pub total_mass: u64,
    pub top_count: usize,
    /// Ids and logits, best first.
    pub top: [(u32, u32); MAX_TOP_LOGITS],
}
