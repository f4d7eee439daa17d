// Applies `logit_bias` and the penalties to a copy of the logits, one listed token a thread.

struct Adjustment {
    token: u32,
    bias: f32,
    positive_factor: f32,
    negative_factor: f32,
    penalty: f32,
}

var<storage, read> adjustments: array<Adjustment>;
var<storage, read_write> scores: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) lane: u32) {
    for (var index = lane; index < pick.adjustments; index += 256u) {
        let change = adjustments[index];
        let logit = scores[change.token];
        if is_finite(logit) {
            let biased = flush(add(flush(bitcast<f32>(logit)), change.bias));
            let factor = select(change.negative_factor, change.positive_factor, biased > 0.0);
            scores[change.token] = bitcast<u32>(flush(sub(mul(biased, factor), change.penalty)));
        }
    }
}
