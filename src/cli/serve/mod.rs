//! `samebit serve`: OpenAI's routes over HTTP, answered by a model or forwarded to another server.

mod access;
mod local;
mod proxy;

use super::load_flags::{LoadFlags, load_showing_progress};
use super::{internal, show};
use crate::engine::{Engine, LoadOptions, Route};
use crate::error::{Error, ErrorCode, Result, bail, error};
use crate::request::{Endpoint, MAX_BODY_BYTES, body_too_large, error_body};
use access::Access;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures_util::{FutureExt, StreamExt};
use proxy::Proxy;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;

/// After a signal, requests get this long to finish; the rest then get an error, and a moment to receive it.
const GRACE: Duration = Duration::from_secs(5);
const FAREWELL: Duration = Duration::from_secs(2);
/// A body may pause for this long between pieces.
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Serve {
    /// owner/repo, owner/repo:Q8_0, a URL, or the path of a GGUF file or a Hugging Face folder
    #[arg(required_unless_present = "upstream")]
    model: Option<String>,
    /// A second model, for /v1/embeddings
    #[arg(long, value_name = "MODEL", conflicts_with = "upstream")]
    embedding_model: Option<String>,
    /// Normalise requests and forward them to this OpenAI server, instead of running a model
    #[arg(long, value_name = "URL", conflicts_with = "model")]
    upstream: Option<String>,
    /// The key to send upstream [default: the client's, unless --api-key is set]
    #[arg(long, value_name = "KEY", env = "SAMEBIT_UPSTREAM_API_KEY", hide_env_values = true)]
    upstream_api_key: Option<String>,
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// 0 takes any free port
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// Require this bearer token on every route but /health
    #[arg(long, value_name = "KEY", env = "SAMEBIT_API_KEY", hide_env_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    api_key: Option<String>,
    /// Let pages from this origin call the server; may be repeated, and * allows all
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    allow_origin: Vec<String>,
    /// Requests that may be running or waiting at once; more get 429 [default: 64]
    #[arg(long, value_name = "N")]
    max_queue: Option<usize>,
    /// Where the model runs
    #[arg(long, value_enum, default_value_t)]
    route: Route,
    #[command(flatten)]
    load: LoadFlags,
}

enum Answerer {
    /// The model, and any that embeds beside it.
    Local(Vec<Engine>),
    Proxy(Proxy),
}

struct Server {
    access: Access,
    answerer: Answerer,
}

impl Serve {
    pub async fn execute(self) -> Result<()> {
        let stop = stop_signal()?.shared();
        // Before the load, so that a port that is taken does not cost a download.
        let listener = tokio::net::TcpListener::bind((&*self.host, self.port)).await;
        let listener =
            listener.map_err(|cause| error!(InvalidOption, "cannot listen on {}:{}: {cause}", self.host, self.port))?;
        let answerer = tokio::select! {
            answerer = self.answerer() => answerer?,
            () = stop.clone() => return Ok(()),
        };
        show(format_args!("listening on http://{}\n", listener.local_addr().map_err(internal)?))?;

        let server = Arc::new(Server { access: Access::new(self.api_key, &self.allow_origin), answerer });
        let routes = axum::Router::new().fallback(handle).with_state(server.clone());
        // Tokens are small writes, which Nagle's algorithm would hold back.
        let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
        let out_of_patience = stop.clone().then(async |()| {
            tokio::time::sleep(GRACE).await;
            if let Answerer::Local(engines) = &server.answerer {
                engines.iter().for_each(Engine::dispose);
            }
            tokio::time::sleep(FAREWELL).await;
        });
        tokio::select! {
            served = axum::serve(listener, routes).with_graceful_shutdown(stop) => served.map_err(internal),
            () = out_of_patience => Ok(()),
        }
    }

    async fn answerer(&self) -> Result<Answerer> {
        if let Some(url) = &self.upstream {
            return Proxy::new(url, self.upstream_api_key.clone(), self.api_key.is_none()).map(Answerer::Proxy);
        }
        let options = LoadOptions { max_queue: self.max_queue, ..self.load.options(self.route) };
        let mut engines =
            vec![load_showing_progress(self.model.as_deref().unwrap_or_default(), options.clone()).await?];
        if let Some(model) = &self.embedding_model {
            // The context length is meant for the chat model, and may be more than this one has positions.
            let engine = load_showing_progress(model, LoadOptions { context_length: None, ..options }).await?;
            if engine.info().embedding_size.is_none() {
                bail!(InvalidOption, "--embedding-model names {}, which is not one", engine.info().model);
            }
            engines.push(engine);
        }
        Ok(Answerer::Local(engines))
    }
}

#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate()).map_err(internal)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(internal)?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(tokio::signal::ctrl_c().map(drop))
}

/// Hyper drops this future, or the body that it returns, when the client hangs up. That ends the request.
async fn handle(State(server): State<Arc<Server>>, request: Request) -> Response {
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

fn json_response(body: &Value) -> Response {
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
