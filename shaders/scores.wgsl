// What the kernels that choose a token share; src/exact/scores.rs is the twin.
//
// Scores are read as bits, since a shader may assume that a float is never NaN. A 64-bit number is vec2(high, low).

// The settings of one step.
struct Pick {
    candidates: u32,
    adjustments: u32,
    top_k: u32,
    has_top_p: u32,
    top_p: u32,
    lowest_gap: f32,
    inverse_temperature: f32,
    random: u32,
    alternatives: u32,
    // How many of the last tokens the host had not seen, and how many of those the repeat penalty looks at.
    unseen: u32,
    unseen_repeats: u32,
    repeat_factors: vec2<f32>,
    // Whether a token's penalty depends on how often it has occurred.
    counts_tokens: u32,
}

// What the host reads back: the first word alone, unless it asked for a report.
struct Picked {
    token: u32,
    logit: u32,
    // Of the scores that the last argmax read.
    best: u32,
    top_count: atomic<u32>,
    total_mass: vec2<u32>,
    // Ids and logits, in no order.
    top: array<vec2<u32>, 20>,
}

var<uniform> pick: Pick;
var<storage, read_write> picked: Picked;

// Takes the token's place after a fault.
const NO_TOKEN = 0xffffffffu;

fn is_finite(bits: u32) -> bool {
    return (bits & MAGNITUDE) < INFINITY;
}

fn order_key(bits: u32) -> u32 {
    let size = bits & MAGNITUDE;
    return select(SIGN + size, SIGN - size, bits >= SIGN && size <= INFINITY);
}

fn rank(score: u32, id: u32) -> vec2<u32> {
    return vec2(order_key(score), ~id << 8u);
}

fn ranked_id(ranked: vec2<u32>) -> u32 {
    return ~ranked.y >> 8u;
}

fn at_least(a: vec2<u32>, b: vec2<u32>) -> bool {
    return a.x > b.x || (a.x == b.x && a.y >= b.y);
}

fn gap(score: u32, best: u32) -> f32 {
    if !is_finite(score) {
        return -0x1p60f;
    }
    return flush(max(sub(flush(bitcast<f32>(score)), flush(bitcast<f32>(best))), -0x1p60f));
}

fn gap_mass(below_best: f32, inverse_temperature: f32) -> u32 {
    let probability = bitcast<u32>(exact_exp(mul(below_best, inverse_temperature)));
    let significand = (probability << 8u) | SIGN;
    let shift = 127u - (probability >> 23u);
    if shift == 0u {
        return significand;
    }
    return select(((significand >> (shift - 1u)) + 1u) >> 1u, 0u, shift > 32u);
}
