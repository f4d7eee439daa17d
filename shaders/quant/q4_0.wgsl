// Q4_0.

fn decode_SLOT(at: u32, group: u32, row: u32) -> IntegerBlock {
    return scaled(less(nibbles(weights_SLOT[at + row]), 8u), half_SLOT(at + 32u, row));
}
