// Every token meets the whole matrix, so its seat is its own number. experts.wgsl has the same names.

const skipped_tiles = 0u;

fn token_count() -> u32 {
    return select(batch.tokens, batch.logit_rows, params.is_head != 0u);
}

// A workgroup takes a run of TOKENS seats.
fn run_count() -> u32 {
    return (token_count() + TOKENS - 1u) / TOKENS;
}

fn open_run(first_seat: u32) -> bool {
    return true;
}

// The output's row, or ABSENT.
fn token_at(seat: u32) -> u32 {
    return select(ABSENT, seat, seat < token_count());
}

// Where a seat's blocks start. Seats past the batch's end repeat its last, and their results are dropped.
fn operands_of(seat: u32) -> u32 {
    var row = min(seat, token_count() - 1u);
    if params.is_head != 0u {
        row = batch.head_rows[row / 4u][row % 4u];
    }
    return row * params.blocks * OPERAND_SIZE;
}
