// Up to three products side by side.

fn combine(thread: Thread, index: u32) {
    let starts = vec3(0u, params.tiles.x, params.tiles.x + params.tiles.y);
    let slot = u32(index >= starts.y) + u32(index >= starts.z);
    let tile = index - starts[slot];
    if slot == 0u {
        sum_part_0(thread, tile);
    } else if slot == 1u {
        sum_part_1(thread, tile);
    } else {
        sum_part_2(thread, tile);
    }
    finish(thread, params.first_block[slot] + tile, join_parts(thread, slot, tile));
}
