// The causal convolution. A workgroup makes 256 columns of one token.

struct Params {
    input_width: u32,
    // Of the output with its padding, and without.
    width: u32,
    size: u32,
    start: u32,
    // Where the columns start that multiply the inputs and the results. ABSENT stands for SiLU instead.
    gate_before: u32,
    gate_after: u32,
    taps: u32,
    weights: u32,
    bias: u32,
    // The positions in a page of the state. A recurrent page has the last few, which go round its slots.
    slots: u32,
    is_recurrent: u32,
    pack_gain: u32,
}

var<uniform> params: Params;
var<storage, read> input: array<f32>;
var<storage, read_write> state: array<f32>;
var<storage, read_write> output: array<f32>;

fn gated_input(token: u32, column: u32) -> f32 {
    let at = token * params.input_width + column;
    if params.gate_before == ABSENT {
        return input[at + params.start];
    }
    return settle(mul(input[at + params.gate_before], input[at + params.start]));
}

fn state_index(row: Row, recurrent_page: u32, position: u32, column: u32) -> u32 {
    let sliding_page = table[row.pages + position / TILE * TILE_WORDS + 1u];
    let page = select(sliding_page, recurrent_page, params.is_recurrent != 0u);
    return (page * params.slots + position % params.slots) * params.size + column;
}

fn convolve(token: u32, column: u32) -> f32 {
    let row = table_row(token);
    let segment = segment_of(row);
    // A segment's last row fills the whole of a recurrent page. In a sliding page, each row keeps its own input.
    let kept = select(1u, select(0u, params.slots, token + 1u == row.segment_end), params.is_recurrent != 0u);
    var sum = 0.0;
    for (var tap = params.taps - 1u - min(row.position, params.taps - 1u); tap < params.taps; tap++) {
        let back = params.taps - 1u - tap;
        var seen: f32;
        if back <= token - segment.first_row {
            seen = gated_input(token - back, column);
        } else {
            seen = state[state_index(row, segment.before, row.position - back, column)];
        }
        if back < kept {
            state[state_index(row, segment.after, row.position - back, column)] = seen;
        }
        sum = add(sum, mul(vectors[params.weights + tap * params.size + column], seen));
    }
    let value = plus_vector(settle(sum), params.bias, column);
    if params.gate_after == ABSENT {
        return times_sigmoid(value, value);
    }
    return settle(mul(value, input[token * params.input_width + params.gate_after + column]));
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = group_index(id) * 256u + lane;
    let column = at % params.width;
    let is_live = at < batch.tokens * params.width;
    var value = 0.0;
    if is_live && column < params.size {
        value = convolve(at / params.width, column);
    }
    if is_live {
        output[at] = value;
    }
    pack_blocks(lane, value, column, at / BLOCK, is_live);
}
