//! OpenAI's routes over HTTP, answered by a model or forwarded to another server.

use super::access::{self, Access};
use super::proxy::Proxy;
use super::response::json_response;
use super::{body, local};
use crate::api::Info;
use crate::engine::{Completion, Engine};
use crate::error::{Error, Result, error};
use crate::request::{Endpoint, Query};
use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;
use tower_http::normalize_path::NormalizePath;

pub enum Answerer {
    /// The model, and any that embed or rerank beside it.
    Local(Vec<Engine>),
    Proxy(Proxy),
}

pub struct Server {
    pub access: Arc<Access>,
    pub answerer: Answerer,
    pub idle_timeout: Duration,
}

type Shared = State<Arc<Server>>;

/// Hyper drops a handler's future, or the body that it returns, when the client hangs up. That ends the request.
pub fn routes(server: Arc<Server>) -> Router {
    let access = server.access.clone();
    let mut routes = Router::new();
    for query in Query::ALL {
        let handler = async move |server, head, body| ask(query, server, head, body).await;
        routes = routes.route(&format!("/v1{}", query.path()), post(handler));
    }
    let routes = routes
        .route(
            "/v1/chat/completions",
            post(async |server, head, body| complete(Endpoint::Chat, server, head, body).await),
        )
        .route("/v1/completions", post(async |server, head, body| complete(Endpoint::Text, server, head, body).await))
        .route("/v1/embeddings", post(async |server, head, body| pool(EMBEDDINGS, server, head, body).await))
        .route("/v1/rerank", post(async |server, head, body| pool(RERANKING, server, head, body).await))
        .route("/v1/models", get(models))
        .route("/v1/info", get(info))
        .route("/health", get(health))
        .method_not_allowed_fallback(wrong_method)
        .fallback(unknown_route)
        .with_state(server)
        .layer(from_fn_with_state(access.clone(), access::require_key))
        .layer(access::cors())
        .layer(from_fn_with_state(access, access::screen_origin));
    // A router's own layers run after it has chosen the route, which is too late to change the path.
    Router::new().fallback_service(NormalizePath::trim_trailing_slash(routes))
}

async fn complete(endpoint: Endpoint, State(server): Shared, head: Parts, body: Body) -> Result<Response> {
    match &server.answerer {
        Answerer::Local(engines) => {
            let prepare = move |engine: &Engine, body| engine.prepare_body(endpoint, body);
            local::complete(&engines[0], prepare, body, server.idle_timeout).await
        }
        Answerer::Proxy(proxy) => {
            proxy
                .complete(endpoint, &head, body::read(body, server.idle_timeout, endpoint == Endpoint::Chat).await?)
                .await
        }
    }
}

/// A route for the models that make no text.
struct Pooled {
    path: &'static str,
    suits: fn(&Info) -> bool,
    prepare: fn(&Engine, Value) -> Result<Completion>,
}

const EMBEDDINGS: Pooled =
    Pooled { path: "/embeddings", suits: |info| info.embedding_size.is_some(), prepare: Engine::prepare_embeddings };
const RERANKING: Pooled = Pooled { path: "/rerank", suits: |info| info.reranks, prepare: Engine::prepare_ranking };

async fn pool(route: Pooled, State(server): Shared, head: Parts, body: Body) -> Result<Response> {
    match &server.answerer {
        Answerer::Local(engines) => {
            // If none suits, the first engine words the refusal.
            let engine = engines.iter().rfind(|engine| (route.suits)(engine.info())).unwrap_or(&engines[0]);
            local::complete(engine, route.prepare, body, server.idle_timeout).await
        }
        Answerer::Proxy(proxy) => {
            proxy.forward(route.path, &head, body::read(body, server.idle_timeout, false).await?).await
        }
    }
}

async fn ask(query: Query, State(server): Shared, head: Parts, body: Body) -> Result<Response> {
    match &server.answerer {
        Answerer::Local(engines) => local::answer(engines.clone(), query, body, server.idle_timeout).await,
        Answerer::Proxy(proxy) => {
            let is_chat = matches!(query, Query::Count | Query::Render);
            proxy.forward(query.path(), &head, body::read(body, server.idle_timeout, is_chat).await?).await
        }
    }
}

/// Unlike `/health`, this is below the base URL that a page's `remote` names.
async fn info(State(server): Shared, head: Parts) -> Result<Response> {
    match &server.answerer {
        Answerer::Local(engines) => {
            let infos: Vec<_> = engines.iter().map(Engine::info).collect();
            Ok(json_response(&json!({ "object": "list", "data": infos })))
        }
        Answerer::Proxy(proxy) => proxy.forward("/info", &head, Vec::new()).await,
    }
}

async fn models(State(server): Shared, head: Parts) -> Result<Response> {
    match &server.answerer {
        Answerer::Local(engines) => {
            let models: Vec<_> = engines.iter().flat_map(Engine::models).collect();
            Ok(json_response(&json!({ "object": "list", "data": models })))
        }
        Answerer::Proxy(proxy) => proxy.forward("/models", &head, Vec::new()).await,
    }
}

async fn health(State(server): Shared, head: Parts) -> Response {
    let Answerer::Local(engines) = &server.answerer else { return json_response(&json!({ "status": "ok" })) };
    let shown = server.access.check_key(&head.headers).is_ok().then(|| &engines[0]);
    let pending: usize = engines.iter().map(Engine::pending).sum();
    let mut report = json!({ "status": "ok", "pending": pending, "info": shown.map(Engine::info), "stats": shown.map(Engine::stats) });
    let Some((engine, failure)) = engines.iter().find_map(|engine| Some((engine, engine.reload_failure()?))) else {
        return json_response(&report);
    };
    local::retry_reload(engine);
    report["status"] = "unavailable".into();
    report["reason"] = shown.map(|_| failure.message).into();
    (StatusCode::SERVICE_UNAVAILABLE, json_response(&report)).into_response()
}

async fn wrong_method(head: Parts) -> Error {
    let path = head.uri.path();
    let expected = if ["/health", "/v1/models", "/v1/info"].contains(&path) { "GET" } else { "POST" };
    error!(MethodNotAllowed, "{path} takes {expected}, not {}", head.method)
}

async fn unknown_route(head: Parts) -> Error {
    let known = "/v1/chat/completions, /v1/completions, /v1/embeddings, /v1/rerank or /v1/models";
    error!(UnknownRoute, "there is no route {}; try {known}", head.uri.path())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{LoadOptions, Route};

    #[tokio::test]
    async fn health_fails_while_the_model_cannot_be_loaded_again_and_brings_it_back() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("model.gguf");
        let put_model =
            || std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/models/tiny-q4_0.gguf"), &path);
        put_model().unwrap();
        let options = LoadOptions { route: Route::Gpu, ..LoadOptions::default() };
        let engine = crate::native::load(path.to_str().unwrap(), options, |_| {}).await.unwrap();
        let answerer = Answerer::Local(vec![engine.clone()]);
        let server =
            Arc::new(Server { access: Arc::new(Access::new(None, &[])), answerer, idle_timeout: Duration::MAX });
        let status = async || health(State(server.clone()), axum::http::Request::new(()).into_parts().0).await.status();
        assert_eq!(status().await, StatusCode::OK);

        std::fs::remove_file(&path).unwrap();
        engine.lose_gpu();
        engine.create(Endpoint::Text, json!({ "prompt": "a" })).unwrap().whole().await.unwrap_err();
        put_model().unwrap();
        assert_eq!(status().await, StatusCode::SERVICE_UNAVAILABLE);
        let recovery = async {
            while status().await != StatusCode::OK {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(300), recovery).await.unwrap();
    }
}
