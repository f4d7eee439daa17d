// Widens two f16 weights or scales, subnormals included, on any GPU. `half_to_float` in Rust is the twin.

// Reads the low 16 bits.
fn half_to_float(bits: u32) -> f32 {
    let shifted = (bits & 0x7fffu) << 13u;
    let as_subnormal = sub(bitcast<f32>(shifted + (113u << 23u)), 0x1p-14f);
    return bitcast<f32>(min(shifted + (112u << 23u), magnitude(as_subnormal)) | ((bits << 16u) & SIGN));
}

fn widen_halves(pair: u32) -> vec2<f32> {
    return vec2(half_to_float(pair), half_to_float(pair >> 16u));
}
