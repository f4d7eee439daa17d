// One product through the activation, times some columns of another value if there is one.

var<storage, read> other: array<f32>;

fn combine(thread: Thread, tile: u32) {
    let block = params.first_block.x + tile;
    sum_part_0(thread, tile);
    var value = activated(join_parts(thread, 0u, tile));
    if is_live(thread) && params.other_blocks != 0u {
        let at = (thread.first_token + thread.part) * params.other_blocks + params.other_start + block;
        value = settle(mul(value, other[at * BLOCK + thread.row]));
    }
    finish(thread, block, value);
}
