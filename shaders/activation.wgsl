// src/exact/activation.rs is the twin.

// `params.activation` counts as `Activation` does: SiLU, GELU, a soft cap.
fn activated(x: f32) -> f32 {
    if params.activation == 0u {
        return times_sigmoid(x, x);
    }
    if params.activation == 1u {
        return gelu(x);
    }
    let decay = exact_exp(mul(abs(x), params.cap.y));
    let capped = mul(mul(sub(1.0, decay), reciprocal(add(1.0, decay))), params.cap.x);
    return flush(select(capped, -capped, x < 0.0));
}
