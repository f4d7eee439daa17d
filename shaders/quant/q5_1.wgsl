// Q5_1.

fn decode_SLOT(at: u32, group: u32, row: u32) -> IntegerBlock {
    let values = with_high(nibbles(weights_SLOT[at + row]), single_bits(word_SLOT(at + 32u, row)), 4u);
    return scaled_and_offset(values, half_SLOT(at + 40u, row), half_SLOT(at + 44u, row));
}
