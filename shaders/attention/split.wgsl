// Attention for a few rows. Their heads are too few workgroups, so each head gets one for each tile of the context, and
// merge.wgsl joins the tiles. The 64 threads stand for the tile's positions while scoring, and for pairs of the head's
// elements while mixing the values.

var<storage, read> queries: array<vec2<f32>>;
var<storage, read> keys: array<vec4<u32>>;
var<storage, read> values: array<vec4<u32>>;
var<storage, read_write> partials: array<vec2<f32>>;

// The vec4s that a thread loads before it uses the first.
const AHEAD = 4u;

// The pairs of elements, or the slots, that so many vec4s hold.
const RUN = 4u * AHEAD;

var<workgroup> query: array<array<vec2<f32>, RUN>, MAX_PAIRS / RUN>;
var<workgroup> scores: array<f32, TILE>;
var<workgroup> weights: array<array<f32, RUN>, TILE / RUN>;

fn score_of(run: u32, slot: u32) -> f32 {
    var score = 0.0;
    for (var first = 0u; first < params.units; first += AHEAD) {
        var units: array<vec4<u32>, AHEAD>;
        for (var index = 0u; index < AHEAD; index++) { // unrolled
            // Past the head's end its last unit comes again, and meets zeros in the query.
            units[index] = keys[key_index(run, slot, min(first + index, params.units - 1u))];
        }
        for (var index = 0u; index < AHEAD; index++) { // unrolled
            for (var pair = 0u; pair < 4u; pair++) { // unrolled
                let key = exact_half_pair(units[index][pair]);
                let asked = query[first / AHEAD][4u * index + pair];
                score = add_exact_product(add_exact_product(score, asked.x, key.x), asked.y, key.y);
            }
        }
    }
    return score;
}

fn mix_values(run: u32, slots: vec2<u32>, pair: u32) -> vec2<f32> {
    var sums = vec2(0.0);
    for (var first = slots.x / RUN * AHEAD; 4u * first < slots.y; first += AHEAD) {
        var quads: array<vec4<u32>, AHEAD>;
        for (var index = 0u; index < AHEAD; index++) { // unrolled
            quads[index] = values[value_index(run, first + index, pair)];
        }
        for (var index = 0u; index < AHEAD; index++) { // unrolled
            for (var slot = 0u; slot < 4u; slot++) { // unrolled
                let value = exact_half_pair(quads[index][slot]);
                let weight = weights[first / AHEAD][4u * index + slot];
                sums = vec2(add_exact_product(sums.x, weight, value.x), add_exact_product(sums.y, weight, value.y));
            }
        }
    }
    return sums;
}

@compute @workgroup_size(TILE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let head = group_index(id) % params.query_heads;
    let seen = group_index(id) / params.query_heads % most_tiles();
    let token = group_index(id) / params.query_heads / most_tiles();
    let row = table_row(min(token, batch.tokens - 1u));
    let tile = first_visible(row) / TILE + seen;
    if token >= batch.tokens || tile > last_visible(row) / TILE {
        return;
    }
    let run = run_start(row, tile, head / (params.query_heads / params.kv_heads));
    let slots = slots_between(tile, first_visible(row), last_visible(row));

    let query_start = token * params.width / 2u + head * params.pairs;
    for (var pair = lane; pair < (params.pairs + RUN - 1u) / RUN * RUN; pair += TILE) {
        let elements = queries[query_start + min(pair, params.pairs - 1u)];
        query[pair / RUN][pair % RUN] = select(vec2(0.0), elements, pair < params.pairs);
    }
    workgroupBarrier();
    var score = NO_SCORE;
    if lane >= slots.x && lane < slots.y {
        score = with_bias(score_of(run, lane), head, row.position, tile * TILE + lane);
    }
    scores[lane] = score;
    workgroupBarrier();
    var peak = NO_SCORE;
    for (var slot = 0u; slot < TILE; slot++) { // unrolled
        peak = max(peak, scores[slot]);
    }
    weights[lane / RUN][lane % RUN] = softmax_weight(score, peak);
    workgroupBarrier();

    let start = partial_start(token, seen, head) / 2u;
    for (var pair = lane; pair < params.pairs; pair += TILE) {
        partials[start + 1u + pair] = mix_values(run, slots, pair);
    }
    if lane == TILE - 1u {
        var total = 0.0;
        for (var slot = slots.x; slot < slots.y; slot++) {
            total = add(total, weights[slot / RUN][slot % RUN]);
        }
        partials[start] = vec2(peak, total);
    }
}
