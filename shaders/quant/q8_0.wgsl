// Q8_0.

fn decode_SLOT(block: u32, row: u32) -> IntegerBlock {
    let at = block * 68u;
    let scale = half_to_float(weights_SLOT[at + 64u + row / 8u][row / 2u % 4u] >> (row % 2u * 16u));
    return IntegerBlock(weights_SLOT[at + row], weights_SLOT[at + 32u + row], scale);
}
