// Sums, within a workgroup, the weights of the candidates that are still in question, by one digit of their rank.

// The high and the low word for each value of the digit.
var<workgroup> bins: array<atomic<u32>, 512>;

fn weight(goal: u32, score: u32) -> u32 {
    if goal == TOP_K || goal == ALTERNATIVES {
        return 1u;
    }
    let below_best = gap(score, picked.best);
    if goal == DRAW {
        return select(0u, gap_mass(below_best, pick.inverse_temperature), below_best >= pick.lowest_gap);
    }
    return gap_mass(below_best, 1.0);
}

// Selects the digits of a rank that are already known.
fn prefix_mask(goal: u32, digit: u32) -> vec2<u32> {
    let partial = ~(0xffffffffu >> (digit % 4u * 8u));
    if digit < 4u {
        return vec2(partial, 0u);
    }
    return vec2(select(0xffffffffu, 0u, goal == DRAW), partial);
}

// Every thread calls this.
fn clear_bins(lane: u32) {
    atomicStore(&bins[2u * lane], 0u);
    atomicStore(&bins[2u * lane + 1u], 0u);
    workgroupBarrier();
}

fn add_to_bin(token: u32, goal: u32, digit: u32, lowest: vec2<u32>, prefix: vec2<u32>) {
    let ranked = rank(scores[token], token);
    if at_least(ranked, lowest) && all(((ranked ^ prefix) & prefix_mask(goal, digit)) == vec2(0u)) {
        let bin = 2u * ((ranked[digit / 4u] >> digit_shift(digit)) & 0xffu);
        let amount = weight(goal, scores[token]);
        if amount != 0u && atomicAdd(&bins[bin + 1u], amount) > ~amount {
            atomicAdd(&bins[bin], 1u);
        }
    }
}

// Every thread calls this, and gets its own bin.
fn take_bin(lane: u32) -> vec2<u32> {
    workgroupBarrier();
    return vec2(atomicLoad(&bins[2u * lane]), atomicLoad(&bins[2u * lane + 1u]));
}
