// Q6_K.

fn decode_SLOT(at: u32, group: u32, row: u32) -> IntegerBlock {
    let high = bit_pairs(word_SLOT(at + 32u, row), word_SLOT(at + 40u, row));
    let values = with_high(nibbles(weights_SLOT[at + row]), high, 4u);
    return grouped_halves(less(values, 32u), half_SLOT(at + 48u, row), half_SLOT(group, row));
}
