// One row, second dispatch. A thread merges one element's tiles in order, and the result is packed on the spot.

var<storage, read> partials: array<f32>;
var<storage, read_write> output: array<f32>;

@compute @workgroup_size(256)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let column = group_index(id) * 256u + lane;
    let size = 2u * params.pairs;
    var value = 0.0;
    if column < params.query_heads * size {
        var peak = NO_SCORE;
        var total = 0.0;
        for (var tile = 0u; tile <= batch.position / TILE - first_visible(batch.position) / TILE; tile++) {
            let start = (tile * params.query_heads + column / size) * (2u + size);
            let factors = merge_factors(peak, partials[start]);
            peak = max(peak, partials[start]);
            total = rescaled_sum(total, partials[start + 1u], factors);
            value = rescaled_sum(value, partials[start + 2u + column % size], factors);
        }
        value = settle(mul(value, reciprocal(total)));
    }
    if column < params.width {
        output[column] = value;
    }
    pack_blocks(lane, value, column, column / BLOCK, column < params.width);
}
