//! A counter-based generator: any draw can be made without the ones before it.

/// The SplitMix64 output number `counter` of the stream that starts at `key`.
pub fn random(key: u64, counter: u64) -> u64 {
    let mut mixed = key.wrapping_add(counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ (mixed >> 31)
}

/// Successive draws from [`random`], for generated weights and seeded tests.
#[derive(Clone, Debug)]
pub struct Random {
    key: u64,
    counter: u64,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { key: random(seed, 0), counter: 0 }
    }

    pub fn bits(&mut self) -> u32 {
        self.counter += 1;
        (random(self.key, self.counter) >> 32) as u32
    }

    pub fn below(&mut self, bound: usize) -> usize {
        ((u64::from(self.bits()) * bound as u64) >> 32) as usize
    }

    /// Uniform in -1..=1, with all 24 significant bits in use.
    pub fn signed_unit(&mut self) -> f32 {
        self.bits() as i32 as f32 * super::power_of_two(-31)
    }
}
