// One row, first dispatch. One token's heads are too few workgroups, so each head gets one for each tile of the context.
//
// Each readies the query for itself. Those of the last tile make the token's key and value too, since workgroups cannot
// wait for each other; one of them stores the two.

// By tile and head: the largest score and the total weight, then the mixed values.
var<storage, read_write> partials: array<vec2<f32>>;

// The token's own key and value.
var<workgroup> fresh: array<vec2<u32>, MAX_PAIRS>;

@compute @workgroup_size(TILE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let head = group_index(id) % params.query_heads;
    let tile = first_visible(batch.position) / TILE + group_index(id) / params.query_heads;
    if tile > batch.position / TILE {
        return;
    }
    let group_size = params.query_heads / params.kv_heads;
    let run = run_start(table_row(0u), tile, head / group_size);
    let slots = visible_slots(tile, batch.position);
    let has_fresh = params.stores != 0u && tile == batch.position / TILE;
    let cached_end = slots.y - u32(has_fresh);

    let opened = open_head(lane, QUERY, 0u, head);
    for (var pair = lane; pair < params.pairs; pair += TILE) {
        query[pair] = query_pair(opened, pair);
    }
    workgroupBarrier();
    if has_fresh {
        let key = open_head(lane, KEY, 0u, head / group_size);
        workgroupBarrier();
        let value = open_head(lane, VALUE, 0u, head / group_size);
        for (var pair = lane; pair < params.pairs; pair += TILE) {
            fresh[pair] = vec2(key_pair(key, pair), value_pair(value, pair));
            if head % group_size == 0u {
                keys[key_index(run, cached_end, pair)] = fresh[pair].x;
                values[value_index(run, cached_end, pair)] = fresh[pair].y;
            }
        }
        workgroupBarrier();
    }

    var score = 0.0;
    if lane >= slots.x && lane < slots.y {
        for (var pair = 0u; pair < params.pairs; pair++) {
            var halves: u32;
            if lane < cached_end {
                halves = keys[key_index(run, lane, pair)];
            } else {
                halves = fresh[pair].x;
            }
            score = add_pair_product(score, pair, halves);
        }
    }
    let weighed = weigh(lane, score, slots);
    let start = group_index(id) * (1u + params.pairs);
    if lane == 0u {
        partials[start] = weighed;
    }
    for (var pair = lane; pair < params.pairs; pair += TILE) {
        var sums = mix_values(run, vec2(slots.x, cached_end), pair);
        if has_fresh {
            sums = add_weighted(sums, cached_end, fresh[pair].y);
        }
        partials[start + 1u + pair] = sums;
    }
}
