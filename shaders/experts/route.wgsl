// A workgroup chooses one token's experts, and seats each choice alone. src/backend/routing.rs is the twin.

struct Params {
    input_width: u32,
    count: u32,
    used: u32,
    is_sigmoid: u32,
    normalizes: u32,
    // Is added to the sum of the scores.
    epsilon: f32,
    scale: f32,
    bias: u32,
}

var<uniform> params: Params;
var<storage, read> input: array<f32>;
var<storage, read_write> output: array<f32>;
var<storage, read_write> seats: array<u32>;

// What the experts are ranked by, and what their weights are made of.
var<workgroup> keys: array<f32, MAX_EXPERTS>;
var<workgroup> scores: array<f32, MAX_EXPERTS>;
var<workgroup> chosen: array<u32, MAX_EXPERTS>;

fn rank(expert: u32, logit: f32) {
    let key = keys[expert];
    var peak = key;
    var ahead = 0u;
    for (var other = 0u; other < params.count; other++) {
        peak = max(peak, keys[other]);
        ahead += u32(keys[other] > key || (keys[other] == key && other < expert));
    }
    chosen[expert] = u32(ahead < params.used);
    scores[expert] = select(exact_exp(min(sub(logit, peak), 0.0)), sigmoid(logit), params.is_sigmoid != 0u);
}

fn write_choice(token: u32, expert: u32) {
    var slot = 0u;
    var total = 0.0;
    for (var other = 0u; other < params.count; other++) {
        slot += select(0u, chosen[other], other < expert);
        total = add(total, select(0.0, scores[other], chosen[other] != 0u || params.normalizes == 0u));
    }
    let divides = params.normalizes != 0u || params.is_sigmoid == 0u;
    let factor = select(1.0, reciprocal(add(total, params.epsilon)), divides);
    output[token * BLOCK + slot] = exact_float(i32(expert));
    output[token * BLOCK + MAX_USED_EXPERTS + slot] = settle(mul(flush(mul(scores[expert], factor)), params.scale));
    seats[token * params.used + slot] = seat_of(expert, token * params.used + slot);
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let token = group_index(id);
    if token >= batch.tokens {
        return;
    }
    let start = token * params.input_width;
    for (var expert = lane; expert < params.count; expert += 256u) {
        let logit = input[start + expert];
        keys[expert] = plus_vector(select(logit, sigmoid(logit), params.is_sigmoid != 0u), params.bias, expert);
    }
    workgroupBarrier();
    for (var expert = lane; expert < params.count; expert += 256u) {
        rank(expert, input[start + expert]);
    }
    workgroupBarrier();
    for (var expert = lane; expert < params.count; expert += 256u) {
        if chosen[expert] != 0u {
            write_choice(token, expert);
        }
    }
    if lane < BLOCK && lane % MAX_USED_EXPERTS >= params.used {
        output[token * BLOCK + lane] = 0.0;
    }
}
