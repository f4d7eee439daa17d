// F16.

fn decode_SLOT(at: u32, group: u32, row: u32) -> FloatBlock {
    var quads: FloatBlock;
    for (var unit = 0u; unit < 4u; unit++) { // unrolled
        let pairs = weights_SLOT[at + unit * 32u + row];
        quads[2u * unit] = vec4(widen_halves(pairs.x), widen_halves(pairs.y));
        quads[2u * unit + 1u] = vec4(widen_halves(pairs.z), widen_halves(pairs.w));
    }
    return quads;
}
