// Packs a value that was not packed as it was made.

struct Params {
    width: u32,
    pack_gain: u32,
}

var<uniform> params: Params;
var<storage, read> input: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let index = group_index(id) * 256u + lane;
    let count = batch.tokens * params.width;
    pack_blocks(lane, input[min(index, count - 1u)], index % params.width, index / BLOCK, index < count);
}
