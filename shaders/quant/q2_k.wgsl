// Q2_K.

fn decode_SLOT(at: u32, group: u32, row: u32) -> IntegerBlock {
    let values = bit_pairs(word_SLOT(at, row), word_SLOT(at + 8u, row));
    return grouped_nibbles(values, half_SLOT(at + 16u, row), half_SLOT(group, row), half_SLOT(group + 4u, row));
}
