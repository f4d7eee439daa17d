// Applies `logit_bias` and the penalties to a copy of the logits, one listed token a thread.
//
// The host makes the list from the tokens that it has seen. Those that were picked since are counted here.

struct Adjustment {
    token: u32,
    bias: f32,
    positive_factor: f32,
    negative_factor: f32,
    penalty: f32,
    count: u32,
}

var<storage, read> adjustments: array<Adjustment>;
// The unseen tokens, the newest first.
var<storage, read> unseen: array<u32>;
// By a token's count.
var<storage, read> penalties: array<f32>;
var<storage, read_write> scores: array<u32>;

// Which unseen tokens are in the list.
var<workgroup> is_listed: array<u32, MAX_UNSEEN>;

fn with_unseen(listed: Adjustment) -> Adjustment {
    var change = listed;
    for (var age = 0u; age < pick.unseen; age++) {
        if unseen[age] != change.token {
            continue;
        }
        is_listed[age] = 1u;
        if age < pick.unseen_repeats {
            change.positive_factor = pick.repeat_factors.x;
            change.negative_factor = pick.repeat_factors.y;
        }
        if pick.counts_tokens != 0u {
            change.count++;
            change.penalty = penalties[change.count];
        }
    }
    return change;
}

fn apply(change: Adjustment) {
    let logit = scores[change.token];
    if is_finite(logit) {
        let biased = flush(add(flush(bitcast<f32>(logit)), change.bias));
        let factor = select(change.negative_factor, change.positive_factor, biased > 0.0);
        scores[change.token] = bitcast<u32>(flush(sub(mul(biased, factor), change.penalty)));
    }
}

// Whether the unseen token of this age still needs an adjustment, and no newer one is the same. A fault leaves no token.
fn is_new(age: u32) -> bool {
    for (var newer = 0u; newer < age; newer++) {
        if unseen[newer] == unseen[age] {
            return false;
        }
    }
    return is_listed[age] == 0u && unseen[age] < pick.candidates;
}

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) lane: u32) {
    if lane < MAX_UNSEEN {
        is_listed[lane] = 0u;
    }
    workgroupBarrier();
    for (var index = lane; index < pick.adjustments; index += 256u) {
        apply(with_unseen(adjustments[index]));
    }
    workgroupBarrier();
    if lane < pick.unseen && is_new(lane) {
        apply(with_unseen(Adjustment(unseen[lane], 0.0, 1.0, 1.0, 0.0, 0u)));
    }
}
