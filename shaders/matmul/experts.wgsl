// The matrices are stacks of experts, and the output has a row for each choice. dense.wgsl has the same names.

var<storage, read> seats: array<u32>;

// Those of the experts before this workgroup's.
var<private> skipped_tiles: u32;

fn run_count() -> u32 {
    return most_runs(batch.tokens * params.used_experts, params.experts, TOKENS);
}

// Returns whether the run's expert is one of this dispatch's. That of an empty run is none.
fn open_run(first_seat: u32) -> bool {
    let expert = (seats[first_seat] >> CHOICE_BITS) - params.first_expert;
    skipped_tiles = expert * params.tiles.x;
    return expert < params.bound_experts;
}

fn token_at(seat: u32) -> u32 {
    let word = seats[seat];
    return select(word % (1u << CHOICE_BITS), ABSENT, word == ABSENT);
}

// Empty seats read the first row, and their results are dropped.
fn operands_of(seat: u32) -> u32 {
    let choice = token_at(seat);
    return select(choice / params.choices_per_operand, 0u, choice == ABSENT) * params.blocks * OPERAND_SIZE;
}
