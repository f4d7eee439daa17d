// The terms of one matrix in parts.wgsl, with the activations read where they lie.

// All of these are asked for before the first is used, so that their loads overlap. `first` is a multiple of AHEAD.
// Blocks past the row's end give terms that nobody adds.
fn fetch_ahead_SLOT(tile: u32, first: u32, row: u32) -> array<Weights_SLOT, AHEAD> {
    var fetched: array<Weights_SLOT, AHEAD>;
    for (var later = 0u; later < AHEAD; later++) { // unrolled
        fetched[later] = fetch_SLOT(tile, first, later, row);
    }
    return fetched;
}

// `at` is where the block of activations starts.
fn block_term_SLOT(weights: Weights_SLOT, at: u32) -> f32 {
    var partial: Partial_SLOT = Partial_SLOT();
    for (var unit = 0u; unit < UNITS_SLOT; unit++) { // unrolled
        partial = add_unit_SLOT(partial, unit, weights.units[unit], operands[at + FIRST_OPERAND_UNIT_SLOT + unit]);
    }
    return term_SLOT(partial, weights.scales, operands[at]);
}
