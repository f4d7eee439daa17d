// Where the threads of part_by_several.wgsl leave their terms.

// The blocks of each part that are taken between two barriers.
const ROUND = 16u;

// By part, fetch of the round, block of the fetch, and row.
var<workgroup> round_terms: array<array<array<array<f32, BLOCK>, AHEAD>, ROUND / AHEAD>, PARTS>;
var<workgroup> round_squares: array<array<array<f32, AHEAD>, ROUND / AHEAD>, PARTS>;

// Every thread calls this. The first of each part adds the part's terms, in order. The round began with block `first`.
fn add_round(before: Sums, thread: Thread, first: u32) -> Sums {
    var sums = before;
    workgroupBarrier();
    if thread.share == 0u {
        for (var block = max(first, thread.start); block < min(first + ROUND, thread.end); block++) {
            let fetch = (block - first) / AHEAD;
            sums.by_token[0] = add(sums.by_token[0], round_terms[thread.part][fetch][block % AHEAD][thread.row]);
            sums.squares = add(sums.squares, round_squares[thread.part][fetch][block % AHEAD]);
        }
    }
    workgroupBarrier();
    return sums;
}
