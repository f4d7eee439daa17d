// Several rows, second dispatch. Tokens times heads are enough workgroups, so each takes its query through every tile.

var<storage, read> queries: array<vec2<f32>>;
var<storage, read_write> output: array<vec2<f32>>;

// Each thread touches only its own pairs.
var<workgroup> mixed: array<vec2<f32>, MAX_PAIRS>;

@compute @workgroup_size(TILE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let token = group_index(id) / params.query_heads;
    let head = group_index(id) % params.query_heads;
    if token >= batch.tokens {
        return;
    }
    let start = token * params.width / 2u + head * params.pairs;
    for (var pair = lane; pair < params.pairs; pair += TILE) {
        query[pair] = queries[start + pair];
        mixed[pair] = vec2(0.0);
    }
    workgroupBarrier();

    let row = table_row(token);
    let position = row.viewpoint;
    var peak = NO_SCORE;
    var total = 0.0;
    for (var tile = first_visible(position) / TILE; tile <= position / TILE; tile++) {
        let run = run_start(row, tile, head / (params.query_heads / params.kv_heads));
        let slots = visible_slots(tile, position);
        var score = 0.0;
        if lane >= slots.x && lane < slots.y {
            for (var pair = 0u; pair < params.pairs; pair++) {
                score = add_pair_product(score, pair, keys[key_index(run, lane, pair)]);
            }
        }
        let weighed = weigh(lane, score, slots);
        let factors = merge_factors(peak, weighed.x);
        peak = max(peak, weighed.x);
        total = rescaled_sum(total, weighed.y, factors);
        for (var pair = lane; pair < params.pairs; pair += TILE) {
            let sums = mix_values(run, slots, pair);
            let running = mixed[pair];
            mixed[pair] = vec2(rescaled_sum(running.x, sums.x, factors), rescaled_sum(running.y, sums.y, factors));
        }
    }

    let inverse = reciprocal(total);
    for (var pair = lane; pair < params.pairs; pair += TILE) {
        output[start + pair] = vec2(settle(mul(mixed[pair].x, inverse)), settle(mul(mixed[pair].y, inverse)));
    }
    let padding = params.query_heads * params.pairs + lane;
    if head == 0u && 2u * padding < params.width {
        output[token * params.width / 2u + padding] = vec2(0.0);
    }
}
