// BF16.

fn decode_SLOT(at: u32, group: u32, row: u32) -> FloatBlock {
    var quads: FloatBlock;
    for (var unit = 0u; unit < 4u; unit++) { // unrolled
        let pairs = weights_SLOT[at + unit * 32u + row];
        let even = bitcast<vec4<f32>>(pairs << vec4(16u));
        let odd = bitcast<vec4<f32>>(pairs & vec4(0xffff0000u));
        quads[2u * unit] = vec4(even.x, odd.x, even.y, odd.y);
        quads[2u * unit + 1u] = vec4(even.z, odd.z, even.w, odd.w);
    }
    return quads;
}
