// Takes the place of addend.wgsl in a matmul that no adapter changes.

fn plus_addend(product: f32, token: u32, slot: u32, row: u32) -> f32 {
    return product;
}
