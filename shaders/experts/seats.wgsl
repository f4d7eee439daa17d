// How a mixture's matmuls find their work. A *choice* is one of a token's chosen experts, and they count token by token.
// Each has a *seat*, and a workgroup takes a run of seats that are all one expert's. A seat that nobody has is ABSENT.

const CHOICE_BITS = 20u;

fn seat_of(expert: u32, choice: u32) -> u32 {
    return (expert << CHOICE_BITS) | choice;
}

// The most runs of `size` seats that so many choices can take.
fn most_runs(choices: u32, experts: u32, size: u32) -> u32 {
    return min(choices, choices / size + experts);
}
