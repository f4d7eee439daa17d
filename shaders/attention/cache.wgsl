// Where the KV cache keeps its f16 elements. In attention, neighbouring threads take neighbouring positions of the keys
// and neighbouring pairs of the values' elements. So a vec4 of keys is a *unit*, 8 elements of one position, and a vec4
// of values is one pair of elements at a *quad* of 4 positions. Heads are padded with zeros to whole units.
//
// Every attention kernel has these parameters.

struct Params {
    query_heads: u32,
    kv_heads: u32,
    // Half the head size.
    pairs: u32,
    // How many of them RoPE turns.
    rotary_pairs: u32,
    units: u32,
    input_width: u32,
    // Of the queries and of the output.
    width: u32,
    // How far from a query the keys that it sees may lie.
    farthest: u32,
    // The most tiles that those keys can touch.
    window_tiles: u32,
    // Which of a tile's pages is this cache's.
    page_kind: u32,
    // 0 in a layer that reads an earlier layer's cache.
    stores: u32,
    score_scale: f32,
    inverse_width: f32,
    epsilon: f32,
    pack_gain: u32,
    distance_bias: u32,
    // For queries, keys and values: their first column in the input, how far it is to the next head, whether they have a
    // norm, and its gain.
    starts: vec3<u32>,
    strides: vec3<u32>,
    normed: vec3<u32>,
    gains: vec3<u32>,
}

var<uniform> params: Params;

// Where a KV head's keys, or its values, for one tile of a row's sequence start. Places count vec4s.
fn run_start(row: Row, tile: u32, head: u32) -> u32 {
    let page = table[row.pages + tile * TILE_WORDS + params.page_kind];
    return (page * params.kv_heads + head) * params.units * TILE;
}

fn key_index(run: u32, slot: u32, unit: u32) -> u32 {
    return run + unit * TILE + slot;
}

fn value_index(run: u32, quad: u32, pair: u32) -> u32 {
    return run + quad * 4u * params.units + pair;
}

fn first_visible(row: Row) -> u32 {
    return row.position - min(row.position, params.farthest);
}

fn last_visible(row: Row) -> u32 {
    return row.position + min(row.viewpoint - row.position, params.farthest);
}

// The slots of a tile that hold the positions from `first` to `last`: the first, and the one after the last.
fn slots_between(tile: u32, first: u32, last: u32) -> vec2<u32> {
    return vec2(max(first, tile * TILE), min(last + 1u, tile * TILE + TILE)) - vec2(tile * TILE);
}

// The most tiles that any row of the step sees.
fn most_tiles() -> u32 {
    return min(batch.last_viewpoint / TILE + 1u, params.window_tiles);
}

// Where split.wgsl leaves what a head makes of the row's tile number `seen`: the largest score, the total weight, and the
// mixed values. Places count floats.
fn partial_start(token: u32, seen: u32, head: u32) -> u32 {
    return ((token * most_tiles() + seen) * params.query_heads + head) * (2u + 2u * params.pairs);
}

const NO_SCORE = -0x1p100f;

// 0 for a position that the query does not see, which then adds nothing to any sum.
fn softmax_weight(score: f32, peak: f32) -> f32 {
    return select(round_to_13_bits(exact_exp(sub(score, peak))), 0.0, score == NO_SCORE);
}

fn merge_factors(running_peak: f32, tile_peak: f32) -> vec2<f32> {
    let peak = max(running_peak, tile_peak);
    return vec2(exact_exp(sub(running_peak, peak)), exact_exp(sub(tile_peak, peak)));
}

fn rescaled_sum(running: f32, tile: f32, factors: vec2<f32>) -> f32 {
    return add(flush(mul(running, factors.x)), flush(mul(tile, factors.y)));
}
