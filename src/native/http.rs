//! What downloads, the proxy and `agree` share of HTTP.

use super::internal;
use crate::error::{Result, bail};
use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub fn client(configure: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder) -> Result<reqwest::Client> {
    // Fails only if the program that uses this crate has chosen a provider already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds with any C compiler")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().user_agent(concat!("samebit/", env!("CARGO_PKG_VERSION"))).no_gzip();
    configure(builder.connect_timeout(CONNECT_TIMEOUT)).build().map_err(|cause| internal(describe(cause)))
}

/// The innermost cause, which is the one that says what happened. It leaves out the URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// An OpenAI server's address up to and including `/v1`, from one with or without it.
pub fn api_base(url: &str) -> Result<String> {
    if !reqwest::Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme())) {
        bail!(InvalidOption, "{url:?} is not a URL like http://localhost:8080");
    }
    Ok(format!("{}/v1", url.trim_end_matches('/').trim_end_matches("/chat/completions").trim_end_matches("/v1")))
}
