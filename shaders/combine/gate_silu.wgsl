// silu(first product) * second product.

fn tile_count() -> u32 {
    return params.tiles.x;
}

fn combine(thread: Thread, tile: u32) {
    sum_part_0(thread, tile);
    let gate = join_parts(thread);
    workgroupBarrier();
    sum_part_1(thread, tile);
    finish(thread, params.first_block.x + tile, gated_silu(gate, join_parts(thread)));
}
