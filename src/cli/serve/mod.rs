//! `samebit serve`: its flags, and the server's start and end.

mod access;
mod body;
mod connections;
mod local;
mod proxy;
mod response;
mod routes;

use super::load_flags::{LoadFlags, load_showing_progress};
use crate::api::{LoadOptions, Route};
use crate::cli::output::show;
use crate::engine::Engine;
use crate::error::{Result, bail, error};
use crate::native::internal;
use access::Access;
use futures_util::FutureExt;
use proxy::Proxy;
use routes::{Answerer, Server, routes};
use std::sync::Arc;
use std::time::Duration;

/// After a signal, requests get this long to finish; the rest then get an error, and a moment to receive it.
const GRACE: Duration = Duration::from_secs(5);
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Serve {
    /// owner/repo, owner/repo:Q8_0, a URL, or the path of a GGUF file or a Hugging Face folder
    #[arg(required_unless_present = "upstream")]
    model: Option<String>,
    /// A second model, for /v1/embeddings
    #[arg(long, value_name = "MODEL", conflicts_with = "upstream")]
    embedding_model: Option<String>,
    /// A cross-encoder, for /v1/rerank
    #[arg(long, value_name = "MODEL", conflicts_with = "upstream")]
    rerank_model: Option<String>,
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
    /// Close a connection that takes this long over a request's head, or pauses this long in its body
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    idle_timeout: u32,
    /// Where the model runs
    #[arg(long, value_enum, default_value_t)]
    route: Route,
    #[command(flatten)]
    load: LoadFlags,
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

        let access = Arc::new(Access::new(self.api_key, &self.allow_origin));
        let idle_timeout = Duration::from_secs(self.idle_timeout.into());
        let server = Arc::new(Server { access, answerer, idle_timeout });
        let routes = routes(server.clone());
        let out_of_patience = stop.clone().then(async |()| {
            tokio::time::sleep(GRACE).await;
            if let Answerer::Local(engines) = &server.answerer {
                engines.iter().for_each(Engine::dispose);
            }
            tokio::time::sleep(FAREWELL).await;
        });
        tokio::select! {
            () = connections::serve(listener, routes, idle_timeout, stop) => {}
            () = out_of_patience => {}
        }
        Ok(())
    }

    async fn answerer(&self) -> Result<Answerer> {
        if let Some(url) = &self.upstream {
            return Proxy::new(url, self.upstream_api_key.clone(), self.api_key.is_none()).map(Answerer::Proxy);
        }
        let options = LoadOptions { max_queue: self.max_queue, ..self.load.options(self.route) };
        let mut engines =
            vec![load_showing_progress(self.model.as_deref().unwrap_or_default(), options.clone()).await?];
        // These are meant for the chat model, whose context may be longer than the others have positions.
        let options = LoadOptions {
            adapters: Default::default(),
            context_length: None,
            cache_tokens: None,
            chat_template: None,
            ..options
        };
        if let Some(model) = &self.embedding_model {
            let engine = load_showing_progress(model, options.clone()).await?;
            if engine.info().embedding_size.is_none() {
                bail!(InvalidOption, "--embedding-model names {}, which is not one", engine.info().model);
            }
            engines.push(engine);
        }
        if let Some(model) = &self.rerank_model {
            let engine = load_showing_progress(model, options).await?;
            if !engine.info().reranks {
                bail!(InvalidOption, "--rerank-model names {}, which is not one", engine.info().model);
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
