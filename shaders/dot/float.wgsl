// The integer dot product in floats, for GPUs that multiply those several times as fast as integers, as Apple's do.
// A unit is 8 integers as f16: of each four, the first and the third in one word, and the others in the next.

// The vec4s that hold a block's 32 integers.
const INTEGER_UNITS = 4u;
// What each weight has had added. A block's sum stays below 1279 * 127 * 32, which is less than 2^24.
const WEIGHT_BIAS = 1152;

alias Dot = Whole;

// The f16 0x6400 is 1024, and its low bits count in ones. Flipping a signed byte's top bit adds 128.
fn biased_halves(bytes: vec2<u32>) -> vec4<u32> {
    return ((bytes.xxyy >> vec4(0u, 8u, 0u, 8u)) & vec4(0x00ff00ffu)) ^ vec4(0x64806480u);
}

fn weight_units(low: vec4<u32>, high: vec4<u32>) -> array<vec4<u32>, INTEGER_UNITS> {
    return array(biased_halves(low.xy), biased_halves(low.zw), biased_halves(high.xy), biased_halves(high.zw));
}

// Word number `word` of a block of activations, from the four integers that it falls among.
fn operand_word(quad: vec4<i32>, word: u32) -> u32 {
    let pair = select(quad.xz, quad.yw, word % 2u == 1u);
    return cache_half(exact_float(pair.x)) | (cache_half(exact_float(pair.y)) << 16u);
}

fn add_pair_dot(sum: Dot, w: u32, a: u32) -> Dot {
    let with_first = add_whole_product(sum, whole_half(w), whole_half(a));
    return add_whole_product(with_first, whole_half(w >> 16u), whole_half(a >> 16u));
}

fn add_dot(sum: Dot, w: vec4<u32>, a: vec4<u32>) -> Dot {
    return add_pair_dot(add_pair_dot(add_pair_dot(add_pair_dot(sum, w.x, a.x), w.y, a.y), w.z, a.z), w.w, a.w);
}

fn finished_dot(sum: Dot, activation_sum: Whole) -> Whole {
    return add_whole_product(sum, activation_sum, whole(-WEIGHT_BIAS));
}
