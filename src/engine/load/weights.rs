//! Streams weights from their file to a back end, a bounded piece at a time.

use super::reader::Reader;
use crate::backend::Backend;
use crate::engine::{Phase, Progress};
use crate::error::Result;
use crate::exact::BLOCK;
use crate::format::Tensor;
use crate::plan::{Plan, Weight};
use std::collections::BTreeMap;

/// A piece is about this large, or one tile of rows if that is more.
const PIECE_BYTES: u64 = 2 << 20;

pub fn total_bytes(tensors: &[Tensor]) -> u64 {
    tensors.iter().fold(0, |total, tensor| total.saturating_add(tensor.end() - tensor.offset))
}

/// Goes in the file's order, so that one request serves the whole download.
pub async fn upload(
    reader: &mut Reader<'_>,
    tensors: &[Tensor],
    plan: &Plan,
    backend: &mut Backend,
    on_progress: &dyn Fn(Progress),
) -> Result<()> {
    let ids: BTreeMap<&str, usize> = plan.weights.iter().zip(0..).map(|(weight, id)| (&*weight.name, id)).collect();
    let mut in_order: Vec<_> = tensors.iter().filter_map(|tensor| Some((tensor, *ids.get(&*tensor.name)?))).collect();
    in_order.sort_by_key(|(tensor, _)| tensor.offset);
    let mut progress = Progress { phase: Phase::Weights, loaded: 0, total: total_bytes(tensors) };
    on_progress(progress);

    for (tensor, id) in in_order {
        // Whole tiles, and whole heads where their rows have to be reordered.
        let head = tensor.paired_rows.unwrap_or(1);
        let unit =
            (1..=BLOCK).map(|heads| heads * head).find(|rows| rows.is_multiple_of(BLOCK)).unwrap_or(BLOCK * head);
        let piece_rows = ((PIECE_BYTES / tensor.row_bytes()) as usize / unit).max(1) * unit;
        for first in (0..tensor.rows).step_by(piece_rows) {
            let length = piece_rows.min(tensor.rows - first) * tensor.row_bytes() as usize;
            let stored = reader.read_exact(tensor.offset + first as u64 * tensor.row_bytes(), length).await?;
            let weight = &plan.weights[id];
            let rows = tensor.format.convert(arranged(stored, tensor, weight), weight.format);
            backend.upload(id, &rows.map_err(|error| error.about(&format!("tensor {}", tensor.name)))?).await?;
            progress.loaded += length as u64;
            on_progress(progress);
        }
    }
    Ok(())
}

/// Pads rows to whole blocks and tiles, and puts RoPE's pairs half a head apart.
fn arranged(stored: Vec<u8>, tensor: &Tensor, weight: &Weight) -> Vec<u8> {
    let (stored_bytes, padded_bytes) = (tensor.row_bytes() as usize, tensor.format.padded_row_bytes(tensor.columns));
    let rows = stored.len() / stored_bytes;
    let padded_rows = if weight.is_gain { rows } else { rows.next_multiple_of(BLOCK) };
    if (rows, stored_bytes, None) == (padded_rows, padded_bytes, tensor.paired_rows) {
        return stored;
    }
    let mut arranged = vec![0; padded_rows * padded_bytes];
    for (row, bytes) in stored.chunks_exact(stored_bytes).enumerate() {
        let place = tensor.paired_rows.map_or(row, |head| row - row % head + row % 2 * (head / 2) + row % head / 2);
        arranged[place * padded_bytes..][..stored_bytes].copy_from_slice(bytes);
    }
    arranged
}
