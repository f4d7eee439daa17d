// The first product through the activation, times the second.

fn combine(product: f32, up: f32, token: u32, column: u32) -> f32 {
    return settle(mul(activated(product), up));
}
