// Top-p and the draw among the shortlist, by one workgroup.

var<storage, read> shortlist: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) lane: u32) {
    var lowest = vec2(0u);
    for (var goal = select(DRAW, TOP_P, pick.has_top_p != 0u); goal <= DRAW; goal++) {
        var progress = vec4(0u);
        for (var digit = first_digit(goal); digit < DIGITS; digit++) {
            clear_bins(lane);
            for (var index = lane; index < pick.top_k; index += 256u) {
                add_to_bin(shortlist[index], goal, digit, lowest, progress.xy);
            }
            progress = narrow(lane, take_bin(lane), goal, digit, progress);
        }
        lowest = progress.xy;
    }
    if lane == 0u && picked.token != NO_TOKEN {
        picked.token = ranked_id(lowest);
    }
}
