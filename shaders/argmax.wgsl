// The greedy argmax, in two dispatches: many workgroups each find the best of their share of the scores, and one
// workgroup finds the best of those. Ranks are integers, so the order of comparing cannot matter. The lowest id wins
// a tie, and a NaN outranks everything, so that it cannot be missed.

struct Params {
    // How many scores there are; 0 stands for the step's candidates.
    count: u32,
    groups: u32,
    is_final: u32,
    // 0 when only the largest logit is wanted, for logprobs.
    chooses: u32,
}

var<uniform> params: Params;
var<storage, read> scores: array<u32>;
var<storage, read_write> group_best: array<vec2<u32>>;

var<workgroup> thread_best: array<vec2<u32>, 256>;

fn better(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(b, a, at_least(a, b));
}

// Two rounds of 16 need two barriers, where a binary tree needs eight. Thread 0 gets the result.
fn best_of_workgroup(lane: u32, own: vec2<u32>) -> vec2<u32> {
    var best = own;
    thread_best[lane] = best;
    workgroupBarrier();
    if lane < 16u {
        for (var other = lane + 16u; other < 256u; other += 16u) {
            best = better(best, thread_best[other]);
        }
        thread_best[lane] = best;
    }
    workgroupBarrier();
    if lane == 0u {
        for (var other = 1u; other < 16u; other++) {
            best = better(best, thread_best[other]);
        }
    }
    return best;
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    var best = vec2(0u);
    if params.is_final == 0u {
        let count = select(params.count, pick.candidates, params.count == 0u);
        for (var token = id.x * 256u + lane; token < count; token += params.groups * 256u) {
            best = better(best, rank(scores[token], token));
        }
    } else if lane < params.groups {
        best = group_best[lane];
    }
    best = best_of_workgroup(lane, best);
    if lane != 0u {
        return;
    }
    if params.is_final == 0u {
        group_best[id.x] = best;
        return;
    }
    picked.best = scores[ranked_id(best)];
    if !is_finite(picked.best) || atomicLoad(&fault) != 0u {
        picked.token = NO_TOKEN;
    } else if params.chooses != 0u {
        picked.token = ranked_id(best);
    }
}
