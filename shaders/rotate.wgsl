// Applies RoPE to queries and keys, and stores keys and values in the cache. A thread makes two neighbouring elements.

struct Params {
    query_heads: u32,
    kv_heads: u32,
    // Half the head size.
    pairs: u32,
    input_width: u32,
    output_width: u32,
    score_scale: f32,
    // The input's columns where queries, keys and values start.
    starts: vec3<u32>,
}

var<uniform> params: Params;
var<storage, read> input: array<f32>;
// Cosine and sine, by token and pair.
var<storage, read> angles: array<vec2<f32>>;
var<storage, read_write> output: array<vec2<f32>>;
var<storage, read_write> keys: array<u32>;
var<storage, read_write> values: array<u32>;

fn rotated(token: u32, head_start: u32, element: u32) -> f32 {
    let pair = element % params.pairs;
    let angle = angles[token * params.pairs + pair];
    let first = input[head_start + pair];
    let second = input[head_start + pair + params.pairs];
    if element < params.pairs {
        return settle(sub(mul(first, angle.x), mul(second, angle.y)));
    }
    return settle(add(mul(second, angle.x), mul(first, angle.y)));
}

fn scaled_query(token: u32, head_start: u32, element: u32) -> f32 {
    return round_to_13_bits(settle(mul(rotated(token, head_start, element), params.score_scale)));
}

fn cache_pair(low: f32, high: f32) -> u32 {
    return cache_half(low) | (cache_half(high) << 16u);
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let query_threads = params.output_width / 2u;
    let token_threads = query_threads + params.kv_heads * params.pairs;
    let token = (group_index(id) * 64u + lane) / token_threads;
    let thread = (group_index(id) * 64u + lane) % token_threads;
    if token >= batch.tokens {
        return;
    }
    let index = select(thread - query_threads, thread, thread < query_threads);
    let head = index / params.pairs;
    let pair = index % params.pairs;
    let starts = params.starts + vec3(token * params.input_width + 2u * head * params.pairs);

    if thread < query_threads {
        var queries = vec2(0.0);
        if head < params.query_heads {
            queries = vec2(scaled_query(token, starts.x, 2u * pair), scaled_query(token, starts.x, 2u * pair + 1u));
        }
        output[token * query_threads + thread] = queries;
    } else {
        let position = batch.position + token;
        let key = cache_pair(rotated(token, starts.y, 2u * pair), rotated(token, starts.y, 2u * pair + 1u));
        keys[key_index(position, head, pair)] = key;
        let value_at = starts.z + 2u * pair;
        values[value_index(position, head, pair)] = cache_pair(input[value_at], input[value_at + 1u]);
    }
}
