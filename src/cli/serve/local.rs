//! Answers a request from the loaded model.

use super::response::json_response;
use crate::engine::Completion;
use crate::error::Result;
use crate::native::internal;
use crate::request::{error_body, parse_body};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use std::convert::Infallible;

/// Whatever can be refused is refused before the status is sent.
pub async fn complete(
    create: impl FnOnce(Value) -> Result<Completion> + Send + 'static,
    body: Vec<u8>,
) -> Result<Response> {
    // Tokenizing a long prompt would hold up other connections.
    let created = tokio::task::spawn_blocking(move || create(parse_body(&body)?));
    let mut completion = created.await.map_err(internal)??;
    completion.start()?;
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
