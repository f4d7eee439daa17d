// Looks up each token's row, one block a thread. A table that spans several bindings gets a dispatch for each.

struct Params {
    blocks: u32,
    first_row: u32,
    rows: u32,
    key: u32,
    scale: f32,
    takes_images: u32,
}

var<uniform> params: Params;
var<storage, read_write> output: array<vec4<f32>>;

fn quad_of_IntegerBlock(block: IntegerBlock, index: u32) -> vec4<f32> {
    let word = bitcast<i32>(select(block.values.low, block.values.high, index >= 4u)[index % 4u]);
    let values = ((vec4(word) << vec4(24u, 16u, 8u, 0u)) >> vec4(24u)) * block.scale_multiples[index / 4u];
    let offset = mul(exact_float(block.offset_multiples[index / 4u]), block.offset);
    return vec4(
        add(mul(exact_float(values.x), block.scale), offset),
        add(mul(exact_float(values.y), block.scale), offset),
        add(mul(exact_float(values.z), block.scale), offset),
        add(mul(exact_float(values.w), block.scale), offset),
    );
}

fn quad_of_FloatBlock(block: FloatBlock, index: u32) -> vec4<f32> {
    return block[index];
}

fn entry(weight: f32) -> f32 {
    return settle(mul(settle(weight), params.scale));
}

@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let index = group_index(id) * 64u + lane;
    let token = index / params.blocks;
    if token >= batch.tokens {
        return;
    }
    let key = row_key(token, params.key);
    let is_image = key >= FIRST_IMAGE_TOKEN;
    if is_image && params.takes_images != 0u {
        return;
    }
    // Wraps around for an id before this binding.
    let row = select(key, 0u, is_image) - params.first_row;
    if row >= params.rows {
        return;
    }
    let block = block_0(row / BLOCK, params.blocks, index % params.blocks, 0u, row % BLOCK);
    for (var at = 0u; at < 8u; at++) {
        let quad = quad_of_DECODED(block, at);
        output[index * 8u + at] = vec4(entry(quad.x), entry(quad.y), entry(quad.z), entry(quad.w));
    }
}
