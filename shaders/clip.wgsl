// Holds each value within two bounds. A thread makes one column of one token.

struct Params {
    // Of the input, without its padding and with it.
    width: u32,
    padded: u32,
    output_width: u32,
    start: u32,
    // Where the two bounds are among the vectors.
    least: u32,
    most: u32,
    is_gate: u32,
}

var<uniform> params: Params;
var<storage, read> input: array<f32>;
var<storage, read> gated: array<f32>;
var<storage, read_write> output: array<f32>;

fn clipped(value: f32) -> f32 {
    if params.least == ABSENT {
        return value;
    }
    let least = vectors[params.least];
    let most = vectors[params.most];
    let raised = select(value, least, value < least);
    return flush(select(raised, most, raised > most));
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = group_index(id) * 256u + lane;
    let token = at / params.padded;
    let column = at % params.padded;
    if token >= batch.tokens {
        return;
    }
    var value = 0.0;
    if column < params.width {
        value = clipped(input[at]);
        if params.is_gate != 0u {
            value = settle(mul(gelu(value), gated[at]));
        }
    }
    output[token * params.output_width + params.start + column] = value;
}
