// Top-k, top-p and the draw ask one question: going down the ranks, at which candidate does the running weight reach
// a target? A radix search answers it without sorting, one byte of the 56-bit rank at a time: tally.wgsl sums the
// weights by that byte, and narrow.wgsl finds the byte where the target is reached. All sums are of integers.

const TOP_K = 0u;
const TOP_P = 1u;
// Goes by id alone, so it needs only the last three bytes.
const DRAW = 2u;
// Needs only the first tally's total.
const TOTAL_MASS = 3u;
const ALTERNATIVES = 4u;

struct Params {
    goal: u32,
    // Counted from the rank's highest byte.
    digit: u32,
    // How many scores there are; 0 stands for the step's candidates.
    count: u32,
    groups: u32,
}

// The host zeroes this before each step.
struct Search {
    // The lowest rank that the filters so far let through.
    floor: vec2<u32>,
    // The bytes found so far.
    prefix: vec2<u32>,
    // The weight still to go, among ranks with that prefix.
    wanted: vec2<u32>,
    // The high and the low word for each value of a byte.
    bins: array<atomic<u32>, 512>,
}

var<uniform> params: Params;
var<storage, read_write> search: Search;

fn first_digit() -> u32 {
    return select(0u, 4u, params.goal == DRAW);
}

fn digit_shift() -> u32 {
    return 24u - params.digit % 4u * 8u;
}
