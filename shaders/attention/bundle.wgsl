// Shares out the queries of walk.wgsl. Those of one KV head and one segment go by row and then by head, and are cut into
// bundles of BUNDLE. A workgroup takes a bundle, so its queries all read the same keys and values.

struct Bundle {
    kv_head: u32,
    // Of its segment.
    first_row: u32,
    // Its first query in the segment, and how many it has: none in a spare workgroup.
    first: u32,
    count: u32,
}

// The 4 queries of a thread. Those past the bundle's end repeat its last.
struct Queries {
    exist: vec4<bool>,
    heads: vec4<u32>,
    // Where each starts among the queries and in the output, in pairs.
    starts: vec4<u32>,
    positions: vec4<u32>,
    // The positions that each sees.
    first_visible: vec4<u32>,
    last_visible: vec4<u32>,
}

fn group_size() -> u32 {
    return params.query_heads / params.kv_heads;
}

fn find_bundle(id: vec3<u32>) -> Bundle {
    var index = group_index(id) / params.kv_heads;
    var first_row = 0u;
    while first_row < batch.tokens {
        let end = table_row(first_row).segment_end;
        let count = (end - first_row) * group_size();
        if index * BUNDLE < count {
            let first = index * BUNDLE;
            return Bundle(group_index(id) % params.kv_heads, first_row, first, min(count - first, BUNDLE));
        }
        index -= (count + BUNDLE - 1u) / BUNDLE;
        first_row = end;
    }
    return Bundle();
}

fn row_of(bundle: Bundle, query: u32) -> Row {
    return table_row(bundle.first_row + (bundle.first + query) / group_size());
}

fn queries_from(bundle: Bundle, first: u32) -> Queries {
    let wanted = vec4(first) + vec4(0u, 1u, 2u, 3u);
    let own = min(wanted, vec4(bundle.count - 1u));
    let rows = bundle.first_row + (bundle.first + own) / group_size();
    let heads = bundle.kv_head * group_size() + (bundle.first + own) % group_size();
    var positions: vec4<u32>;
    var first_seen: vec4<u32>;
    var last_seen: vec4<u32>;
    for (var query = 0u; query < 4u; query++) { // unrolled
        let row = row_of(bundle, own[query]);
        positions[query] = row.position;
        first_seen[query] = first_visible(row);
        last_seen[query] = last_visible(row);
    }
    let starts = rows * (params.width / 2u) + heads * params.pairs;
    return Queries(wanted == own, heads, starts, positions, first_seen, last_seen);
}
