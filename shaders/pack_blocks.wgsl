// Packs eight blocks of 32 values, one value from each of 256 threads. operand.wgsl gives the layout.

var<storage, read_write> packed: array<u32>;

// By block and element.
var<workgroup> pack_magnitudes: array<array<u32, BLOCK>, 8>;
var<workgroup> pack_squares: array<array<f32, BLOCK>, 8>;
var<workgroup> pack_integers: array<array<i32, BLOCK>, 8>;

const INTEGER_WORDS = 4u * INTEGER_UNITS;

// Leaves the thread's integer, and in a block's first four threads the sum of every fourth square. Returns the scale.
fn quantize(block: u32, element: u32, gained: f32) -> f32 {
    var largest = 0u;
    for (var index = 0u; index < BLOCK; index++) { // unrolled
        largest = max(largest, pack_magnitudes[block][index]);
    }
    let inverse = mul(reciprocal(bitcast<f32>(max(largest, 87u << 23u))), 127.0);
    pack_integers[block][element] = round_to_integer(mul(gained, inverse));
    if element < 4u {
        var squares = 0.0;
        for (var index = 0u; index < 8u; index++) { // unrolled
            squares = add(squares, pack_squares[block][element % 4u + 4u * index]);
        }
        pack_squares[block][element] = squares;
    }
    // The constant is 1/127.
    return mul(bitcast<f32>(largest), constant(0x3c010204u));
}

// A block's first threads each write a word of integers, and the next writes the header.
fn store_integers(block: u32, element: u32, start: u32, scale: f32) {
    let integers = &pack_integers[block];
    if element < INTEGER_WORDS {
        let at = element * 8u / INTEGER_WORDS * 4u;
        let quad = vec4((*integers)[at], (*integers)[at + 1u], (*integers)[at + 2u], (*integers)[at + 3u]);
        packed[start + 4u * OPERAND_INTEGERS + element] = operand_word(quad, element);
    } else if element == INTEGER_WORDS {
        var sums = vec2(0);
        for (var index = 0u; index < 16u; index++) { // unrolled
            sums += vec2((*integers)[index], (*integers)[16u + index]);
        }
        packed[start + 2u] = whole_bits(sums.x + sums.y);
        packed[start + 3u] = whole_bits(sums.y);
        let first_pair = add(pack_squares[block][0], pack_squares[block][1u]);
        let second_pair = add(pack_squares[block][2u], pack_squares[block][3u]);
        packed[start] = bitcast<u32>(scale);
        packed[start + 1u] = bitcast<u32>(add(first_pair, second_pair));
    }
}

// Every thread calls this; those with no value to pack pass `live` as false. `at` counts blocks of the whole value.
fn pack_blocks(lane: u32, value: f32, column: u32, at: u32, live: bool) {
    let block = lane / BLOCK;
    let element = lane % BLOCK;
    let start = at * OPERAND_SIZE * 4u;
    var gained = 0.0;
    if live {
        gained = times_vector(value, params.pack_gain, column);
        pack_magnitudes[block][element] = magnitude(gained);
        pack_squares[block][element] = mul(value, value);
        packed[start + 4u * OPERAND_FLOATS + element] = bitcast<u32>(round_to_13_bits(gained));
    }
    workgroupBarrier();
    var scale = 0.0;
    if live {
        scale = quantize(block, element, gained);
    }
    workgroupBarrier();
    if live {
        store_integers(block, element, start, scale);
    }
}
