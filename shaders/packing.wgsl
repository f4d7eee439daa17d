// What the decoders in quant/ are made of; src/quant/packing.rs is the twin.

// A byte for each weight: 0 to 15, and 16 to 31.
struct Quads {
    low: vec4<u32>,
    high: vec4<u32>,
}

// A weight is its signed byte times a multiple of `scale`, plus a multiple of `offset`. Each half has its multiples.
struct IntegerBlock {
    values: Quads,
    scale: f32,
    scale_multiples: vec2<i32>,
    offset: f32,
    offset_multiples: vec2<i32>,
}

alias FloatBlock = array<vec4<f32>, 8>;

const EACH_BYTE = 0x01010101u;

fn nibbles(words: vec4<u32>) -> Quads {
    return Quads(words & vec4(15u * EACH_BYTE), (words >> vec4(4u)) & vec4(15u * EACH_BYTE));
}

fn bit_pairs(even: u32, odd: u32) -> Quads {
    let words = vec4(even, odd, even >> 2u, odd >> 2u);
    return Quads(words & vec4(3u * EACH_BYTE), (words >> vec4(4u)) & vec4(3u * EACH_BYTE));
}

fn single_bits(word: u32) -> Quads {
    let words = vec4(word) >> vec4(0u, 1u, 2u, 3u);
    return Quads(words & vec4(EACH_BYTE), (words >> vec4(4u)) & vec4(EACH_BYTE));
}

fn with_high(low: Quads, high: Quads, low_bits: u32) -> Quads {
    return Quads(low.low | (high.low << vec4(low_bits)), low.high | (high.high << vec4(low_bits)));
}

// Adding 128 - zero and flipping the top bit subtracts from each byte without a borrow.
fn less(values: Quads, zero: u32) -> Quads {
    let bias = vec4((128u - zero) * EACH_BYTE);
    return Quads((values.low + bias) ^ vec4(128u * EACH_BYTE), (values.high + bias) ^ vec4(128u * EACH_BYTE));
}

// A table has 16 values, four to a word. Selects keep them in registers, where an indexed array might not stay.
fn table_values(indices: vec4<u32>, words: vec4<u32>) -> vec4<u32> {
    var bytes = vec4(0u);
    for (var byte = 0u; byte < 4u; byte++) { // unrolled
        let shift = 8u * byte;
        let index = indices >> vec4(shift);
        let is_odd_word = (index & vec4(4u)) != vec4(0u);
        let low = select(words.xxxx, words.yyyy, is_odd_word);
        let high = select(words.zzzz, words.wwww, is_odd_word);
        let word = select(low, high, (index & vec4(8u)) != vec4(0u));
        bytes |= ((word >> ((index & vec4(3u)) * 8u)) & vec4(255u)) << vec4(shift);
    }
    return bytes;
}

fn looked_up(indices: Quads, words: vec4<u32>) -> Quads {
    return Quads(table_values(indices.low, words), table_values(indices.high, words));
}

fn in_units(block: IntegerBlock, unit: u32) -> IntegerBlock {
    var result = block;
    result.scale = mul(block.scale, constant(unit));
    return result;
}

// The arguments after `values` count only in their low 16 bits.
fn scaled(values: Quads, scale: u32) -> IntegerBlock {
    return IntegerBlock(values, widen_halves(scale).x, vec2(1), 0.0, vec2(0));
}

fn scaled_and_offset(values: Quads, scale: u32, offset: u32) -> IntegerBlock {
    return IntegerBlock(values, widen_halves(scale).x, vec2(1), widen_halves(offset).x, vec2(1));
}

fn signed_pair(bytes: u32) -> vec2<i32> {
    return (vec2(bitcast<i32>(bytes)) << vec2(24u, 16u)) >> vec2(24u);
}

// A byte times an f16 is exact, so the multiples can go into the scale and the offset, and no product changes.
fn grouped(values: Quads, multiples: u32, scale: u32, offset: u32) -> IntegerBlock {
    let pair = signed_pair(multiples);
    let own_scale = add_exact_product(0.0, exact_float(pair.x), widen_halves(scale).x);
    let own_offset = add_exact_product(0.0, exact_float(pair.y), widen_halves(offset).x);
    return IntegerBlock(values, own_scale, vec2(1), own_offset, vec2(1));
}

fn grouped_halves(values: Quads, multiples: u32, scale: u32) -> IntegerBlock {
    return IntegerBlock(values, widen_halves(scale).x, signed_pair(multiples), 0.0, vec2(0));
}

fn grouped_nibbles(values: Quads, multiples: u32, scale: u32, offset: u32) -> IntegerBlock {
    let pair = signed_pair(multiples);
    let high = (pair >> vec2(4u)) & vec2(15);
    return IntegerBlock(values, widen_halves(scale).x, pair & vec2(15), widen_halves(offset).x, high);
}
