// A workgroup multiplies one tile of 32 rows with TOKENS tokens: 1 in decode, 8 in prefill.
//
// Its 256 threads first stand for 32 rows times the 8 parts of a row, and sum their part's blocks. Then they stand
// for 32 rows times the tokens, and join the parts. The result is a whole block of the output, so it can be packed
// here too. The shader is completed by matmul_slot.wgsl for each matrix, and by one of combine/.

struct Params {
    blocks: u32,
    part_blocks: u32,
    output_blocks: u32,
    // The head reads only the rows that want logits.
    is_head: u32,
    // 0 for no norm.
    inverse_width: f32,
    epsilon: f32,
    activation: u32,
    // The soft cap, and -2 over it.
    cap: vec2<f32>,
    // The width of the value that gates the product, and where its columns start; both in blocks.
    other_blocks: u32,
    other_start: u32,
    pack_gain: u32,
    // How many blocks of a token's output this dispatch makes.
    tile_count: u32,
    // For each matrix: how many of its tiles this dispatch covers, where they start in its binding, and in the output.
    tiles: vec3<u32>,
    first_tile: vec3<u32>,
    first_block: vec3<u32>,
    // Where the biases of those tiles start.
    biases: vec3<u32>,
}

var<uniform> params: Params;
var<storage, read> operands: array<vec4<u32>>;
var<storage, read_write> output: array<f32>;

// By token, part and row.
var<workgroup> part_sums: array<f32, TOKENS * 256u>;
// By token and part.
var<workgroup> part_squares: array<f32, TOKENS * PARTS>;

struct Thread {
    lane: u32,
    row: u32,
    // Also the index of this thread's token once the parts are joined.
    part: u32,
    first_token: u32,
    tokens: u32,
}

// Where a token's blocks start. Tokens past the batch's end repeat its last, and their results are dropped.
fn operands_of(thread: Thread, token: u32) -> u32 {
    var row = min(thread.first_token + token, thread.tokens - 1u);
    if params.is_head != 0u {
        row = batch.head_rows[row / 4u][row % 4u];
    }
    return row * params.blocks;
}

fn is_live(thread: Thread) -> bool {
    return thread.part < TOKENS && thread.first_token + thread.part < thread.tokens;
}

fn part_end(thread: Thread) -> u32 {
    return min((thread.part + 1u) * params.part_blocks, params.blocks);
}

fn dot_words(a: vec4<u32>, b: vec4<u32>) -> i32 {
    return dot_bytes(a.x, b.x) + dot_bytes(a.y, b.y) + dot_bytes(a.z, b.z) + dot_bytes(a.w, b.w);
}

fn integer_dot(weights: IntegerBlock, at: u32) -> f32 {
    let halves = vec2(dot_words(weights.values.low, operands[at]), dot_words(weights.values.high, operands[at + 1u]));
    return exact_float(dot(halves, weights.scale_multiples));
}

fn integer_term(weights: IntegerBlock, at: u32) -> f32 {
    return mul(integer_dot(weights, at), mul(weights.scale, bitcast<f32>(operands[at + 2u].x)));
}

fn offset_term(weights: IntegerBlock, at: u32) -> f32 {
    let sums = operands[at + 2u];
    let offset = mul(exact_float(dot(bitcast<vec2<i32>>(sums.zw), weights.offset_multiples)), weights.offset);
    return mul(add(mul(integer_dot(weights, at), weights.scale), offset), bitcast<f32>(sums.x));
}

// For F16 and BF16, whose products with 13-bit activations are exact.
fn narrow_term(weights: FloatBlock, at: u32) -> f32 {
    var sum = 0.0;
    for (var quad = 0u; quad < 8u; quad++) {
        let w = weights[quad];
        let a = bitcast<vec4<f32>>(operands[at + 3u + quad]);
        sum = add_exact_product(add_exact_product(sum, w.x, a.x), w.y, a.y);
        sum = add_exact_product(add_exact_product(sum, w.z, a.z), w.w, a.w);
    }
    return sum;
}

fn wide_term(weights: FloatBlock, at: u32) -> f32 {
    var sum = 0.0;
    for (var quad = 0u; quad < 8u; quad++) {
        let w = weights[quad];
        let a = bitcast<vec4<f32>>(operands[at + 3u + quad]);
        sum = add(add(add(add(sum, mul(w.x, a.x)), mul(w.y, a.y)), mul(w.z, a.z)), mul(w.w, a.w));
    }
    return sum;
}

// The first threads of each part take one token each.
fn sum_squares(thread: Thread) {
    if thread.row < TOKENS && params.inverse_width != 0.0 {
        let start = operands_of(thread, thread.row);
        var sum = 0.0;
        for (var block = thread.part * params.part_blocks; block < part_end(thread); block++) {
            sum = add(sum, bitcast<f32>(operands[(start + block) * OPERAND_SIZE + 2u].y));
        }
        part_squares[thread.row * PARTS + thread.part] = sum;
    }
}

// Waits for the parts, and returns the product for this thread's row and token.
fn join_parts(thread: Thread, slot: u32, tile: u32) -> f32 {
    workgroupBarrier();
    if !is_live(thread) {
        return 0.0;
    }
    var total = 0.0;
    for (var part = 0u; part < PARTS; part++) {
        total = add(total, part_sums[(thread.part * PARTS + part) * BLOCK + thread.row]);
    }
    if params.inverse_width != 0.0 {
        var squares = 0.0;
        for (var part = 0u; part < PARTS; part++) {
            squares = add(squares, part_squares[thread.part * PARTS + part]);
        }
        total = mul(total, reciprocal_sqrt(add(mul(squares, params.inverse_width), params.epsilon)));
    }
    return plus_vector(settle(total), params.biases[slot], tile * BLOCK + thread.row);
}

// Counts blocks of the whole output.
fn output_block(thread: Thread, block: u32) -> u32 {
    return (thread.first_token + thread.part) * params.output_blocks + block;
}

fn finish(thread: Thread, block: u32, value: f32) {
    if is_live(thread) {
        output[output_block(thread, block) * BLOCK + thread.row] = value;
    }
    pack_blocks(thread.lane, value, block * BLOCK + thread.row, output_block(thread, block), is_live(thread));
}

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let tokens = select(batch.tokens, batch.logit_rows, params.is_head != 0u);
    // Neighbouring workgroups share a tile, so its weights come from the cache for all but the first.
    let token_groups = (tokens + TOKENS - 1u) / TOKENS;
    let tile = group_index(id) / token_groups;
    if tile < params.tile_count {
        let thread = Thread(lane, lane % BLOCK, lane / BLOCK, group_index(id) % token_groups * TOKENS, tokens);
        sum_squares(thread);
        combine(thread, tile);
    }
}
