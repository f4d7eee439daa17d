//! OpenAI's routes over HTTP, answered by a model or forwarded to another server.

use super::access::Access;
use super::local;
use super::proxy::Proxy;
use crate::engine::Engine;
use crate::error::{Error, ErrorCode, Result, bail, error};
use crate::request::{Endpoint, MAX_BODY_BYTES, body_too_large, error_body};
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;

/// A body may pause for this long between pieces.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub enum Answerer {
    /// The model, and any that embeds beside it.
    Local(Vec<Engine>),
    Proxy(Proxy),
}

pub struct Server {
    pub access: Access,
    pub answerer: Answerer,
}

/// Hyper drops this future, or the body that it returns, when the client hangs up. That ends the request.
pub async fn handle(State(server): State<Arc<Server>>, request: Request) -> Response {
    let cors = match server.access.cors_headers(request.headers()) {
        Ok(cors) => cors,
        Err(error) => return error.into_response(),
    };
    if request.method() == Method::OPTIONS {
        return (StatusCode::NO_CONTENT, cors).into_response();
    }
    (cors, server.answer(request).await).into_response()
}

impl Server {
    async fn answer(&self, request: Request) -> Result<Response> {
        let (head, body) = request.into_parts();
        let path = head.uri.path().trim_end_matches('/');
        if path != "/health" {
            self.access.check_key(&head.headers)?;
        }
        let below_v1 = path.strip_prefix("/v1");
        let endpoint = [Endpoint::Chat, Endpoint::Text].into_iter().find(|endpoint| Some(endpoint.path()) == below_v1);
        let method = match path {
            "/health" | "/v1/models" if head.method == Method::HEAD => Method::HEAD,
            "/health" | "/v1/models" => Method::GET,
            "/v1/embeddings" => Method::POST,
            _ if endpoint.is_some() => Method::POST,
            _ => {
                bail!(
                    UnknownRoute,
                    "there is no route {path}; try /v1/chat/completions, /v1/completions, /v1/embeddings or /v1/models"
                )
            }
        };
        if head.method != method {
            bail!(MethodNotAllowed, "{path} takes {method}, not {}", head.method);
        }
        let body = read_body(body).await?;
        match (&self.answerer, endpoint, below_v1) {
            (Answerer::Local(engines), Some(endpoint), _) => {
                let engine = engines[0].clone();
                local::complete(move |body| engine.create(endpoint, body), body).await
            }
            (Answerer::Local(engines), None, Some("/embeddings")) => {
                let engine = engines[engines.len() - 1].clone();
                local::complete(move |body| engine.embed(body), body).await
            }
            (Answerer::Local(engines), None, Some(_)) => {
                let models: Vec<_> = engines.iter().map(|engine| engine.model_list()["data"][0].take()).collect();
                Ok(json_response(&json!({ "object": "list", "data": models })))
            }
            (Answerer::Local(engines), None, None) => {
                let info = self.access.check_key(&head.headers).ok().map(|()| engines[0].info());
                let pending: usize = engines.iter().map(Engine::pending).sum();
                Ok(json_response(&json!({ "status": "ok", "pending": pending, "info": info })))
            }
            (Answerer::Proxy(proxy), Some(endpoint), _) => proxy.complete(endpoint, &head, body).await,
            (Answerer::Proxy(proxy), None, Some(path)) => proxy.forward(path, &head, body).await,
            (Answerer::Proxy(_), None, None) => Ok(json_response(&json!({ "status": "ok" }))),
        }
    }
}

/// Reads on past the limit for a while, keeping nothing: a client that is still sending cannot see an answer.
async fn read_body(body: Body) -> Result<Vec<u8>> {
    let (mut pieces, mut bytes, mut total) = (body.into_data_stream(), Vec::new(), 0);
    let unread = |cause: &dyn std::fmt::Display| error!(InvalidRequest, "the body could not be read: {cause}");
    while total <= 4 * MAX_BODY_BYTES
        && let Some(piece) = tokio::time::timeout(BODY_TIMEOUT, pieces.next()).await.map_err(|cause| unread(&cause))?
    {
        let piece = piece.map_err(|cause| unread(&cause))?;
        total += piece.len();
        if total <= MAX_BODY_BYTES {
            bytes.extend_from_slice(&piece);
        }
    }
    if total > MAX_BODY_BYTES { Err(body_too_large()) } else { Ok(bytes) }
}

pub fn json_response(body: &Value) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.to_string()).into_response()
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = json_response(&error_body(&self));
        *response.status_mut() =
            StatusCode::from_u16(self.code.http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        if self.code == ErrorCode::QueueFull {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1));
        }
        response
    }
}
