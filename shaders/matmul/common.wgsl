// What every form of matmul shares. A form, parts.wgsl or staged.wgsl, declares `Thread` and `Sums`, and for each
// matrix a function `sum_rows_N`. dense.wgsl or experts.wgsl says which token has which seat, and one of combine/ what
// becomes of the products.

struct Params {
    blocks: u32,
    part_blocks: u32,
    output_blocks: u32,
    addend_blocks: u32,
    // The head reads only the rows that want logits.
    is_head: u32,
    // 0 for no norm.
    inverse_width: f32,
    epsilon: f32,
    scale: f32,
    activation: u32,
    // The soft cap, and -2 over it.
    cap: vec2<f32>,
    // The width of the value that gates the product, and where its columns start; both in blocks.
    other_blocks: u32,
    other_start: u32,
    pack_gain: u32,
    // How many workgroups it takes to cover the output's columns.
    column_groups: u32,
    // For each matrix: how many of its tiles this dispatch covers, where they start in its binding, and in the output.
    tiles: vec3<u32>,
    first_tile: vec3<u32>,
    first_block: vec3<u32>,
    // Where the biases of those tiles start.
    biases: vec3<u32>,
    // For stacks: their experts, those that a token uses, and those that this dispatch has in its bindings.
    experts: u32,
    used_experts: u32,
    first_expert: u32,
    bound_experts: u32,
    choices_per_operand: u32,
}

var<uniform> params: Params;
var<storage, read> operands: array<vec4<u32>>;
var<storage, read_write> output: array<f32>;

// A block's scale and offset, and the multiples of each for its two halves; all as bits.
struct Scales {
    factors: vec4<u32>,
    multiples: vec4<u32>,
}

// What one workgroup works on.
struct Place {
    // False in the spare workgroups that end a folded dispatch.
    exists: bool,
    // Which matrix, and its first tile among those of this dispatch.
    slot: u32,
    tile: u32,
    first_seat: u32,
}

// A workgroup takes TOKENS seats and `tiles` tiles. Neighbours share their tiles, so most find them in the cache.
fn place_of(id: vec3<u32>, tiles: u32) -> Place {
    let runs = run_count();
    let column_group = group_index(id) / runs;
    let groups = (params.tiles + vec3(tiles - 1u)) / tiles;
    let starts = vec3(0u, groups.x, groups.x + groups.y);
    let slot = min(u32(column_group >= starts.y) + u32(column_group >= starts.z), SIDE_BY_SIDE - 1u);
    let first_seat = group_index(id) % runs * TOKENS;
    let exists = open_run(first_seat) && column_group < params.column_groups;
    return Place(exists, slot, (column_group - starts[slot]) * tiles, first_seat);
}

fn sum_rows(thread: Thread, place: Place) -> Sums {
    if SIDE_BY_SIDE > 1u && place.slot == 1u {
        return sum_rows_1(thread, place.tile);
    } else if SIDE_BY_SIDE > 2u && place.slot == 2u {
        return sum_rows_2(thread, place.tile);
    } else {
        return sum_rows_0(thread, place.tile);
    }
}

fn norm_factor(squares: f32) -> f32 {
    if params.inverse_width == 0.0 {
        return params.scale;
    }
    return mul(reciprocal_sqrt(add(mul(squares, params.inverse_width), params.epsilon)), params.scale);
}

// `row` counts from the first of this dispatch.
fn product_of(sum: f32, factor: f32, token: u32, slot: u32, row: u32) -> f32 {
    return plus_addend(plus_vector(settle(mul(sum, factor)), params.biases[slot], row), token, slot, row);
}

fn output_index(token: u32, column: u32) -> u32 {
    return token * params.output_blocks * BLOCK + column;
}
