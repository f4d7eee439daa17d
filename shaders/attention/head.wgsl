// Readies one head of the queries, keys or values in `input` for attention. 64 threads work together.

var<storage, read> input: array<f32>;
// Cosine and sine, by token and pair.
var<storage, read> angles: array<vec2<f32>>;

// Which of the three a head belongs to.
const QUERY = 0u;
const KEY = 1u;
const VALUE = 2u;

struct Head {
    kind: u32,
    token: u32,
    start: u32,
    // 1 where there is no norm.
    factor: f32,
}

// Every thread calls this. A barrier must come before the next call.
fn open_head(lane: u32, kind: u32, token: u32, index: u32) -> Head {
    let start = token * params.input_width + params.starts[kind] + index * params.strides[kind];
    var factor = 1.0;
    if params.normed[kind] != 0u {
        var squares = 0.0;
        for (var element = lane; element < 2u * params.pairs; element += NORM_LANES) {
            squares = add(squares, mul(input[start + element], input[start + element]));
        }
        factor = inverse_rms(join_lanes(lane, squares), params.inverse_width, params.epsilon);
    }
    return Head(kind, token, start, factor);
}

fn normed(head: Head, element: u32) -> f32 {
    return times_vector(settle(mul(input[head.start + element], head.factor)), params.gains[head.kind], element);
}

fn rotated(head: Head, element: u32) -> f32 {
    let pairs = params.rotary_pairs;
    if element >= 2u * pairs {
        return normed(head, element);
    }
    let pair = element % pairs;
    let angle = angles[head.token * pairs + pair];
    let first = normed(head, pair);
    let second = normed(head, pair + pairs);
    if element < pairs {
        return settle(sub(mul(first, angle.x), mul(second, angle.y)));
    }
    return settle(add(mul(second, angle.x), mul(first, angle.y)));
}

fn query_pair(head: Head, pair: u32) -> vec2<f32> {
    let low = settle(mul(rotated(head, 2u * pair), params.score_scale));
    let high = settle(mul(rotated(head, 2u * pair + 1u), params.score_scale));
    return vec2(round_to_13_bits(low), round_to_13_bits(high));
}

fn key_pair(head: Head, pair: u32) -> u32 {
    return cache_half(rotated(head, 2u * pair)) | (cache_half(rotated(head, 2u * pair + 1u)) << 16u);
}

fn value_pair(head: Head, pair: u32) -> u32 {
    return cache_half(normed(head, 2u * pair)) | (cache_half(normed(head, 2u * pair + 1u)) << 16u);
}
