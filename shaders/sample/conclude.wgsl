// Ends a search over all candidates, and clears its bins for the next.

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) lane: u32) {
    let found = narrow_last_tally(lane).xy;
    for (var digit = 0u; digit < DIGITS; digit++) {
        atomicStore(&search.bins[512u * digit + 2u * lane], 0u);
        atomicStore(&search.bins[512u * digit + 2u * lane + 1u], 0u);
    }
    if lane != 0u {
        return;
    }
    search.floor = found;
    if params.goal == TOTAL_MASS {
        picked.total_mass = total_weight();
    } else if params.goal == DRAW && picked.token != NO_TOKEN {
        picked.token = ranked_id(found);
    }
}
