// Finds the byte of the rank at which the running weight reaches the target, and clears the tally for the next.

var<workgroup> bins: array<vec2<u32>, 256>;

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

fn begin() {
    var total = vec2(0u);
    for (var bin = 0u; bin < 256u; bin++) {
        total = add_wide(total, bins[bin]);
    }
    search.prefix = vec2(0u);
    switch params.goal {
        case TOP_K: { search.wanted = vec2(0u, pick.top_k); }
        case TOP_P: { search.wanted = mass_beyond(total, pick.top_p); }
        case DRAW: { search.wanted = mass_beyond(total, pick.random); }
        case ALTERNATIVES: { search.wanted = vec2(0u, pick.alternatives); }
        default: { picked.total_mass = total; }
    }
}

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) lane: u32) {
    bins[lane] = vec2(atomicExchange(&search.bins[2u * lane], 0u), atomicExchange(&search.bins[2u * lane + 1u], 0u));
    workgroupBarrier();
    if lane != 0u {
        return;
    }
    if params.digit == first_digit() {
        begin();
    }
    var wanted = search.wanted;
    var bin = 255u;
    while bin > 0u && !at_least(bins[bin], wanted) {
        wanted = sub_wide(wanted, bins[bin]);
        bin--;
    }
    search.wanted = wanted;
    search.prefix |= select(vec2(0u, bin << digit_shift()), vec2(bin << digit_shift(), 0u), params.digit < 4u);

    if params.digit == 6u {
        search.floor = search.prefix;
        if params.goal == DRAW && picked.token != NO_TOKEN {
            picked.token = ranked_id(search.prefix);
        }
    }
}
