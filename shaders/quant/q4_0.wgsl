// Q4_0. In every decoder, `block` counts a tile's blocks from the start of the binding.

fn decode_SLOT(block: u32, row: u32) -> IntegerBlock {
    let at = block * 36u;
    let nibbles = weights_SLOT[at + row];
    // Adding 120 and flipping the top bit subtracts 8 from each byte without a borrow.
    let low = ((nibbles & vec4(0x0f0f0f0fu)) + vec4(0x78787878u)) ^ vec4(0x80808080u);
    let high = (((nibbles >> vec4(4u)) & vec4(0x0f0f0f0fu)) + vec4(0x78787878u)) ^ vec4(0x80808080u);
    return IntegerBlock(low, high, half_to_float(weights_SLOT[at + 32u + row / 8u][row / 2u % 4u] >> (row % 2u * 16u)));
}
