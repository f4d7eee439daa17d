// One product through the activation, times some columns of another value if there is one.

var<storage, read> other: array<f32>;

fn combine(product: f32, up: f32, token: u32, column: u32) -> f32 {
    let value = activated(product);
    if params.other_blocks == 0u {
        return value;
    }
    return settle(mul(value, other[(token * params.other_blocks + params.other_start) * BLOCK + column]));
}
