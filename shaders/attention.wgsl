// A workgroup takes one head of one token through the cache, a tile of 64 positions at a time. Its threads stand for
// the tile's positions while scoring, and for the head's elements while mixing the values.

struct Params {
    query_heads: u32,
    kv_heads: u32,
    // Half the head size.
    pairs: u32,
    width: u32,
}

var<uniform> params: Params;
var<storage, read> queries: array<vec2<f32>>;
var<storage, read> keys: array<u32>;
var<storage, read> values: array<u32>;
var<storage, read_write> output: array<f32>;

const NO_SCORE = -0x1p100f;

var<workgroup> scores: array<f32, 64>;
var<workgroup> weights: array<f32, 64>;
// Each thread touches only its own elements.
var<workgroup> mixed: array<f32, 512>;

fn score(query_start: u32, kv_head: u32, position: u32) -> f32 {
    var sum = 0.0;
    for (var pair = 0u; pair < params.pairs; pair++) {
        let query = queries[query_start / 2u + pair];
        let key = exact_half_pair(keys[key_index(position, kv_head, pair)]);
        sum = add_exact_product(add_exact_product(sum, query.x, key.x), query.y, key.y);
    }
    return sum;
}

fn mix_values(kv_head: u32, first: u32, count: u32, element: u32) -> f32 {
    var sum = 0.0;
    for (var index = 0u; index < count; index++) {
        let pair = exact_half_pair(values[value_index(first + index, kv_head, element / 2u)]);
        sum = add_exact_product(sum, weights[index], select(pair.x, pair.y, element % 2u == 1u));
    }
    return sum;
}

fn merge_factors(running_peak: f32, tile_peak: f32) -> vec2<f32> {
    let peak = max(running_peak, tile_peak);
    return vec2(exact_exp(sub(running_peak, peak)), exact_exp(sub(tile_peak, peak)));
}

fn rescaled_sum(running: f32, tile: f32, factors: vec2<f32>) -> f32 {
    return add(flush(mul(running, factors.x)), flush(mul(tile, factors.y)));
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let token = group_index(id) / params.query_heads;
    let head = group_index(id) % params.query_heads;
    if token >= batch.tokens {
        return;
    }
    let size = 2u * params.pairs;
    let kv_head = head / (params.query_heads / params.kv_heads);
    let start = token * params.width + head * size;
    let positions = batch.position + token + 1u;

    var peak = NO_SCORE;
    var total = 0.0;
    for (var element = lane; element < size; element += 64u) {
        mixed[element] = 0.0;
    }
    for (var first = 0u; first < positions; first += 64u) {
        let count = min(64u, positions - first);
        if lane < count {
            scores[lane] = score(start, kv_head, first + lane);
        }
        workgroupBarrier();
        var tile_peak = NO_SCORE;
        for (var index = 0u; index < count; index++) {
            tile_peak = max(tile_peak, scores[index]);
        }
        if lane < count {
            weights[lane] = round_to_13_bits(exact_exp(sub(scores[lane], tile_peak)));
        }
        workgroupBarrier();
        var tile_total = 0.0;
        for (var index = 0u; index < count; index++) {
            tile_total = add(tile_total, weights[index]);
        }
        let factors = merge_factors(peak, tile_peak);
        peak = max(peak, tile_peak);
        total = rescaled_sum(total, tile_total, factors);
        for (var element = lane; element < size; element += 64u) {
            mixed[element] = rescaled_sum(mixed[element], mix_values(kv_head, first, count, element), factors);
        }
    }

    let inverse = reciprocal(total);
    for (var element = lane; element < size; element += 64u) {
        output[start + element] = settle(mul(mixed[element], inverse));
    }
    let padding = params.query_heads * size + lane;
    if head == 0u && padding < params.width {
        output[token * params.width + padding] = 0.0;
    }
}
