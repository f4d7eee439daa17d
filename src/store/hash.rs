//! Checksums and hashes of stored files.

use sha2::{Digest, Sha256};
use xxhash_rust::xxh64::xxh64;

pub fn checksum(bytes: &[u8], index: u64) -> u64 {
    xxh64(bytes, index)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn sha256_of(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn is_hash(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
