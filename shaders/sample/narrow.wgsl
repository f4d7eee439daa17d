// Finds the value of a digit at which the running weight reaches the target. Each of 256 threads has one value's bin.

const RUN = 16u;

var<workgroup> bin_weights: array<vec2<u32>, 256>;
var<workgroup> run_weights: array<vec2<u32>, RUN>;
var<workgroup> narrowed: vec4<u32>;

fn add_wide(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x + b.x + u32(a.y > ~b.y), a.y + b.y);
}

fn sub_wide(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x - b.x - u32(a.y < b.y), a.y - b.y);
}

fn mul_wide(a: u32, b: u32) -> vec2<u32> {
    let crossed = add_wide(vec2(0u, (a >> 16u) * (b & 0xffffu)), vec2(0u, (a & 0xffffu) * (b >> 16u)));
    let straight = vec2((a >> 16u) * (b >> 16u), (a & 0xffffu) * (b & 0xffffu));
    return add_wide(straight, vec2((crossed.x << 16u) | (crossed.y >> 16u), crossed.y << 16u));
}

fn mass_beyond(total: vec2<u32>, fraction: u32) -> vec2<u32> {
    return add_wide(mul_wide(total.x, fraction), vec2(0u, mul_wide(total.y, fraction).x + 1u));
}

fn wanted_weight(goal: u32, total: vec2<u32>) -> vec2<u32> {
    if goal == TOP_K || goal == ALTERNATIVES {
        return vec2(0u, select(pick.alternatives, pick.top_k, goal == TOP_K));
    }
    return mass_beyond(total, select(pick.random, pick.top_p, goal == TOP_P));
}

// Of the bins that `narrow` had last.
fn total_weight() -> vec2<u32> {
    var total = vec2(0u);
    for (var run = 0u; run < RUN; run++) {
        total = add_wide(total, run_weights[run]);
    }
    return total;
}

// Every thread calls this, and gets the progress after the digit.
fn narrow(lane: u32, own: vec2<u32>, goal: u32, digit: u32, progress: vec4<u32>) -> vec4<u32> {
    bin_weights[lane] = own;
    workgroupBarrier();
    var above = vec2(0u);
    for (var bin = lane + 1u; bin % RUN != 0u; bin++) {
        above = add_wide(above, bin_weights[bin]);
    }
    if lane % RUN == 0u {
        run_weights[lane / RUN] = add_wide(above, own);
    }
    workgroupBarrier();
    for (var run = lane / RUN + 1u; run < RUN; run++) {
        above = add_wide(above, run_weights[run]);
    }
    var prefix = progress.xy;
    var wanted = progress.zw;
    if digit == first_digit(goal) {
        prefix = vec2(0u);
        wanted = wanted_weight(goal, total_weight());
    }
    if !at_least(above, wanted) && (lane == 0u || at_least(add_wide(above, own), wanted)) {
        let found = lane << digit_shift(digit);
        narrowed = vec4(prefix | select(vec2(0u, found), vec2(found, 0u), digit < 4u), sub_wide(wanted, above));
    }
    workgroupBarrier();
    return narrowed;
}

// The same for the digit before `params.digit`, which the last dispatch has tallied.
fn narrow_last_tally(lane: u32) -> vec4<u32> {
    let digit = params.digit - 1u;
    let at = 512u * digit + 2u * lane;
    let own = vec2(atomicLoad(&search.bins[at]), atomicLoad(&search.bins[at + 1u]));
    return narrow(lane, own, params.goal, digit, search.progress[digit]);
}
