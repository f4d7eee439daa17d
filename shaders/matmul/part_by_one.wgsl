// One thread sums a part of a row.

fn sum_rows_SLOT(thread: Thread, tile: u32) -> Sums {
    var starts: array<u32, TOKENS>;
    for (var token = 0u; token < TOKENS; token++) { // unrolled
        starts[token] = operands_of(thread.first_seat + token);
    }
    let squares_start = select(operands_of(thread.first_seat + thread.row % TOKENS), starts[0], TOKENS == 1u);
    var sums: Sums;
    for (var first = thread.start / AHEAD * AHEAD; first < thread.end; first += AHEAD) {
        let fetched = fetch_ahead_SLOT(tile, first, thread.row);
        for (var later = 0u; later < AHEAD; later++) { // unrolled
            // The first block may lie before the part, and the others after it. Those count as zero.
            let counts = AHEAD == 1u || select((first + later < thread.end), (first >= thread.start), later == 0u);
            let offset = first * OPERAND_SIZE + later * OPERAND_SIZE;
            for (var token = 0u; token < TOKENS; token++) { // unrolled
                let term = block_term_SLOT(fetched[later], starts[token] + offset);
                sums.by_token[token] = add(sums.by_token[token], select(0.0, term, counts));
            }
            sums.squares = add(sums.squares, select(0.0, bitcast<f32>(operands[squares_start + offset].y), counts));
        }
    }
    return sums;
}
