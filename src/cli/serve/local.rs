//! Answers a request from the loaded model.

use super::body;
use super::response::json_response;
use crate::engine::{Completion, Engine};
use crate::error::{Remedy, Result, error};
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
    let first = engines[0].clone();
    let bytes = body::read(body, patience, takes_images(&first)).await?;
    let answer = move |body: Value| {
        let named = engines.iter().find(|engine| body["model"] == engine.info().model);
        named.unwrap_or(&engines[0]).answer(query, body)
    };
    Ok(json_response(&in_turn(&first, bytes, place, answer).await?.0))
}

fn takes_images(engine: &Engine) -> bool {
    engine.info().inputs.contains(&"image")
}

/// Parses a body and does `work` with it, on a thread of its own. That keeps its turn and the request's `place` until it
/// is done, even if the client has gone. No turn is held while `engine` reads its vision tower's settings.
async fn in_turn<T: Send + 'static, P: Send + 'static>(
    engine: &Engine,
    bytes: Vec<u8>,
    place: P,
    work: impl Fn(Value) -> Result<T> + Send + 'static,
) -> Result<(T, P)> {
    let mut held = (bytes, place, work);
    loop {
        let turn = PREPARING.acquire().await.map_err(internal)?;
        let attempt = tokio::task::spawn_blocking(move || {
            let (bytes, _, work) = &held;
            let outcome = parse_body(bytes).and_then(work);
            drop(turn);
            (outcome, held)
        });
        let outcome;
        (outcome, held) = attempt.await.map_err(internal)?;
        match outcome {
            Err(error) if error.remedy == Some(Remedy::AwaitTower) => engine.describe_tower().await?,
            outcome => return Ok((outcome?, held.1)),
        }
    }
}

/// Whatever can be refused is refused before the status is sent.
pub async fn complete(
    engine: &Engine,
    prepare: impl Fn(&Engine, Value) -> Result<Completion> + Send + 'static,
    body: Body,
    patience: Duration,
) -> Result<Response> {
    let place = match engine.take_place() {
        Ok(place) => place,
        Err(refusal) => return Err(body::discard(body, patience, refusal).await),
    };
    let bytes = body::read(body, patience, takes_images(engine)).await?;
    let own = engine.clone();
    let (mut completion, place) = in_turn(engine, bytes, place, move |body| prepare(&own, body)).await?;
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
