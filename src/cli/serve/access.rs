//! Who may call the server: the API key, and pages' origins.

use crate::error::{Result, bail};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use std::sync::Arc;
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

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

    fn allows(&self, origin: &[u8]) -> bool {
        self.origins.iter().any(|allowed| allowed == "*" || allowed.as_bytes().eq_ignore_ascii_case(origin))
    }
}

/// For the origins that [`screen_origin`] has let through.
pub fn cors() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_methods([Method::GET, Method::POST, Method::OPTIONS])
        // Clients add headers of their own from release to release, so whatever is asked for is allowed.
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::RETRY_AFTER])
}

/// Refuses a foreign page outright: without a preflight it could not read an answer, but it could still make the
/// server work.
pub async fn screen_origin(State(access): State<Arc<Access>>, request: Request, next: Next) -> Result<Response> {
    if let Some(origin) = request.headers().get(header::ORIGIN)
        && !access.allows(origin.as_bytes())
    {
        bail!(OriginNotAllowed, "pages from {origin:?} may not call this server; start it with --allow-origin");
    }
    let is_preflight = request.method() == Method::OPTIONS;
    let mut response = next.run(request).await;
    if is_preflight {
        // The server's clients know a preflight's answer as 204, and `CorsLayer` gives 200.
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    Ok(response)
}

pub async fn require_key(State(access): State<Arc<Access>>, request: Request, next: Next) -> Result<Response> {
    if request.uri().path() != "/health" {
        access.check_key(request.headers())?;
    }
    Ok(next.run(request).await)
}
