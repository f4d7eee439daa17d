// IQ2_XXS.

fn decode_SLOT(at: u32, group: u32, row: u32) -> IntegerBlock {
    let values = looked_up(nibbles(weights_SLOT[at + row]), TABLE);
    return in_units(grouped_halves(values, half_SLOT(at + 32u, row), half_SLOT(group, row)), UNIT_BITS);
}
