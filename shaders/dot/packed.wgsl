// The integer dot product by `dot4I8Packed`, for GPUs that have an instruction for it. A unit is 16 signed bytes.

// The vec4s that hold a block's 32 integers.
const INTEGER_UNITS = 2u;

alias Dot = i32;

fn weight_units(low: vec4<u32>, high: vec4<u32>) -> array<vec4<u32>, INTEGER_UNITS> {
    return array(low, high);
}

// Word number `word` of a block of activations, from the four integers that it falls among.
fn operand_word(quad: vec4<i32>, word: u32) -> u32 {
    let bytes = (bitcast<vec4<u32>>(quad) & vec4(0xffu)) << vec4(0u, 8u, 16u, 24u);
    return bytes.x | bytes.y | bytes.z | bytes.w;
}

fn add_dot(sum: Dot, w: vec4<u32>, a: vec4<u32>) -> Dot {
    return sum + dot4I8Packed(w.x, a.x) + dot4I8Packed(w.y, a.y) + dot4I8Packed(w.z, a.z) + dot4I8Packed(w.w, a.w);
}

fn finished_dot(sum: Dot, activation_sum: Whole) -> Whole {
    return whole(sum);
}
