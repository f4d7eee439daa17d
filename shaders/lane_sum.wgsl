// The end of `exact::lane_sum`: the first 64 threads each bring the sum of every 64th term.

var<workgroup> lane_sums: array<f32, NORM_LANES>;

// Every thread calls this and gets the total. A barrier must come before the next call.
fn join_lanes(lane: u32, sum: f32) -> f32 {
    if lane < NORM_LANES {
        lane_sums[lane] = sum;
    }
    workgroupBarrier();
    var sums = vec4(0.0);
    for (var at = 0u; at < NORM_LANES; at += 4u) {
        sums = vec4(
            add(sums.x, lane_sums[at]),
            add(sums.y, lane_sums[at + 1u]),
            add(sums.z, lane_sums[at + 2u]),
            add(sums.w, lane_sums[at + 3u]),
        );
    }
    return add(add(sums.x, sums.y), add(sums.z, sums.w));
}

fn inverse_rms(squares: f32, inverse_width: f32, epsilon: f32) -> f32 {
    return reciprocal_sqrt(add(mul(squares, inverse_width), epsilon));
}
