// One workgroup seats the choices of each expert together. Their order is left to chance, and changes no result.

struct Params {
    count: u32,
    used: u32,
    // The seats in a run.
    size: u32,
}

var<uniform> params: Params;
var<storage, read> choices: array<f32>;
var<storage, read_write> seats: array<u32>;

// By expert: how many choices it has, and its next free seat.
var<workgroup> counts: array<atomic<u32>, MAX_EXPERTS>;
var<workgroup> free_seats: array<atomic<u32>, MAX_EXPERTS>;

fn expert_of(choice: u32) -> u32 {
    return u32(round_to_integer(choices[choice / params.used * BLOCK + choice % params.used]));
}

// The seats that the experts before this one take.
fn seats_before(expert: u32) -> u32 {
    var runs = 0u;
    for (var other = 0u; other < expert; other++) {
        runs += (atomicLoad(&counts[other]) + params.size - 1u) / params.size;
    }
    return runs * params.size;
}

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) lane: u32) {
    let total = batch.tokens * params.used;
    for (var expert = lane; expert < params.count; expert += 256u) {
        atomicStore(&counts[expert], 0u);
    }
    for (var seat = lane; seat < most_runs(total, params.count, params.size) * params.size; seat += 256u) {
        seats[seat] = ABSENT;
    }
    workgroupBarrier();
    for (var choice = lane; choice < total; choice += 256u) {
        atomicAdd(&counts[expert_of(choice)], 1u);
    }
    workgroupBarrier();
    for (var expert = lane; expert < params.count; expert += 256u) {
        atomicStore(&free_seats[expert], seats_before(expert));
    }
    workgroupBarrier();
    storageBarrier();
    for (var choice = lane; choice < total; choice += 256u) {
        let expert = expert_of(choice);
        seats[atomicAdd(&free_seats[expert], 1u)] = seat_of(expert, choice);
    }
}
