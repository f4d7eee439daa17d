// Q8_0.

fn decode_SLOT(at: u32, group: u32, row: u32) -> IntegerBlock {
    return scaled(Quads(weights_SLOT[at + row], weights_SLOT[at + 32u + row]), half_SLOT(at + 64u, row));
}
