//! The environment, read as huggingface_hub reads it.

use crate::api::LoadOptions;
use std::path::PathBuf;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn path(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(name).filter(|value| !value.is_empty())?);
    Some(path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or(path))
}

pub fn home() -> Option<PathBuf> {
    let caches = || path("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    path("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

pub fn hub_cache() -> Option<PathBuf> {
    path("HF_HUB_CACHE").or_else(|| Some(home()?.join("hub")))
}

pub fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE").is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase()))
}

/// Fills in the hub and its token. A hub that the caller names does not get the token of another.
pub fn with_environment(mut options: LoadOptions) -> LoadOptions {
    let usual = LoadOptions { hub: variable("HF_ENDPOINT"), ..LoadOptions::default() };
    options.hub = options.hub.or(usual.hub.clone());
    if options.token.is_none() && options.hub() == usual.hub() {
        let saved = || std::fs::read_to_string(path("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?).ok();
        let token = variable("HF_TOKEN").or_else(saved);
        options.token = token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
    }
    options
}
