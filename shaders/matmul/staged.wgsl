// The matmul for many tokens, whose time goes into arithmetic. A workgroup takes 64 rows by TOKENS tokens, and a thread
// 4 by 4. Each block of weights and of activations is fetched once into workgroup memory, by staged_rows.wgsl.

const ROWS = 64u;
// A thread's rows lie this far apart, so that neighbouring threads read and write neighbouring places.
const ROW_STRIDE = 16u;
// A line of the stage has one vec4 for each row, and then one for each token.
const LINE = ROWS + TOKENS;

// A line for each unit of a block. Integer formats have their scales and headers in the next two.
var<workgroup> stage: array<array<vec4<u32>, LINE>, STAGE_LINES>;

struct Thread {
    // Also the place in each line that the thread fills.
    lane: u32,
    // The places of its first row and of its first token.
    row: u32,
    token: u32,
    // Where the blocks of the token that it fetches start.
    operands: u32,
}

struct Sums {
    // By token and row.
    values: array<f32, 16>,
    // Of the token that the thread fetches.
    squares: f32,
}

fn add_sums(a: Sums, b: Sums) -> Sums {
    var sums: Sums;
    for (var index = 0u; index < 16u; index++) { // unrolled
        sums.values[index] = add(a.values[index], b.values[index]);
    }
    sums.squares = add(a.squares, b.squares);
    return sums;
}

fn fetches_token(lane: u32) -> bool {
    return lane >= ROWS && lane < LINE;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let place = place_of(id, ROWS / BLOCK);
    if !place.exists {
        return;
    }
    let own_token = lane / ROW_STRIDE * 4u;
    let fetched_seat = place.first_seat + max(lane, ROWS) - ROWS;
    let thread = Thread(lane, lane % ROW_STRIDE, ROWS + own_token, operands_of(fetched_seat));
    var sums = sum_rows(thread, place);
    var up_sums: Sums;
    if IS_GATED {
        up_sums = sum_rows_1(thread, place.tile);
    }

    workgroupBarrier();
    if fetches_token(lane) {
        stage[0][lane] = vec4(bitcast<u32>(norm_factor(sums.squares)));
    }
    workgroupBarrier();
    for (var index = 0u; index < 16u; index++) {
        let token = token_at(place.first_seat + own_token + index / 4u);
        let row = place.tile * BLOCK + thread.row + index % 4u * ROW_STRIDE;
        if token != ABSENT && row < params.tiles[place.slot] * BLOCK {
            let factor = bitcast<f32>(stage[0][thread.token + index / 4u].x);
            let product = product_of(sums.values[index], factor, token, place.slot, row);
            var up = 0.0;
            if IS_GATED {
                up = product_of(up_sums.values[index], factor, token, 1u, row);
            }
            let column = params.first_block[place.slot] * BLOCK + row;
            output[output_index(token, column)] = combine(product, up, token, column);
        }
    }
}
