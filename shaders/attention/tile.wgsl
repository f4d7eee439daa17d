// One query's attention to one tile of the cache. The 64 threads stand for the tile's positions while scoring, and for
// pairs of the head's elements while mixing the values.

var<storage, read_write> keys: array<u32>;
var<storage, read_write> values: array<u32>;

var<workgroup> query: array<vec2<f32>, MAX_PAIRS>;
var<workgroup> scores: array<f32, TILE>;
var<workgroup> weights: array<f32, TILE>;

// The slots of a tile that the query at `position` sees: the first, and the one after the last.
fn visible_slots(tile: u32, position: u32) -> vec2<u32> {
    return vec2(max(first_visible(position), tile * TILE), min(position + 1u, tile * TILE + TILE)) - vec2(tile * TILE);
}

fn add_pair_product(sum: f32, pair: u32, halves: u32) -> f32 {
    let key = exact_half_pair(halves);
    return add_exact_product(add_exact_product(sum, query[pair].x, key.x), query[pair].y, key.y);
}

// Every thread brings its slot's score. Fills `weights`, and returns the largest score and the weights' total.
fn weigh(lane: u32, score: f32, slots: vec2<u32>) -> vec2<f32> {
    scores[lane] = score;
    workgroupBarrier();
    var peak = NO_SCORE;
    for (var slot = slots.x; slot < slots.y; slot++) {
        peak = max(peak, scores[slot]);
    }
    if lane >= slots.x && lane < slots.y {
        weights[lane] = round_to_13_bits(exact_exp(sub(score, peak)));
    }
    workgroupBarrier();
    var total = 0.0;
    for (var slot = slots.x; slot < slots.y; slot++) {
        total = add(total, weights[slot]);
    }
    return vec2(peak, total);
}

fn add_weighted(sums: vec2<f32>, slot: u32, halves: u32) -> vec2<f32> {
    let value = exact_half_pair(halves);
    return vec2(add_exact_product(sums.x, weights[slot], value.x), add_exact_product(sums.y, weights[slot], value.y));
}

fn mix_values(run: u32, slots: vec2<u32>, pair: u32) -> vec2<f32> {
    var sums = vec2(0.0);
    for (var slot = slots.x; slot < slots.y; slot++) {
        sums = add_weighted(sums, slot, values[value_index(run, slot, pair)]);
    }
    return sums;
}
