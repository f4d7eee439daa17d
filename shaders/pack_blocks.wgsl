// Packs eight blocks of 32 values, one value from each of 256 threads. operand.wgsl gives the layout.

var<storage, read_write> packed: array<u32>;

var<workgroup> plain: array<f32, 256>;
var<workgroup> gained: array<f32, 256>;

// Every thread calls this; those with no value to pack pass `live` as false. `at` counts blocks of the whole value.
fn pack_blocks(lane: u32, value: f32, column: u32, at: u32, live: bool) {
    if live {
        plain[lane] = value;
        gained[lane] = times_vector(value, params.pack_gain, column);
    }
    workgroupBarrier();
    if !live {
        return;
    }
    let element = lane % BLOCK;
    let first = lane - element;
    let start = at * OPERAND_SIZE * 4u;
    packed[start + 12u + element] = bitcast<u32>(round_to_13_bits(gained[lane]));
    if element >= 10u {
        return;
    }

    var largest = 0u;
    for (var index = 0u; index < BLOCK; index++) {
        largest = max(largest, magnitude(gained[first + index]));
    }
    let inverse = mul(reciprocal(bitcast<f32>(max(largest, 87u << 23u))), 127.0);
    if element >= 8u {
        var sum = 0;
        for (var index = 0u; index < 16u; index++) {
            sum += round_to_integer(mul(gained[first + 16u * (element - 8u) + index], inverse));
        }
        packed[start + 2u + element] = bitcast<u32>(sum);
        return;
    }
    var word = 0u;
    for (var index = 0u; index < 4u; index++) {
        let integer = round_to_integer(mul(gained[first + 4u * element + index], inverse));
        word |= (bitcast<u32>(integer) & 0xffu) << (8u * index);
    }
    packed[start + element] = word;

    if element == 0u {
        var squares: vec4<f32>;
        for (var index = first; index < first + BLOCK; index += 4u) {
            squares = vec4(
                add(squares.x, mul(plain[index], plain[index])),
                add(squares.y, mul(plain[index + 1u], plain[index + 1u])),
                add(squares.z, mul(plain[index + 2u], plain[index + 2u])),
                add(squares.w, mul(plain[index + 3u], plain[index + 3u])),
            );
        }
        // The constant is 1/127.
        packed[start + 8u] = bitcast<u32>(mul(bitcast<f32>(largest), constant(0x3c010204u)));
        packed[start + 9u] = bitcast<u32>(add(add(squares.x, squares.y), add(squares.z, squares.w)));
    }
}
