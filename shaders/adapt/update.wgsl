// What the two kernels of a LoRA adapter share. src/backend/reference/adapt.rs is the twin.

struct Params {
    blocks: u32,
    inverse_width: f32,
    epsilon: f32,
    scale: f32,
    matrices: u32,
    most_rank: u32,
    // The block of the output where each matrix starts, and at last the end.
    starts: vec4<u32>,
    // By adapter and matrix: where A and B start, the rank, and the scale's bits.
    updates: array<vec4<u32>, 48>,
}

var<uniform> params: Params;
// Each word is two f16 weights.
var<storage, read> vectors: array<u32>;
// The products with A: by token, matrix and row of A.
var<storage, read_write> lowered: array<f32>;

struct Update {
    down: u32,
    up: u32,
    // 0 where there is none.
    rank: u32,
    scale: f32,
}

fn update_of(token: u32, matrix: u32) -> Update {
    let adapter = segment_of(table_row(token)).adapter;
    if adapter == ABSENT {
        return Update();
    }
    let words = params.updates[3u * adapter + matrix];
    return Update(words.x, words.y, words.z, bitcast<f32>(words.w));
}

fn weight_at(start: u32, index: u32) -> f32 {
    return exact_half_pair(vectors[start + index / 2u] >> (index % 2u * 16u)).x;
}
