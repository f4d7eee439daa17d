// Q4_K.

fn decode_SLOT(at: u32, group: u32, row: u32) -> IntegerBlock {
    let values = nibbles(weights_SLOT[at + row]);
    return grouped(values, half_SLOT(at + 32u, row), half_SLOT(group, row), half_SLOT(group + 4u, row));
}
