// F32.

fn decode_SLOT(at: u32, group: u32, row: u32) -> FloatBlock {
    var quads: FloatBlock;
    for (var unit = 0u; unit < 8u; unit++) { // unrolled
        quads[unit] = bitcast<vec4<f32>>(weights_SLOT[at + unit * 32u + row]);
    }
    return quads;
}
