// The matmul for 1 token or a few, whose time goes into reading weights. A workgroup takes one tile of 32 rows.
//
// Its first 256 threads stand for the rows times the 8 parts of a row, and get their part's sums from
// part_by_one.wgsl or part_by_several.wgsl. Then they stand for the rows times the tokens, and join the parts. The
// result is a whole block of the output, so it can be packed here too.

// By token, part and row.
var<workgroup> part_sums: array<f32, TOKENS * 256u>;
// By token and part.
var<workgroup> part_squares: array<f32, TOKENS * PARTS>;

struct Thread {
    row: u32,
    part: u32,
    // The part's blocks.
    start: u32,
    end: u32,
    // Which of the part's threads this is.
    share: u32,
    first_seat: u32,
}

// Of one part.
struct Sums {
    by_token: array<f32, TOKENS>,
    // The activations' sum of squares, for the token `row % TOKENS`.
    squares: f32,
}

// Every thread calls this. Those that are live get the product for their row and token.
fn join_parts(lane: u32, sums: Sums, token: u32, slot: u32, tile: u32, is_live: bool) -> f32 {
    let row = lane % BLOCK;
    if lane < 256u {
        for (var token = 0u; token < TOKENS; token++) { // unrolled
            part_sums[token * 256u + lane] = sums.by_token[token];
        }
        if row < TOKENS {
            part_squares[row * PARTS + lane / BLOCK] = sums.squares;
        }
    }
    workgroupBarrier();
    if !is_live {
        return 0.0;
    }
    let first_part = lane / BLOCK * PARTS;
    var total = 0.0;
    var squares = 0.0;
    for (var part = 0u; part < PARTS; part++) { // unrolled
        total = add(total, part_sums[(first_part + part) * BLOCK + row]);
        squares = add(squares, part_squares[first_part + part]);
    }
    return product_of(total, norm_factor(squares), token, slot, tile * BLOCK + row);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let place = place_of(id, 1u);
    if !place.exists {
        return;
    }
    let part = lane / BLOCK % PARTS;
    let start = part * params.part_blocks;
    let end = min(start + params.part_blocks, params.blocks);
    let thread = Thread(lane % BLOCK, part, start, end, lane / 256u, place.first_seat);
    let token = token_at(place.first_seat + lane / BLOCK);
    let is_live = lane / BLOCK < TOKENS && token != ABSENT;

    // Both matrices are read before the first barrier, so that their loads overlap.
    let sums = sum_rows(thread, place);
    var up_sums: Sums;
    if IS_GATED {
        up_sums = sum_rows_1(thread, place.tile);
    }
    let product = join_parts(lane, sums, token, place.slot, place.tile, is_live);
    var up = 0.0;
    if IS_GATED {
        workgroupBarrier();
        up = join_parts(lane, up_sums, token, 1u, place.tile, is_live);
    }

    let column = (params.first_block[place.slot] + place.tile) * BLOCK + thread.row;
    var value = 0.0;
    if is_live {
        value = combine(product, up, token, column);
        output[output_index(token, column)] = value;
    }
    pack_blocks(lane, value, column, output_index(token, column) / BLOCK, is_live);
}
