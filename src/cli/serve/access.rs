//! Who may call the server: the API key, and pages' origins.

use crate::error::{Result, bail};
use axum::http::{HeaderMap, HeaderValue, header};
use subtle::ConstantTimeEq;

pub struct Access {
    key: Option<String>,
    origins: Vec<String>,
}

impl Access {
    pub fn new(key: Option<String>, origins: &[String]) -> Self {
        Self { key, origins: origins.iter().map(|origin| origin.trim().trim_end_matches('/').to_owned()).collect() }
    }

    pub fn check_key(&self, request: &HeaderMap) -> Result<()> {
        let Some(key) = &self.key else { return Ok(()) };
        let credentials = request.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        match credentials {
            Some((scheme, given))
                if scheme.eq_ignore_ascii_case("bearer") && given.as_bytes().ct_eq(key.as_bytes()).into() =>
            {
                Ok(())
            }
            _ => bail!(InvalidApiKey, "the API key is missing or wrong; send it as `Authorization: Bearer KEY`"),
        }
    }

    /// The headers for any response to this request. A foreign page is refused outright: without a preflight it
    /// could not read an answer, but it could still make the server work.
    pub fn cors_headers(&self, request: &HeaderMap) -> Result<HeaderMap> {
        let mut headers = HeaderMap::from_iter([(header::VARY, HeaderValue::from_static("origin"))]);
        let Some(origin) = request.get(header::ORIGIN) else { return Ok(headers) };
        if !self
            .origins
            .iter()
            .any(|allowed| allowed == "*" || allowed.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
        {
            bail!(OriginNotAllowed, "pages from {origin:?} may not call this server; start it with --allow-origin");
        }
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        headers.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, OPTIONS"));
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("retry-after"));
        // Clients add headers of their own from release to release, so whatever is asked for is allowed.
        if let Some(wanted) = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
            headers.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
        }
        Ok(headers)
    }
}
