// Adds the chosen experts' results, each times its weight, to the residual. A thread makes one column of one token.

struct Params {
    width: u32,
    used: u32,
    pack_gain: u32,
}

var<uniform> params: Params;
var<storage, read> input: array<f32>;
var<storage, read> choices: array<f32>;
var<storage, read> residual: array<f32>;
var<storage, read_write> output: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let at = group_index(id) * 256u + lane;
    let token = at / params.width;
    let column = at % params.width;
    var value = 0.0;
    if token < batch.tokens {
        var sum = 0.0;
        for (var slot = 0u; slot < params.used; slot++) {
            let weight = choices[token * BLOCK + MAX_USED_EXPERTS + slot];
            sum = add(sum, mul(weight, input[(token * params.used + slot) * params.width + column]));
        }
        value = settle(add(residual[at], settle(sum)));
        output[at] = value;
    }
    pack_blocks(lane, value, column, at / BLOCK, token < batch.tokens);
}
