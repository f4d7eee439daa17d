// Attention for many rows. A workgroup takes a bundle of queries through every tile that they see, and stages each
// tile's keys and values for all of them, 32 pairs of the head's elements at a time.
//
// A thread has 4 queries, as the components of a vec4, and is one of 32 columns: two of the tile's positions while
// scoring, and one pair of elements while mixing the values. Its running sums stay in `output`.

var<storage, read> queries: array<vec2<f32>>;
var<storage, read> keys: array<vec4<u32>>;
var<storage, read> values: array<vec4<u32>>;
var<storage, read_write> output: array<vec2<f32>>;

const COLUMNS = 32u;
const TEAMS = BUNDLE / 4u;
const THREADS = TEAMS * COLUMNS;

// Keys by unit and slot; or values by eight slots, quad and pair.
var<workgroup> stage: array<array<vec4<u32>, TILE>, 8>;
// By team, and in eights: the queries' elements while scoring, and then each slot's weights.
var<workgroup> by_query: array<array<array<vec4<f32>, 8>, 8>, TEAMS>;
// Each thread's largest scores, and each team's.
var<workgroup> thread_peaks: array<array<vec4<f32>, COLUMNS>, TEAMS>;
var<workgroup> team_peaks: array<vec4<f32>, TEAMS>;
// By query: the factors that merge this tile, and at the end the total weight.
var<workgroup> merge_with: array<vec2<f32>, BUNDLE>;
var<workgroup> totals: array<f32, BUNDLE>;

// For two slots, or for the two elements of a pair.
struct Sums {
    first: vec4<f32>,
    second: vec4<f32>,
}

fn add_exact_products(sums: vec4<f32>, factors: vec4<f32>, shared_factor: f32) -> vec4<f32> {
    return vec4(
        add_exact_product(sums.x, factors.x, shared_factor),
        add_exact_product(sums.y, factors.y, shared_factor),
        add_exact_product(sums.z, factors.z, shared_factor),
        add_exact_product(sums.w, factors.w, shared_factor),
    );
}

fn share_with_team(lane: u32, at: u32, four: vec4<f32>) {
    by_query[lane / COLUMNS][at / 8u][at % 8u] = four;
}

fn stage_for_scores(lane: u32, own: Queries, run: u32, first_pair: u32) {
    for (var index = 0u; index < 4u; index++) { // unrolled
        let at = index * THREADS + lane;
        stage[at / TILE][at % TILE] = keys[key_index(run, at % TILE, min(first_pair / 4u + at / TILE, params.units - 1u))];
    }
    let pair = first_pair + lane % COLUMNS;
    var elements = Sums();
    if pair < params.pairs {
        for (var query = 0u; query < 4u; query++) { // unrolled
            let both = queries[own.starts[query] + pair];
            elements.first[query] = both.x;
            elements.second[query] = both.y;
        }
    }
    share_with_team(lane, 2u * (lane % COLUMNS), elements.first);
    share_with_team(lane, 2u * (lane % COLUMNS) + 1u, elements.second);
}

fn score_tile(lane: u32, own: Queries, run: u32) -> Sums {
    var scores = Sums();
    for (var first_pair = 0u; first_pair < params.pairs; first_pair += COLUMNS) {
        workgroupBarrier();
        stage_for_scores(lane, own, run, first_pair);
        workgroupBarrier();
        for (var unit = 0u; unit < min(params.units - first_pair / 4u, COLUMNS / 4u); unit++) {
            let first_unit = stage[unit][lane % COLUMNS];
            let second_unit = stage[unit][lane % COLUMNS + COLUMNS];
            for (var element = 0u; element < 8u; element++) { // unrolled
                let asked = by_query[lane / COLUMNS][unit][element];
                let first_key = exact_half_pair(first_unit[element / 2u])[element % 2u];
                let second_key = exact_half_pair(second_unit[element / 2u])[element % 2u];
                scores.first = add_exact_products(scores.first, asked, first_key);
                scores.second = add_exact_products(scores.second, asked, second_key);
            }
        }
    }
    return scores;
}

fn finish_scores(scores: vec4<f32>, own: Queries, position: u32) -> vec4<f32> {
    var biased: vec4<f32>;
    for (var query = 0u; query < 4u; query++) { // unrolled
        biased[query] = with_bias(scores[query], own.heads[query], own.positions[query], position);
    }
    return select(vec4(NO_SCORE), biased, (vec4(position) >= own.first_visible) & (vec4(position) <= own.last_visible));
}

// Leaves the weights in `by_query`, and returns the tile's largest score for each of the thread's queries.
fn weigh_tile(lane: u32, own: Queries, tile: u32, all_scores: Sums) -> vec4<f32> {
    let column = lane % COLUMNS;
    let first_scores = finish_scores(all_scores.first, own, tile * TILE + column);
    let second_scores = finish_scores(all_scores.second, own, tile * TILE + column + COLUMNS);
    thread_peaks[lane / COLUMNS][column] = max(first_scores, second_scores);
    workgroupBarrier();
    var peaks = vec4(NO_SCORE);
    for (var other = 0u; other < COLUMNS; other++) { // unrolled
        peaks = max(peaks, thread_peaks[lane / COLUMNS][other]);
    }
    var weights = Sums();
    for (var query = 0u; query < 4u; query++) { // unrolled
        weights.first[query] = softmax_weight(first_scores[query], peaks[query]);
        weights.second[query] = softmax_weight(second_scores[query], peaks[query]);
    }
    share_with_team(lane, column, weights.first);
    share_with_team(lane, column + COLUMNS, weights.second);
    if column == 0u {
        team_peaks[lane / COLUMNS] = peaks;
    }
    workgroupBarrier();
    return peaks;
}

// The first BUNDLE threads each keep one query's largest score and total weight, which this brings past a tile.
fn merge_softmax(query: u32, slots: vec2<u32>, before: vec2<f32>) -> vec2<f32> {
    let tile_peak = team_peaks[query / 4u][query % 4u];
    if tile_peak == NO_SCORE {
        return before;
    }
    var tile_total = 0.0;
    for (var eight = slots.x / 8u; 8u * eight < slots.y; eight++) {
        for (var slot = 0u; slot < 8u; slot++) { // unrolled
            tile_total = add(tile_total, by_query[query / 4u][eight][slot][query % 4u]);
        }
    }
    let factors = merge_factors(before.x, tile_peak);
    merge_with[query] = factors;
    return vec2(max(before.x, tile_peak), rescaled_sum(before.y, tile_total, factors));
}

fn mix_staged_values(lane: u32, slots: vec2<u32>) -> Sums {
    var sums = Sums();
    for (var eight = slots.x / 8u; 8u * eight < slots.y; eight++) {
        let quads = array(stage[eight][lane % COLUMNS], stage[eight][lane % COLUMNS + COLUMNS]);
        for (var slot = 0u; slot < 8u; slot++) { // unrolled
            let weights = by_query[lane / COLUMNS][eight][slot];
            let value = exact_half_pair(quads[slot / 4u][slot % 4u]);
            sums.first = add_exact_products(sums.first, weights, value.x);
            sums.second = add_exact_products(sums.second, weights, value.y);
        }
    }
    return sums;
}

// Adds the tile's weighted values to the running sums of the queries that `see` it.
fn mix_tile(lane: u32, own: Queries, run: u32, slots: vec2<u32>, see: vec4<bool>) {
    for (var first_pair = 0u; first_pair < params.pairs; first_pair += COLUMNS) {
        let pair = first_pair + lane % COLUMNS;
        workgroupBarrier();
        for (var index = 0u; index < 4u; index++) { // unrolled
            let at = index * THREADS + lane;
            stage[at / TILE][at % TILE] = values[value_index(run, at / COLUMNS, min(pair, params.pairs - 1u))];
        }
        workgroupBarrier();
        let sums = mix_staged_values(lane, slots);
        for (var query = 0u; query < 4u; query++) { // unrolled
            if see[query] && pair < params.pairs {
                let factors = merge_with[lane / COLUMNS * 4u + query];
                let running = output[own.starts[query] + pair];
                let first = rescaled_sum(running.x, sums.first[query], factors);
                output[own.starts[query] + pair] = vec2(first, rescaled_sum(running.y, sums.second[query], factors));
            }
        }
    }
}

// A row's last head clears the padding after it too.
fn clear_output(column: u32, own: Queries) {
    for (var query = 0u; query < 4u; query++) {
        let is_last = own.heads[query] == params.query_heads - 1u;
        let end = select(params.pairs, params.width / 2u - own.heads[query] * params.pairs, is_last);
        for (var pair = column; pair < end && own.exist[query]; pair += COLUMNS) {
            output[own.starts[query] + pair] = vec2(0.0);
        }
    }
}

fn divide_output(lane: u32, own: Queries) {
    for (var query = 0u; query < 4u; query++) {
        let inverse = reciprocal(totals[lane / COLUMNS * 4u + query]);
        for (var pair = lane % COLUMNS; pair < params.pairs && own.exist[query]; pair += COLUMNS) {
            let sums = output[own.starts[query] + pair];
            output[own.starts[query] + pair] = vec2(settle(mul(sums.x, inverse)), settle(mul(sums.y, inverse)));
        }
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let bundle = find_bundle(id);
    if bundle.count == 0u {
        return;
    }
    let own = queries_from(bundle, lane / COLUMNS * 4u);
    clear_output(lane % COLUMNS, own);

    let first_position = first_visible(row_of(bundle, 0u));
    let last_position = last_visible(row_of(bundle, bundle.count - 1u));
    var peak_and_total = vec2(NO_SCORE, 0.0);
    for (var tile = first_position / TILE; tile <= last_position / TILE; tile++) {
        let run = run_start(table_row(bundle.first_row), tile, bundle.kv_head);
        let slots = slots_between(tile, first_position, last_position);
        let peaks = weigh_tile(lane, own, tile, score_tile(lane, own, run));
        if lane < BUNDLE {
            peak_and_total = merge_softmax(lane, slots, peak_and_total);
        }
        mix_tile(lane, own, run, slots, own.exist & (peaks != vec4(NO_SCORE)));
    }

    if lane < BUNDLE {
        totals[lane] = peak_and_total.y;
    }
    workgroupBarrier();
    divide_output(lane, own);
}
