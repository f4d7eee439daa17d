// Up to three products side by side.

fn combine(product: f32, up: f32, token: u32, column: u32) -> f32 {
    return product;
}
