// The residual stream plus one product.

var<storage, read> other: array<f32>;

fn combine(product: f32, up: f32, token: u32, column: u32) -> f32 {
    return settle(add(other[output_index(token, column)], product));
}
