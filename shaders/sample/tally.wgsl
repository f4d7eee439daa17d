// Sums the weights of the candidates that are still in question, by one byte of their rank.

var<storage, read> scores: array<u32>;

var<workgroup> bins: array<atomic<u32>, 512>;

fn weight(score: u32) -> u32 {
    if params.goal == TOP_K || params.goal == ALTERNATIVES {
        return 1u;
    }
    let below_best = gap(score, picked.best);
    if params.goal == DRAW {
        return select(0u, gap_mass(below_best, pick.inverse_temperature), below_best >= pick.lowest_gap);
    }
    return gap_mass(below_best, 1.0);
}

// Selects the bytes of a rank that are already known.
fn prefix_mask() -> vec2<u32> {
    let partial = ~(0xffffffffu >> (params.digit % 4u * 8u));
    if params.digit < 4u {
        return vec2(partial, 0u);
    }
    return vec2(select(0xffffffffu, 0u, params.goal == DRAW), partial);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    atomicStore(&bins[2u * lane], 0u);
    atomicStore(&bins[2u * lane + 1u], 0u);
    workgroupBarrier();

    let count = select(params.count, pick.candidates, params.count == 0u);
    let lowest = select(search.floor, vec2(0u), params.goal >= TOTAL_MASS);
    let prefix = search.prefix;
    for (var token = id.x * 256u + lane; token < count; token += params.groups * 256u) {
        let ranked = rank(scores[token], token);
        if at_least(ranked, lowest) && all(((ranked ^ prefix) & prefix_mask()) == vec2(0u)) {
            let bin = 2u * ((ranked[params.digit / 4u] >> digit_shift()) & 0xffu);
            let amount = weight(scores[token]);
            if amount != 0u && atomicAdd(&bins[bin + 1u], amount) > ~amount {
                atomicAdd(&bins[bin], 1u);
            }
        }
    }
    workgroupBarrier();

    let low = atomicLoad(&bins[2u * lane + 1u]);
    var high = atomicLoad(&bins[2u * lane]);
    if low != 0u && atomicAdd(&search.bins[2u * lane + 1u], low) > ~low {
        high += 1u;
    }
    if high != 0u {
        atomicAdd(&search.bins[2u * lane], high);
    }
}
