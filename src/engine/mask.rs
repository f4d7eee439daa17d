//! Which tokens may be drawn next, as a bit for each. An empty mask allows all.

pub fn of(tokens: &[u32], vocabulary_size: usize) -> Vec<u32> {
    let mut mask = vec![0; vocabulary_size.div_ceil(32)];
    for &token in tokens {
        mask[token as usize / 32] |= 1 << (token % 32);
    }
    mask
}

pub fn intersection(mut mask: Vec<u32>, other: &[u32]) -> Vec<u32> {
    if mask.is_empty() {
        return other.to_vec();
    }
    for (word, other) in mask.iter_mut().zip(other) {
        *word &= other;
    }
    mask
}

pub fn allows(mask: &[u32], token: u32) -> bool {
    mask.is_empty() || mask[token as usize / 32] >> (token % 32) & 1 == 1
}

pub fn allows_nothing(mask: &[u32]) -> bool {
    !mask.is_empty() && mask.iter().all(|&word| word == 0)
}
