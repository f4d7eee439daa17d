// src/exact/gates.rs is the twin. The constants are 2/13, 2/11 and so on.

fn softplus(x: f32) -> f32 {
    let decay = exact_exp(-abs(x));
    let t = mul(decay, reciprocal(add(2.0, decay)));
    let square = mul(t, t);
    var series = add(mul(constant(0x3e1d89d9u), square), constant(0x3e3a2e8cu));
    series = add(mul(series, square), constant(0x3e638e39u));
    series = add(mul(series, square), constant(0x3e924925u));
    series = add(mul(series, square), constant(0x3ecccccdu));
    series = add(mul(series, square), constant(0x3f2aaaabu));
    series = add(mul(series, square), 2.0);
    return flush(add(max(x, 0.0), mul(t, series)));
}
