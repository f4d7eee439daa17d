//! Streams weights from their files to a back end, a bounded piece at a time.

use super::blueprint::Blueprint;
use super::reader::Reader;
use super::stored::StoredTable;
use crate::api::{Phase, Progress};
use crate::backend::Backend;
use crate::error::{ErrorCode, Remedy, Result, bail, error};
use crate::exact::{BLOCK, SETTLED};
use crate::format::{Arrangement, Tensor};
use crate::plan::{Plan, Role, Weight, WeightId};
use crate::quant::Format;
use crate::store::Fetcher;
use std::collections::BTreeMap;

/// A piece is about this large, or one tile of rows if that is more.
const PIECE_BYTES: u64 = 2 << 20;
/// A transposed tensor is held whole. GPT-2 XL's largest has 41 MB.
const MAX_TRANSPOSED_BYTES: u64 = 128 << 20;
/// The largest value within the arithmetic's range.
const WIDEST_BOUND: f32 = f32::from_bits(SETTLED.end - 1);

/// The tensors that the plan reads, in their files' order.
pub fn needed(tensors: Vec<Tensor>, plan: &Plan) -> Result<Vec<(Tensor, WeightId)>> {
    let mut ids = BTreeMap::new();
    ids.extend(WeightId::each(&plan.weights).map(|(id, weight)| (&*weight.name, id)));
    let with_id = |tensor: Tensor| ids.get(&*tensor.name).map(|&id| (tensor, id));
    let mut needed: Vec<_> = tensors.into_iter().filter_map(with_id).collect();
    needed.sort_unstable_by_key(|(tensor, id)| (tensor.file, tensor.offset, *id));
    for &(ref tensor, id) in &needed {
        let is_possible = match (tensor.arrangement, plan.weights[id].role) {
            (Arrangement::Transposed, _) => tensor.bytes() <= MAX_TRANSPOSED_BYTES,
            (Arrangement::Paired(head) | Arrangement::Quartered(head), Role::Matrix) => {
                tensor.rows.is_multiple_of(head)
            }
            (Arrangement::Bound, _) | (Arrangement::Taps(_), Role::Matrix) => tensor.format.is_float(),
            (Arrangement::Paired(head) | Arrangement::Quartered(head), _) => tensor.columns.is_multiple_of(head),
            (_, role) => role != Role::Divisors || tensor.format == Format::F32,
        };
        if !is_possible || !tensor.first_row.is_multiple_of(BLOCK) {
            bail!(UnsupportedFormat, "tensor {} has a size or a format that cannot be rearranged", tensor.name);
        }
    }
    Ok(needed)
}

/// Returns the whole model's digest.
pub async fn upload(
    blueprint: &Blueprint,
    fetcher: &Fetcher,
    readers: &mut [Reader],
    backend: &mut dyn Backend,
    on_progress: &dyn Fn(Progress),
) -> Result<u64> {
    let mut progress = Progress { phase: Phase::Weights, loaded: 0, total: blueprint.tensor_bytes() };
    on_progress(progress);
    let mut digest = blueprint.header_digest.clone();
    let mut on_bytes = |bytes: &[u8]| {
        digest.add(bytes);
        progress.loaded += bytes.len() as u64;
        on_progress(progress);
    };
    let (mut tensors, mut table_is_cached) = (blueprint.tensors.iter().peekable(), false);
    for (file, reader) in readers.iter_mut().enumerate() {
        let uploaded = async {
            while let Some((tensor, id)) = tensors.next_if(|(tensor, _)| tensor.file == file) {
                if backend.plan().weights[*id].role == Role::Stored {
                    table_is_cached = fetcher.is_caching();
                    backend.attach(Box::new(StoredTable::open(fetcher, reader, tensor, &mut on_bytes).await?));
                } else {
                    upload_tensor(reader, tensor, *id, backend, &mut on_bytes).await?;
                }
            }
            reader.finish().await
        };
        let outcome: Result<()> = uploaded.await;
        outcome.map_err(|error| if error.code == ErrorCode::GpuFailed { error } else { reader.blame(error) })?;
    }
    if table_is_cached && fetcher.gave_up_caching() {
        return Err(error!(ReadFailed, "storage failed while it held the model's table; try again")
            .with_remedy(Remedy::Refetch));
    }
    blueprint.adapters.upload(backend, &mut digest).await?;
    backend.confirm_uploads().await?;
    Ok(digest.finish())
}

pub async fn upload_tensor(
    reader: &mut Reader,
    tensor: &Tensor,
    id: WeightId,
    backend: &mut dyn Backend,
    on_bytes: &mut dyn FnMut(&[u8]),
) -> Result<()> {
    let weight = backend.plan().weights[id].clone();
    // Whole tiles, and whole heads where their rows have to be reordered.
    let unit = match tensor.arrangement {
        Arrangement::Paired(head) | Arrangement::Quartered(head) => {
            (1..BLOCK).map(|heads| heads * head).find(|rows| rows.is_multiple_of(BLOCK))
        }
        Arrangement::Transposed => Some(tensor.rows),
        _ => None,
    };
    let unit = unit.unwrap_or(BLOCK);
    let piece_rows = ((PIECE_BYTES / tensor.row_bytes()) as usize / unit).max(1) * unit;
    for first in (0..tensor.rows).step_by(piece_rows) {
        let length = piece_rows.min(tensor.rows - first) * tensor.row_bytes() as usize;
        let stored = reader.read_exact(tensor.offset + first as u64 * tensor.row_bytes(), length).await?;
        on_bytes(&stored);
        let rows = match weight.role {
            Role::Matrix => tensor.format.convert(matrix_rows(stored, tensor), weight.format),
            _ => vector(stored, tensor, &weight),
        };
        let rows = rows.map_err(|error| error.about(&format!("tensor {}", tensor.name)))?;
        backend.upload(id, tensor.first_row + first, &rows).await?;
    }
    Ok(())
}

/// A matrix for the host, with its rows padded to whole blocks.
pub async fn read_table(reader: &mut Reader, tensor: &Tensor, on_bytes: &mut dyn FnMut(&[u8])) -> Result<Vec<f32>> {
    let stored = reader.read_exact(tensor.offset, tensor.bytes() as usize).await?;
    on_bytes(&stored);
    let rows = tensor.format.convert(matrix_rows(stored, tensor), Format::F32)?;
    let floats = rows.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    Ok(floats.take(tensor.rows * tensor.columns.next_multiple_of(BLOCK)).collect())
}

fn padded_row_bytes(tensor: &Tensor) -> usize {
    tensor.format.stored_row_bytes(tensor.columns.next_multiple_of(BLOCK) as u64).unwrap_or_default() as usize
}

/// Pads rows to whole blocks and tiles, and undoes their arrangement.
fn matrix_rows(stored: Vec<u8>, tensor: &Tensor) -> Vec<u8> {
    let (stored_bytes, padded_bytes) = (tensor.row_bytes() as usize, padded_row_bytes(tensor));
    let rows = stored.len() / stored_bytes;
    if rows.is_multiple_of(BLOCK) && stored_bytes == padded_bytes && tensor.arrangement == Arrangement::Plain {
        return stored;
    }
    let mut arranged = vec![0; rows.next_multiple_of(BLOCK) * padded_bytes];
    if tensor.arrangement == Arrangement::Transposed {
        let size = stored_bytes / tensor.columns;
        for (index, bytes) in stored.chunks_exact(size).enumerate() {
            arranged[index % rows * padded_bytes + index / rows * size..][..size].copy_from_slice(bytes);
        }
    } else if let Arrangement::Taps(_) = tensor.arrangement {
        let size = stored_bytes / tensor.columns;
        for (index, bytes) in stored.chunks_exact(size).enumerate() {
            let place = index / tensor.columns * padded_bytes + tensor.place_of(index % tensor.columns) * size;
            arranged[place..][..size].copy_from_slice(bytes);
        }
    } else {
        for (row, bytes) in stored.chunks_exact(stored_bytes).enumerate() {
            arranged[tensor.place_of(row) * padded_bytes..][..stored_bytes].copy_from_slice(bytes);
        }
    }
    arranged
}

fn vector(mut stored: Vec<u8>, tensor: &Tensor, weight: &Weight) -> Result<Vec<u8>> {
    // These stay on the host, so the arithmetic's range is not theirs: Gemma 4 stops a pair from turning with 1e30.
    if weight.role == Role::Divisors {
        return Ok(stored);
    }
    stored.resize(padded_row_bytes(tensor), 0);
    if tensor.arrangement == Arrangement::Bound {
        let bound = tensor.format.decode(&stored, 0).to_floats()[0].clamp(-WIDEST_BOUND, WIDEST_BOUND);
        return Format::F32.convert(bytemuck::cast_slice(&[bound; BLOCK]).to_vec(), Format::F32);
    }
    let floats = tensor.format.convert(stored, Format::F32)?;
    let mut arranged = vec![[0; 4]; floats.len() / 4];
    for (index, &bytes) in floats.as_chunks().0[..tensor.columns].iter().enumerate() {
        let stored = f32::from_le_bytes(bytes);
        let value = match tensor.arrangement {
            Arrangement::LessOne => stored + 1.0,
            Arrangement::LogOfNegated => -libm::expf(stored),
            _ => stored,
        };
        arranged[tensor.place_of(index)] = value.to_le_bytes();
    }
    // An exponential may have left the arithmetic's range.
    Format::F32.convert(arranged.into_flattened(), Format::F32)
}
