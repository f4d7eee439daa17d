//! T5's buckets for the distance between a query and a key, which MPNet has too. shaders/attention/bias is the twin.

/// Half of them are for keys that come after the query.
pub const DISTANCE_BUCKETS: usize = 32;

/// Distances below 8 have a bucket each. From there on each doubling has two, and the last takes all the rest.
#[inline(always)]
pub fn distance_bucket(query: usize, key: usize) -> usize {
    let distance = query.abs_diff(key).min(127);
    let bucket = if distance < 8 { distance } else { (distance * distance).ilog2() as usize + 2 };
    if key > query { DISTANCE_BUCKETS / 2 + bucket } else { bucket }
}
