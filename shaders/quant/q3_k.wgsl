// Q3_K.

fn decode_SLOT(at: u32, group: u32, row: u32) -> IntegerBlock {
    let low = bit_pairs(word_SLOT(at, row), word_SLOT(at + 8u, row));
    let values = with_high(low, single_bits(word_SLOT(at + 16u, row)), 2u);
    return grouped_halves(less(values, 4u), half_SLOT(at + 24u, row), half_SLOT(group, row));
}
