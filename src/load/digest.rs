//! A digest of all that a model's answers depend on. It tells models apart; it is no defence against a forged one.

use crate::models::Settings;
use crate::plan::Plan;
use crate::vocabulary::Vocabulary;
use xxhash_rust::xxh64::Xxh64;

/// Takes bytes in pieces of any size.
#[derive(Clone)]
pub struct Digest(Xxh64);

impl Digest {
    /// Of all but the weights' bytes. It reads what the files mean, so their key order and white space do not count.
    pub fn of_header(settings: &Settings, vocabulary: &Vocabulary, plan: &Plan) -> Self {
        let formats: Vec<_> = plan.weights.iter().map(|weight| (&weight.name, weight.format.row().name)).collect();
        let json = serde_json::to_vec(&(settings, vocabulary, formats)).expect("every key of these is a string");
        let mut digest = Self(Xxh64::new(0));
        digest.add(&json);
        digest
    }

    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(&self) -> u64 {
        self.0.digest()
    }
}
