// How a block of one integer matrix meets a block of activations; float_term.wgsl has the same names.

const UNITS_SLOT = INTEGER_UNITS;
const FIRST_OPERAND_UNIT_SLOT = OPERAND_INTEGERS;

struct Weights_SLOT {
    units: array<vec4<u32>, UNITS_SLOT>,
    scales: Scales,
}

// The dot product so far. Only a format with a multiple for each half keeps the second half apart.
struct Partial_SLOT {
    first: Dot,
    second: Dot,
}

fn fetch_SLOT(tile: u32, first: u32, later: u32, row: u32) -> Weights_SLOT {
    let decoded = block_SLOT(params.first_tile[SLOT] + skipped_tiles + tile, params.blocks, first, later, row);
    let factors = vec4(bitcast<u32>(decoded.scale), bitcast<u32>(decoded.offset), 0u, 0u);
    let multiples = vec4(
        whole_bits(decoded.scale_multiples.x),
        whole_bits(decoded.scale_multiples.y),
        whole_bits(decoded.offset_multiples.x),
        whole_bits(decoded.offset_multiples.y),
    );
    return Weights_SLOT(weight_units(decoded.values.low, decoded.values.high), Scales(factors, multiples));
}

fn add_unit_SLOT(partial: Partial_SLOT, unit: u32, w: vec4<u32>, a: vec4<u32>) -> Partial_SLOT {
    if HAS_HALVES_SLOT && unit >= UNITS_SLOT / 2u {
        return Partial_SLOT(partial.first, add_dot(partial.second, w, a));
    }
    return Partial_SLOT(add_dot(partial.first, w, a), partial.second);
}

fn weighted_SLOT(first: Whole, second: Whole, multiples: vec2<u32>) -> Whole {
    let of_first = add_whole_product(Whole(), first, stored_whole(multiples.x));
    return add_whole_product(of_first, second, stored_whole(multiples.y));
}

fn term_SLOT(partial: Partial_SLOT, scales: Scales, header: vec4<u32>) -> f32 {
    var sum = stored_whole(header.z);
    var product = finished_dot(partial.first, sum);
    if HAS_HALVES_SLOT {
        let second_sum = stored_whole(header.w);
        let first_sum = add_whole_product(sum, second_sum, whole(-1));
        let first = finished_dot(partial.first, first_sum);
        product = weighted_SLOT(first, finished_dot(partial.second, second_sum), scales.multiples.xy);
        sum = weighted_SLOT(first_sum, second_sum, scales.multiples.zw);
    }
    let factors = bitcast<vec4<f32>>(scales.factors);
    let activation_scale = bitcast<f32>(header.x);
    if HAS_OFFSET_SLOT {
        return mul(add(mul(product.value, factors.x), mul(sum.value, factors.y)), activation_scale);
    }
    return mul(product.value, mul(factors.x, activation_scale));
}
