// A norm that no matmul can take over. A workgroup makes 256 columns of a span; each sums the whole span for itself,
// which is cheaper than a second dispatch.

struct Params {
    // Of a token's row, of a span in it with its padding, and of that span without.
    width: u32,
    stride: u32,
    size: u32,
    centres: u32,
    // 0 for no norm.
    inverse_width: f32,
    epsilon: f32,
    pack_gain: u32,
    // The element-wise steps after the norm. An operand is where a vector or the gates start, or a scale's bits.
    step_count: u32,
    step_kinds: vec4<u32>,
    step_operands: vec4<u32>,
    // The width of the value that has the gates, and then as in Rust's `Gate`.
    gate_width: u32,
    gate_stride: u32,
    gate_head_size: u32,
    gate_is_per_head: u32,
}

var<uniform> params: Params;
var<storage, read> input: array<f32>;
var<storage, read> other: array<f32>;
var<storage, read_write> output: array<f32>;

// `at` is the value's place in the whole batch.
fn gate_factor(start: u32, at: u32, is_silu: bool) -> f32 {
    let column = at % params.width;
    let element = select(column % params.gate_head_size, 0u, params.gate_is_per_head != 0u);
    let head_start = start + column / params.gate_head_size * params.gate_stride;
    let gate = other[at / params.width * params.gate_width + head_start + element];
    return times_sigmoid(select(1.0, gate, is_silu), gate);
}

fn row_step(kind: u32, operand: u32, value: f32, column: u32, at: u32) -> f32 {
    var result = value;
    switch kind {
        case STEP_GAIN: { result = times_vector(value, operand, column); }
        case STEP_BIAS: { result = plus_vector(value, operand, column); }
        case STEP_PLUS: { result = settle(add(value, other[at])); }
        case STEP_SCALE: { result = settle(mul(value, bitcast<f32>(operand))); }
        case STEP_LEARNED_SCALE: { result = times_vector(value, operand, 0u); }
        case STEP_SIGMOID, STEP_SILU: { result = settle(mul(value, gate_factor(operand, at, kind == STEP_SILU))); }
        default: {}
    }
    return result;
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let span_groups = (params.stride + 255u) / 256u;
    let start = group_index(id) / span_groups * params.stride;
    if start >= batch.tokens * params.width {
        return;
    }
    let first_term = select(params.size, lane, lane < NORM_LANES);
    var mean = 0.0;
    if params.centres != 0u {
        var sum = 0.0;
        for (var index = first_term; index < params.size; index += NORM_LANES) {
            sum = add(sum, input[start + index]);
        }
        mean = flush(mul(join_lanes(lane, sum), params.inverse_width));
        workgroupBarrier();
    }
    var factor = 1.0;
    if params.inverse_width != 0.0 {
        var squares = 0.0;
        for (var index = first_term; index < params.size; index += NORM_LANES) {
            let centred = flush(sub(input[start + index], mean));
            squares = add(squares, mul(centred, centred));
        }
        factor = inverse_rms(join_lanes(lane, squares), params.inverse_width, params.epsilon);
    }

    let column = group_index(id) % span_groups * 256u + lane;
    let at = start + column;
    var value = 0.0;
    if column < params.size {
        value = settle(mul(flush(sub(input[at], mean)), factor));
        for (var index = 0u; index < params.step_count; index++) {
            value = row_step(params.step_kinds[index], params.step_operands[index], value, column, at);
        }
    }
    if column < params.stride {
        output[at] = value;
    }
    pack_blocks(lane, value, at % params.width, at / BLOCK, column < params.stride);
}
