// One matrix of staged.wgsl.

// Float formats fill the stage with their units, and have no scales.
const SCALES_LINE_SLOT = UNITS_SLOT % STAGE_LINES;
const MULTIPLES_LINE_SLOT = SCALES_LINE_SLOT + 1u;

// Returns the block's sum of squares to the threads that fetch a token.
fn fill_stage_SLOT(thread: Thread, tile: u32, block: u32) -> f32 {
    if thread.lane < ROWS {
        // Rows past the matrix's end repeat its last tile, and their results are dropped.
        let own_tile = min(tile + thread.lane / BLOCK, params.tiles[SLOT] - 1u);
        let weights = fetch_SLOT(own_tile, block, 0u, thread.lane % BLOCK);
        for (var unit = 0u; unit < UNITS_SLOT; unit++) { // unrolled
            stage[unit][thread.lane] = weights.units[unit];
        }
        if HAS_SCALES_SLOT {
            stage[SCALES_LINE_SLOT][thread.lane] = weights.scales.factors;
        }
        if HAS_HALVES_SLOT {
            stage[MULTIPLES_LINE_SLOT][thread.lane] = weights.scales.multiples;
        }
    } else if fetches_token(thread.lane) {
        let at = thread.operands + block * OPERAND_SIZE;
        let header = operands[at];
        for (var unit = 0u; unit < UNITS_SLOT; unit++) { // unrolled
            stage[unit][thread.lane] = operands[at + FIRST_OPERAND_UNIT_SLOT + unit];
        }
        if HAS_SCALES_SLOT {
            stage[SCALES_LINE_SLOT][thread.lane] = header;
        }
        return bitcast<f32>(header.y);
    }
    return 0.0;
}

// The staged block's term for each of the thread's tokens and rows.
fn staged_terms_SLOT(thread: Thread) -> array<f32, 16> {
    var partials: array<Partial_SLOT, 16>;
    for (var unit = 0u; unit < UNITS_SLOT; unit++) { // unrolled
        var weights: array<vec4<u32>, 4>;
        for (var row = 0u; row < 4u; row++) { // unrolled
            weights[row] = stage[unit][thread.row + row * ROW_STRIDE];
        }
        for (var token = 0u; token < 4u; token++) { // unrolled
            let activations = stage[unit][thread.token + token];
            for (var row = 0u; row < 4u; row++) { // unrolled
                partials[4u * token + row] = add_unit_SLOT(partials[4u * token + row], unit, weights[row], activations);
            }
        }
    }
    var headers: array<vec4<u32>, 4>;
    for (var token = 0u; token < 4u; token++) { // unrolled
        headers[token] = stage[SCALES_LINE_SLOT][thread.token + token];
    }
    var terms: array<f32, 16>;
    for (var row = 0u; row < 4u; row++) { // unrolled
        let at = thread.row + row * ROW_STRIDE;
        let scales = Scales(stage[SCALES_LINE_SLOT][at], stage[MULTIPLES_LINE_SLOT][at]);
        for (var token = 0u; token < 4u; token++) { // unrolled
            terms[4u * token + row] = term_SLOT(partials[4u * token + row], scales, headers[token]);
        }
    }
    return terms;
}

fn sum_rows_SLOT(thread: Thread, tile: u32) -> Sums {
    var totals: Sums;
    for (var first = 0u; first < params.blocks; first += params.part_blocks) {
        var part = Sums();
        for (var block = first; block < min(first + params.part_blocks, params.blocks); block++) {
            workgroupBarrier();
            let squares = fill_stage_SLOT(thread, tile, block);
            workgroupBarrier();
            part = add_sums(part, Sums(staged_terms_SLOT(thread), squares));
        }
        totals = add_sums(totals, part);
    }
    return totals;
}
