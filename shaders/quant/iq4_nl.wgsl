// IQ4_NL.

fn decode_SLOT(at: u32, group: u32, row: u32) -> IntegerBlock {
    return scaled(looked_up(nibbles(weights_SLOT[at + row]), TABLE), half_SLOT(at + 32u, row));
}
