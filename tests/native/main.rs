//! The native tests, as one binary so that they link once. Those that need the real model have `real` in their name.
#![cfg(not(target_arch = "wasm32"))]

mod agree;
mod ahead;
mod architectures;
mod calls;
mod constraints;
mod device_check;
mod digests;
mod embeddings;
mod kernels;
mod lifecycle;
mod loading;
#[path = "../common/pinned.rs"]
mod pinned;
mod project;
mod recovery;
mod requests;
mod sampling;
mod shaders;
mod support;
mod text;
mod tokenizers;
mod truth;
