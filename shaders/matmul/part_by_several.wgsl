// SHARES threads sum a part of a row, for one token. Only the additions have an order, so all can make terms at once.

fn sum_rows_SLOT(thread: Thread, tile: u32) -> Sums {
    let start = operands_of(thread.first_seat);
    var sums: Sums;
    // A part of an odd length may begin one block into its first round.
    for (var done = 0u; done < params.part_blocks + params.part_blocks % AHEAD; done += ROUND) {
        let first = thread.start / AHEAD * AHEAD + done;
        let fetches = min((max(thread.end, first) - first + AHEAD - 1u) / AHEAD, ROUND / AHEAD);
        for (var fetch = thread.share; fetch < fetches; fetch += SHARES) {
            let block = first + fetch * AHEAD;
            let fetched = fetch_ahead_SLOT(tile, block, thread.row);
            var squares: array<f32, AHEAD>;
            for (var later = 0u; later < AHEAD; later++) { // unrolled
                let at = start + block * OPERAND_SIZE + later * OPERAND_SIZE;
                round_terms[thread.part][fetch][later][thread.row] = block_term_SLOT(fetched[later], at);
                squares[later] = bitcast<f32>(operands[at].y);
            }
            if thread.row == 0u {
                round_squares[thread.part][fetch] = squares;
            }
        }
        sums = add_round(sums, thread, first);
    }
    return sums;
}
