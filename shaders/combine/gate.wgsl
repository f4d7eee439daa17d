// The first product through the activation, times the second.

fn combine(thread: Thread, tile: u32) {
    sum_part_0(thread, tile);
    let gate = join_parts(thread, 0u, tile);
    workgroupBarrier();
    sum_part_1(thread, tile);
    finish(thread, params.first_block.x + tile, settle(mul(activated(gate), join_parts(thread, 1u, tile))));
}
