// F16. Weights may be subnormal, which `unpack2x16float` is free to flush.

fn widen_SLOT(pairs: vec2<u32>) -> vec4<f32> {
    let odd = pairs >> vec2(16u);
    return vec4(half_to_float(pairs.x), half_to_float(odd.x), half_to_float(pairs.y), half_to_float(odd.y));
}

fn decode_SLOT(at: u32, group: u32, row: u32) -> FloatBlock {
    var quads: FloatBlock;
    for (var unit = 0u; unit < 4u; unit++) {
        let pairs = weights_SLOT[at + unit * 32u + row];
        quads[2u * unit] = widen_SLOT(pairs.xy);
        quads[2u * unit + 1u] = widen_SLOT(pairs.zw);
    }
    return quads;
}
