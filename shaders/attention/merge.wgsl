// Joins the tiles of split.wgsl in order, one element a thread, and packs the result.
//
// A tile's factors depend only on the largest score before it, which has no order. So the threads first stand for heads
// times a round of tiles, and each works out one pair of factors for all the others.

var<storage, read> partials: array<f32>;
var<storage, read_write> output: array<f32>;

const LONGEST_ROUND = 32u;
// The floats that a thread loads before it uses the first.
const AHEAD = 4u;

// By head and tile of the round.
var<workgroup> tile_peaks: array<f32, 256>;
var<workgroup> tile_totals: array<f32, 256>;
var<workgroup> tile_factors: array<vec2<f32>, 256>;

// Leaves the factors of the tile at `lane`, whose head's round begins at `first`. Returns the peak after the round.
fn work_out_factors(lane: u32, first: u32, count: u32, peak_before_round: f32) -> f32 {
    var peak = peak_before_round;
    var peak_before_own = peak;
    for (var at = first; at < first + count; at++) {
        peak_before_own = select(peak_before_own, peak, at == lane);
        peak = max(peak, tile_peaks[at]);
    }
    tile_factors[lane] = merge_factors(peak_before_own, tile_peaks[lane]);
    return peak;
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let column_groups = (params.width + 255u) / 256u;
    let token = group_index(id) / column_groups;
    if token >= batch.tokens {
        return;
    }
    let row = table_row(token);
    let tiles = last_visible(row) / TILE + 1u - first_visible(row) / TILE;
    let size = 2u * params.pairs;
    let first_column = group_index(id) % column_groups * 256u;
    let first_head = first_column / size;
    let heads = min((first_column + 255u) / size + 1u, params.query_heads) - first_head;
    let round = min(256u / heads, LONGEST_ROUND);
    let column = first_column + lane;
    let head = column / size;

    var peak = NO_SCORE;
    var total = 0.0;
    var value = 0.0;
    for (var done = 0u; done < tiles; done += round) {
        let count = min(round, tiles - done);
        let has_tile = lane / round < heads && lane % round < count;
        workgroupBarrier();
        if has_tile {
            let start = partial_start(token, done + lane % round, first_head + lane / round);
            tile_peaks[lane] = partials[start];
            tile_totals[lane] = partials[start + 1u];
        }
        workgroupBarrier();
        if has_tile {
            peak = work_out_factors(lane, lane - lane % round, count, peak);
        }
        workgroupBarrier();
        for (var first = 0u; first < count && head < params.query_heads; first += AHEAD) {
            var mixed: array<f32, AHEAD>;
            for (var index = 0u; index < AHEAD; index++) { // unrolled
                let seen = done + min(first + index, count - 1u);
                mixed[index] = partials[partial_start(token, seen, head) + 2u + column % size];
            }
            for (var index = 0u; index < AHEAD; index++) { // unrolled
                let counts = first + index < count;
                let at = (head - first_head) * round + min(first + index, count - 1u);
                total = select(total, rescaled_sum(total, tile_totals[at], tile_factors[at]), counts);
                value = select(value, rescaled_sum(value, mixed[index], tile_factors[at]), counts);
            }
        }
    }
    if head < params.query_heads {
        value = settle(mul(value, reciprocal(total)));
    }
    let at = token * params.width + column;
    if column < params.width {
        output[at] = value;
    }
    pack_blocks(lane, value, column, at / BLOCK, column < params.width);
}
