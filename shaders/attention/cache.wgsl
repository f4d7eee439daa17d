// Where the KV cache keeps a pair of f16 elements. In attention, neighbouring threads take neighbouring positions of
// the keys and neighbouring elements of the values, so each is laid out for its own reads to coalesce.
//
// Every attention kernel has these parameters.

struct Params {
    query_heads: u32,
    kv_heads: u32,
    // Half the head size.
    pairs: u32,
    input_width: u32,
    // Of the queries and of the output.
    width: u32,
    // How many positions a query sees.
    window: u32,
    // Which of a tile's pages is this cache's.
    page_kind: u32,
    // 0 in a layer that reads an earlier layer's cache.
    stores: u32,
    score_scale: f32,
    inverse_width: f32,
    epsilon: f32,
    pack_gain: u32,
    // For queries, keys and values: their first column in the input, whether they have a norm, and its gain.
    starts: vec3<u32>,
    normed: vec3<u32>,
    gains: vec3<u32>,
}

var<uniform> params: Params;

// Where a KV head's keys, or its values, for one tile of a row's sequence start.
fn run_start(row: Row, tile: u32, head: u32) -> u32 {
    let page = table[row.pages + tile * TILE_WORDS + params.page_kind];
    return (page * params.kv_heads + head) * params.pairs * TILE;
}

fn key_index(run: u32, slot: u32, pair: u32) -> u32 {
    return run + pair * TILE + slot;
}

fn value_index(run: u32, slot: u32, pair: u32) -> u32 {
    return run + slot * params.pairs + pair;
}

fn first_visible(position: u32) -> u32 {
    return position + 1u - min(position + 1u, params.window);
}

const NO_SCORE = -0x1p100f;

fn merge_factors(running_peak: f32, tile_peak: f32) -> vec2<f32> {
    let peak = max(running_peak, tile_peak);
    return vec2(exact_exp(sub(running_peak, peak)), exact_exp(sub(tile_peak, peak)));
}

fn rescaled_sum(running: f32, tile: f32, factors: vec2<f32>) -> f32 {
    return add(flush(mul(running, factors.x)), flush(mul(tile, factors.y)));
}
