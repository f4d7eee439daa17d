fn with_bias(score: f32, head: u32, query_position: u32, key_position: u32) -> f32 {
    return score;
}
