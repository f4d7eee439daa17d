// What the delta rule's two kernels share. delta_ready.wgsl does all that needs no state, for every token at once.

struct Params {
    input_width: u32,
    gates_width: u32,
    key_heads: u32,
    key_size: u32,
    value_heads: u32,
    value_size: u32,
    is_tiled: u32,
    steps_start: u32,
    step_bias: u32,
    rates: u32,
    query_scale: f32,
    epsilon: f32,
}

var<uniform> params: Params;
var<storage, read> input: array<f32>;
// For each token: its normed queries and keys, and then each value head's decay and strength.
var<storage, read_write> readied: array<f32>;

fn key_width() -> u32 {
    return params.key_heads * params.key_size;
}

fn readied_start(token: u32) -> u32 {
    return token * 2u * (key_width() + params.value_heads);
}

fn decay_index(token: u32, value_head: u32) -> u32 {
    return readied_start(token) + 2u * (key_width() + value_head);
}
