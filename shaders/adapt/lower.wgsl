// An adapter's first dispatch. A workgroup multiplies one token by one row of an A.

var<storage, read> input: array<vec4<u32>>;

fn input_factor(start: u32) -> f32 {
    if params.inverse_width == 0.0 {
        return params.scale;
    }
    let part_blocks = (params.blocks + PARTS - 1u) / PARTS;
    var squares = 0.0;
    for (var first = 0u; first < params.blocks; first += part_blocks) {
        var part = 0.0;
        for (var block = first; block < min(first + part_blocks, params.blocks); block++) {
            part = add(part, bitcast<f32>(input[start + block * OPERAND_SIZE].y));
        }
        squares = add(squares, part);
    }
    return mul(inverse_rms(squares, params.inverse_width, params.epsilon), params.scale);
}

@compute @workgroup_size(NORM_LANES)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let index = group_index(id);
    let token = index / (params.matrices * params.most_rank);
    let row = index % params.most_rank;
    let update = update_of(token, index / params.most_rank % params.matrices);
    if token >= batch.tokens || row >= update.rank {
        return;
    }
    let start = token * params.blocks * OPERAND_SIZE;
    let width = params.blocks * BLOCK;
    var sum = 0.0;
    for (var column = lane; column < width; column += NORM_LANES) {
        let quad = input[start + column / BLOCK * OPERAND_SIZE + OPERAND_FLOATS + column % BLOCK / 4u];
        sum = add_exact_product(sum, weight_at(update.down, row * width + column), bitcast<f32>(quad[column % 4u]));
    }
    let total = join_lanes(lane, sum);
    if lane == 0u {
        lowered[index] = round_to_13_bits(settle(mul(settle(mul(total, input_factor(start))), update.scale)));
    }
}
