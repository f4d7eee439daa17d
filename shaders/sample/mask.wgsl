// Sets the score of each token that a grammar forbids to -infinity, by its bits.

struct Params {
    groups: u32,
}

var<uniform> params: Params;
var<storage, read> allowed: array<u32>;
var<storage, read_write> scores: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    for (var token = id.x * 256u + lane; token < pick.candidates; token += params.groups * 256u) {
        if ((allowed[token / 32u] >> (token % 32u)) & 1u) == 0u {
            scores[token] = 0xff800000u;
        }
    }
}
