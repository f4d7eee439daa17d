// The residual stream plus one product.

var<storage, read> other: array<f32>;

fn combine(thread: Thread, tile: u32) {
    let block = params.first_block.x + tile;
    sum_part_0(thread, tile);
    var value = join_parts(thread, 0u, tile);
    if is_live(thread) {
        value = settle(add(other[output_block(thread, block) * BLOCK + thread.row], value));
    }
    finish(thread, block, value);
}
