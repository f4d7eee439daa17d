// src/exact/gates.rs is the twin.

fn sigmoid(x: f32) -> f32 {
    let decay = exact_exp(-abs(x));
    return mul(reciprocal(add(1.0, decay)), select(1.0, decay, x < 0.0));
}

fn times_sigmoid(value: f32, x: f32) -> f32 {
    return flush(mul(value, sigmoid(x)));
}

// Its twin is in src/exact/activation.rs.
fn gelu(x: f32) -> f32 {
    return times_sigmoid(x, mul(x, add(mul(mul(x, x), constant(0x3d922279u)), constant(0x3fcc422au))));
}
