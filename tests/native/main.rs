//! The native tests, as one binary so that they link once. Those with `slow_` in their name run in `make test-full`.

mod adapters;
mod agree;
mod ahead;
mod architectures;
mod batching;
mod calls;
mod constraints;
mod device_check;
mod digests;
mod embeddings;
mod encoders;
mod fields;
mod hybrids;
mod imports;
mod kernels;
mod lifecycle;
mod loading;
mod model_keys;
mod multilingual;
#[path = "../common/pinned.rs"]
mod pinned;
mod project;
mod prompt_cache;
mod prompts;
mod recovery;
mod requests;
mod reranking;
mod resuming;
mod sampling;
mod schemas;
mod shaders;
mod support;
mod text;
mod tokenizers;
mod truth;
mod variants;
