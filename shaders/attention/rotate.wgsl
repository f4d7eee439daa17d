// Attention's first dispatch. A workgroup readies one query head of one token, or stores one KV head in the cache.

var<storage, read_write> queries: array<vec2<f32>>;
var<storage, read_write> keys: array<u32>;
var<storage, read_write> values: array<u32>;

@compute @workgroup_size(TILE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let heads = params.query_heads + params.stores * params.kv_heads;
    let token = group_index(id) / heads;
    let index = group_index(id) % heads;
    if token >= batch.tokens {
        return;
    }
    if index < params.query_heads {
        let head = open_head(lane, QUERY, token, index);
        for (var pair = lane; pair < params.pairs; pair += TILE) {
            queries[token * params.width / 2u + index * params.pairs + pair] = query_pair(head, pair);
        }
        return;
    }
    let key = open_head(lane, KEY, token, index - params.query_heads);
    workgroupBarrier();
    let value = open_head(lane, VALUE, token, index - params.query_heads);
    let row = table_row(token);
    let slot = row.position % TILE;
    let run = run_start(row, row.position / TILE, index - params.query_heads);
    for (var pair = lane; pair < params.pairs; pair += TILE) {
        keys[4u * key_index(run, slot, pair / 4u) + pair % 4u] = key_pair(key, pair);
        values[4u * value_index(run, slot / 4u, pair) + slot % 4u] = value_pair(value, pair);
    }
}
