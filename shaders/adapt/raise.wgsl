// An adapter's second dispatch. A thread multiplies one token's results of the first by one row of a B.

var<storage, read_write> output: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = group_index(id) * 256u + lane;
    let token = at / BLOCK / params.starts.w;
    if token >= batch.tokens {
        return;
    }
    let block = at / BLOCK % params.starts.w;
    let matrix = u32(block >= params.starts.y) + u32(block >= params.starts.z);
    let update = update_of(token, matrix);
    let first_weight = (block - params.starts[matrix]) * update.rank * BLOCK + at % BLOCK;
    let first_value = (token * params.matrices + matrix) * params.most_rank;
    var sum = 0.0;
    for (var column = 0u; column < update.rank; column++) {
        sum = add_exact_product(sum, weight_at(update.up, first_weight + column * BLOCK), lowered[first_value + column]);
    }
    output[at] = settle(sum);
}
