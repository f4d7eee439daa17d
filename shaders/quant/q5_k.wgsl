// Q5_K.

fn decode_SLOT(at: u32, group: u32, row: u32) -> IntegerBlock {
    let values = with_high(nibbles(weights_SLOT[at + row]), single_bits(word_SLOT(at + 32u, row)), 4u);
    return grouped(values, half_SLOT(at + 40u, row), half_SLOT(group, row), half_SLOT(group + 4u, row));
}
