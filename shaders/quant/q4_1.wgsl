// Q4_1.

fn decode_SLOT(at: u32, group: u32, row: u32) -> IntegerBlock {
    return scaled_and_offset(nibbles(weights_SLOT[at + row]), half_SLOT(at + 32u, row), half_SLOT(at + 36u, row));
}
