// Tallies one digit over all candidates. Each workgroup first narrows the digit before for itself, which spares a dispatch.

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    var progress = vec4(0u);
    if params.digit != first_digit(params.goal) {
        progress = narrow_last_tally(lane);
    }
    if id.x == 0u && lane == 0u {
        search.progress[params.digit] = progress;
    }

    clear_bins(lane);
    let count = select(params.count, pick.candidates, params.count == 0u);
    let lowest = select(search.floor, vec2(0u), params.goal >= TOTAL_MASS);
    for (var token = id.x * 256u + lane; token < count; token += params.groups * 256u) {
        add_to_bin(token, params.goal, params.digit, lowest, progress.xy);
    }
    let own = take_bin(lane);

    let at = 512u * params.digit + 2u * lane;
    var high = own.x;
    if own.y != 0u && atomicAdd(&search.bins[at + 1u], own.y) > ~own.y {
        high += 1u;
    }
    if high != 0u {
        atomicAdd(&search.bins[at], high);
    }
}
