// Top-k, top-p and the draw ask one question: going down the ranks, at which candidate does the running weight reach
// a target? A radix search answers it without sorting, one digit, a byte of the 56-bit rank, at a time: bins.wgsl sums the
// weights by that digit, and narrow.wgsl finds the one where the target is reached. All sums are of integers.
//
// Over all candidates, a search is a tally.wgsl for each digit and then conclude.wgsl. After top-k, shortlist.wgsl
// gathers the few that are left, and draw.wgsl does the other searches in one dispatch.

const TOP_K = 0u;
const TOP_P = 1u;
// Goes by id alone, so it needs only the last three digits.
const DRAW = 2u;
// Needs only the first tally's total.
const TOTAL_MASS = 3u;
const ALTERNATIVES = 4u;

const DIGITS = 7u;

struct Params {
    goal: u32,
    // Counted from the rank's highest byte.
    digit: u32,
    // How many scores there are; 0 stands for the step's candidates.
    count: u32,
    groups: u32,
}

// The host zeroes this before each pick.
struct Search {
    // The lowest rank that the filters so far let through.
    floor: vec2<u32>,
    shortlisted: atomic<u32>,
    // By digit, as the search stood before it: the digits found, and the weight still to go among ranks with those.
    progress: array<vec4<u32>, 7>,
    // By digit, the high and the low word for each of its values.
    bins: array<atomic<u32>, 3584>,
}

var<uniform> params: Params;
var<storage, read_write> search: Search;
var<storage, read> scores: array<u32>;

fn first_digit(goal: u32) -> u32 {
    return select(0u, 4u, goal == DRAW);
}

fn digit_shift(digit: u32) -> u32 {
    return 24u - digit % 4u * 8u;
}
