//! Answers a request from the loaded model.

use super::body;
use super::response::json_response;
use crate::engine::{Completion, Engine};
use crate::error::{Result, error};
use crate::native::internal;
use crate::request::{Endpoint, Query, error_body, parse_body};
use axum::body::Body;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use std::convert::Infallible;
use std::time::Duration;
use tokio::sync::Semaphore;

/// Parsing a request, making its prompt and compiling its grammar can take 300 MB, so only two are at that at once.
/// The others wait in order, and are dropped when their clients go.
static PREPARING: Semaphore = Semaphore::const_new(2);

/// Queries take no place in the queue, but each holds a body while it waits.
const MAX_QUERIES: usize = 64;
static QUERYING: Semaphore = Semaphore::const_new(MAX_QUERIES);

/// The first engine answers, unless the body's `model` names another.
pub async fn answer(engines: Vec<Engine>, query: Query, body: Body, patience: Duration) -> Result<Response> {
    let Ok(place) = QUERYING.try_acquire() else {
        let refusal = error!(QueueFull, "{MAX_QUERIES} texts are being counted, which is the limit; try again shortly");
        return Err(body::discard(body, patience, refusal).await);
    };
    let bytes = body::read(body, patience).await?;
    let turn = PREPARING.acquire().await.map_err(internal)?;
    let answered = tokio::task::spawn_blocking(move || {
        let _held = (place, turn);
        let body = parse_body(&bytes)?;
        let named = engines.iter().find(|engine| body["model"] == engine.info().model);
        named.unwrap_or(&engines[0]).answer(query, body)
    });
    Ok(json_response(&answered.await.map_err(internal)??))
}

/// Whatever can be refused is refused before the status is sent.
pub async fn complete(
    engine: &Engine,
    prepare: impl FnOnce(&Engine, Value) -> Result<Completion> + Send + 'static,
    body: Body,
    patience: Duration,
) -> Result<Response> {
    let place = match engine.take_place() {
        Ok(place) => place,
        Err(refusal) => return Err(body::discard(body, patience, refusal).await),
    };
    let bytes = body::read(body, patience).await?;
    let turn = PREPARING.acquire().await.map_err(internal)?;
    let engine = engine.clone();
    // The thread keeps the turn and the place until it is done, even if the client has gone.
    let prepared = tokio::task::spawn_blocking(move || {
        let completion = parse_body(&bytes).and_then(|body| prepare(&engine, body));
        drop(turn);
        (completion, place)
    });
    let (completion, place) = prepared.await.map_err(internal)?;
    let mut completion = completion?;
    completion.start_at(place)?;
    if !completion.is_stream() {
        return Ok(json_response(&completion.whole().await?));
    }
    let batches = stream::unfold(Some(completion), async |completion: Option<Completion>| {
        let mut completion = completion?;
        Some(match completion.next_chunks().await {
            Ok(chunks) if chunks.is_empty() => (vec!["[DONE]".to_owned()], None),
            Ok(chunks) => (chunks.iter().map(ToString::to_string).collect(), Some(completion)),
            Err(error) => (vec![error_body(&error).to_string()], None),
        })
    });
    let events = batches.flat_map(stream::iter).map(|data| Ok::<_, Infallible>(Event::default().data(data)));
    // The header keeps nginx from buffering the stream.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response())
}

/// Only a request makes an engine load its model again, and a balancer sends none to a server that says it is down.
pub fn retry_reload(engine: &Engine) {
    if engine.pending() > 0 {
        return;
    }
    let smallest = match engine.info().embedding_size {
        Some(_) => engine.embed(json!({ "input": [0] })),
        None if engine.info().reranks => engine.rerank(json!({ "query": "", "documents": [""] })),
        None => engine.create(Endpoint::Text, json!({ "prompt": [0], "max_tokens": 1 })),
    };
    if let Ok(mut completion) = smallest {
        tokio::spawn(async move { completion.whole().await });
    }
}
