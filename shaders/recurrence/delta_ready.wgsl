// The delta rule's first dispatch. A workgroup norms one query or key head of a token, or makes all of its gates.

var<storage, read> gates: array<f32>;

fn ready_gates(token: u32, head: u32) {
    let at = token * params.gates_width + head;
    let step = softplus(plus_vector(gates[at + params.steps_start], params.step_bias, head));
    readied[decay_index(token, head)] = exact_exp(mul(-abs(vectors[params.rates + head]), step));
    readied[decay_index(token, head) + 1u] = sigmoid(gates[at]);
}

@compute @workgroup_size(NORM_LANES)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let heads = 2u * params.key_heads;
    let token = group_index(id) / (heads + 1u);
    let head = group_index(id) % (heads + 1u);
    if token >= batch.tokens {
        return;
    }
    if head == heads {
        for (var value_head = lane; value_head < params.value_heads; value_head += NORM_LANES) {
            ready_gates(token, value_head);
        }
        return;
    }
    let start = token * params.input_width + head * params.key_size;
    var squares = 0.0;
    for (var element = lane; element < params.key_size; element += NORM_LANES) {
        squares = add(squares, mul(input[start + element], input[start + element]));
    }
    let scale = select(1.0, params.query_scale, head < params.key_heads);
    let factor = mul(inverse_rms(join_lanes(lane, squares), 1.0, params.epsilon), scale);
    for (var element = lane; element < params.key_size; element += NORM_LANES) {
        readied[readied_start(token) + head * params.key_size + element] = flush(mul(input[start + element], factor));
    }
}
