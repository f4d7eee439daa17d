// Raises a score by the distance between the query and the key. src/exact/distance.rs is the twin.

fn distance_bucket(query_position: u32, key_position: u32) -> u32 {
    let apart = min(max(query_position, key_position) - min(query_position, key_position), 127u);
    let bucket = select(firstLeadingBit(apart * apart) + 2u, apart, apart < 8u);
    return select(bucket, DISTANCE_BUCKETS / 2u + bucket, key_position > query_position);
}

fn with_bias(score: f32, head: u32, query_position: u32, key_position: u32) -> f32 {
    let index = distance_bucket(query_position, key_position) * params.query_heads + head;
    return add(score, vectors[params.distance_bias + index]);
}
