//! The cache's stored format.

use super::identity::Identity;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A file is stored in blocks of this size, and then one shorter block, which may be empty. A closed tab loses one.
pub const BLOCK_BYTES: usize = 4 << 20;
pub const MANIFEST: &str = "entry.json";

/// docs/downloads.md describes the format.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Manifest {
    pub version: u32,
    pub model: String,
    /// What a load is given to get this entry. An entry may lack it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Set once the model has loaded. From then on, a file that is not recorded is absent.
    pub complete: bool,
    /// Set once its vision tower has loaded. Until then, the tower's files may be added to a complete entry.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_tower: bool,
    pub listing: Option<Listing>,
    pub files: Vec<Record>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Record {
    /// A path in a repository, or else a URL without its query.
    pub name: String,
    /// Random, so that blocks of two versions of a file cannot be mixed.
    pub id: String,
    pub identity: Identity,
    /// The hub's commit, and its hash of the file.
    pub revision: Option<String>,
    pub sha256: Option<String>,
    /// Set once the file is whole and checked.
    pub size: Option<u64>,
}

/// A mirror may tell neither of the two.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Listing {
    /// The commit that all files are read from.
    pub revision: Option<String>,
    /// Each path, with its SHA-256 if that is given.
    pub files: Option<BTreeMap<String, Option<String>>>,
    /// Has only the files that another program has left here, since the hub could not be asked.
    #[serde(default)]
    pub is_local: bool,
}
