// One bound matrix; SLOT becomes its index. Its format's decoder follows.
//
// Weights lie in tiles of 32 rows, as src/quant/layout.rs arranges them, so that neighbouring threads read
// neighbouring addresses. Places count vec4s: a run of one word for each row takes 8, and one of 16 bits takes 4.

var<storage, read> weights_SLOT: array<vec4<u32>>;

fn word_SLOT(run: u32, row: u32) -> u32 {
    return weights_SLOT[run + row / 4u][row % 4u];
}

fn half_SLOT(run: u32, row: u32) -> u32 {
    return word_SLOT(run, row / 2u) >> (row % 2u * 16u);
}

// `tile` counts from the start of the binding, and a row has `blocks` blocks. This is the block that comes `later` than
// `first` in the same group, so that a compiler sees that such blocks share the group's scales.
fn block_SLOT(tile: u32, blocks: u32, first: u32, later: u32, row: u32) -> DECODED {
    let start = tile * (blocks * BLOCK_SIZE + (blocks + 7u) / 8u * GROUP_SIZE);
    let group = start + first / 8u * (8u * BLOCK_SIZE + GROUP_SIZE);
    return decode_SLOT(group + GROUP_SIZE + (first % 8u + later) * BLOCK_SIZE, group, row);
}
