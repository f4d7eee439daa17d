// IQ4_XS.

fn decode_SLOT(at: u32, group: u32, row: u32) -> IntegerBlock {
    return grouped_halves(looked_up(nibbles(weights_SLOT[at + row]), TABLE), half_SLOT(at + 32u, row), half_SLOT(group, row));
}
