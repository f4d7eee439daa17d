// Gathers the candidates that top-k lets through, in no order. No two have one rank, so there are exactly k.

var<storage, read_write> shortlist: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    for (var token = id.x * 256u + lane; token < pick.candidates; token += params.groups * 256u) {
        if at_least(rank(scores[token], token), search.floor) {
            shortlist[atomicAdd(&search.shortlisted, 1u)] = token;
        }
    }
}
