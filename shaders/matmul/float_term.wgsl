// How a block of one float matrix meets a block of activations; integer_term.wgsl has the same names.

const UNITS_SLOT = 8u;
const FIRST_OPERAND_UNIT_SLOT = OPERAND_FLOATS;

struct Weights_SLOT {
    units: array<vec4<u32>, UNITS_SLOT>,
    scales: Scales,
}

alias Partial_SLOT = f32;

fn fetch_SLOT(tile: u32, first: u32, later: u32, row: u32) -> Weights_SLOT {
    let decoded = block_SLOT(params.first_tile[SLOT] + skipped_tiles + tile, params.blocks, first, later, row);
    var weights: Weights_SLOT;
    for (var unit = 0u; unit < UNITS_SLOT; unit++) { // unrolled
        weights.units[unit] = bitcast<vec4<u32>>(decoded[unit]);
    }
    return weights;
}

// The products of F16 and BF16 weights with 13-bit activations are exact.
fn add_product_SLOT(sum: f32, w: u32, a: u32) -> f32 {
    if IS_NARROW_SLOT {
        return add_exact_product(sum, bitcast<f32>(w), bitcast<f32>(a));
    }
    return add(sum, mul(bitcast<f32>(w), bitcast<f32>(a)));
}

fn add_unit_SLOT(partial: f32, unit: u32, w: vec4<u32>, a: vec4<u32>) -> f32 {
    let with_two = add_product_SLOT(add_product_SLOT(partial, w.x, a.x), w.y, a.y);
    return add_product_SLOT(add_product_SLOT(with_two, w.z, a.z), w.w, a.w);
}

fn term_SLOT(partial: f32, scales: Scales, header: vec4<u32>) -> f32 {
    return partial;
}
