// Where the KV cache keeps a pair of f16 elements. In attention, neighbouring threads take neighbouring positions of
// the keys and neighbouring elements of the values, so each is laid out for its own reads to coalesce.

fn key_index(position: u32, head: u32, pair: u32) -> u32 {
    return ((position / 64u * params.kv_heads + head) * params.pairs + pair) * 64u + position % 64u;
}

fn value_index(position: u32, head: u32, pair: u32) -> u32 {
    return (position * params.kv_heads + head) * params.pairs + pair;
}
