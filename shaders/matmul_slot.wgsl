// One matrix of a matmul. SLOT becomes its index, and TERM the term function for its format.

fn sum_part_SLOT(thread: Thread, tile: u32) {
    var starts: array<u32, TOKENS>;
    for (var token = 0u; token < TOKENS; token++) {
        starts[token] = operands_of(thread, token);
    }
    var sums: array<f32, TOKENS>;
    for (var block = thread.part * params.part_blocks; block < part_end(thread); block++) {
        let weights = block_SLOT(params.first_tile[SLOT] + tile, params.blocks, block, thread.row);
        for (var token = 0u; token < TOKENS; token++) {
            sums[token] = add(sums[token], TERM(weights, (starts[token] + block) * OPERAND_SIZE));
        }
    }
    for (var token = 0u; token < TOKENS; token++) {
        part_sums[token * 256u + thread.lane] = sums[token];
    }
}
