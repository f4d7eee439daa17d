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
    gain: u32,
    bias: u32,
    adds: u32,
    scale: f32,
    learned_scale: u32,
    pack_gain: u32,
}

var<uniform> params: Params;
var<storage, read> input: array<f32>;
var<storage, read> addend: array<f32>;
var<storage, read_write> output: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let span_groups = (params.stride + 255u) / 256u;
    let start = group_index(id) / span_groups * params.stride;
    if start >= batch.tokens * params.width {
        return;
    }
    let first_term = select(params.size, lane, lane < 64u);
    var mean = 0.0;
    if params.centres != 0u {
        var sum = 0.0;
        for (var index = first_term; index < params.size; index += 64u) {
            sum = add(sum, input[start + index]);
        }
        mean = flush(mul(join_lanes(lane, sum), params.inverse_width));
        workgroupBarrier();
    }
    var factor = 1.0;
    if params.inverse_width != 0.0 {
        var squares = 0.0;
        for (var index = first_term; index < params.size; index += 64u) {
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
        value = plus_vector(times_vector(value, params.gain, column), params.bias, column);
        if params.adds != 0u {
            value = settle(add(value, addend[at]));
        }
        value = times_vector(settle(mul(value, params.scale)), params.learned_scale, 0u);
    }
    if column < params.stride {
        output[at] = value;
    }
    pack_blocks(lane, value, at % params.width, at / 32u, column < params.stride);
}
