// What adapters add to the products; see Rust's `Adapt`.

var<storage, read> addend: array<f32>;

fn plus_addend(product: f32, token: u32, slot: u32, row: u32) -> f32 {
    return settle(add(product, addend[(token * params.addend_blocks + params.first_block[slot]) * BLOCK + row]));
}
