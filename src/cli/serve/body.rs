//! Reads a request's body, within the limit and the client's time.

use crate::error::{Error, Result, error};
use crate::request::{MAX_BODY_BYTES, MAX_BODY_BYTES_WITH_IMAGES, body_too_large};
use axum::body::Body;
use futures_util::StreamExt;
use std::time::Duration;

/// A client that is still sending cannot see an answer, so this much is read even of a body that is refused.
const MOST_READ_BYTES: usize = MAX_BODY_BYTES_WITH_IMAGES + MAX_BODY_BYTES;

/// The body may pause for `patience` between pieces.
pub async fn read(body: Body, patience: Duration, may_have_images: bool) -> Result<Vec<u8>> {
    read_up_to(if may_have_images { MAX_BODY_BYTES_WITH_IMAGES } else { MAX_BODY_BYTES }, body, patience).await
}

/// Returns `refusal` once the client can hear it.
pub async fn discard(body: Body, patience: Duration, refusal: Error) -> Error {
    _ = read_up_to(0, body, patience).await;
    refusal
}

async fn read_up_to(most_bytes: usize, body: Body, patience: Duration) -> Result<Vec<u8>> {
    let unread = |cause: &dyn std::fmt::Display| error!(InvalidRequest, "the body could not be read: {cause}");
    let mut pieces = body.into_data_stream();
    let mut bytes = Vec::new();
    let mut total = 0;
    while total <= MOST_READ_BYTES
        && let Some(piece) = tokio::time::timeout(patience, pieces.next()).await.map_err(|cause| unread(&cause))?
    {
        let piece = piece.map_err(|cause| unread(&cause))?;
        total += piece.len();
        if total <= most_bytes {
            bytes.extend_from_slice(&piece);
        }
    }
    if total > most_bytes { Err(body_too_large()) } else { Ok(bytes) }
}
