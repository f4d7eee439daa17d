// Gathers the chosen token's logit, and the alternatives that the last search let through.

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let first = id.x * 256u + lane;
    if first == 0u && picked.token != NO_TOKEN {
        picked.logit = scores[picked.token];
    }
    if pick.alternatives == 0u {
        return;
    }
    for (var token = first; token < pick.candidates; token += params.groups * 256u) {
        if at_least(rank(scores[token], token), search.floor) {
            picked.top[min(atomicAdd(&picked.top_count, 1u), 19u)] = vec2(token, scores[token]);
        }
    }
}
