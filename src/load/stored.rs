//! A table that stays in storage, and is read a row at a time.

use super::blueprint::Blueprint;
use super::reader::Reader;
use crate::backend::StoredRows;
use crate::error::{Result, bail, error};
use crate::format::Tensor;
use crate::quant::Format;
use crate::store::{Fetcher, Storage};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, try_join_all};

const PIECE_BYTES: u64 = 4 << 20;
/// A table of this size may as well be in memory, where a browser without storage keeps it.
const MAX_UNSTORED_BYTES: u64 = 256 << 20;

/// Before the weights are fetched: stops caching if they would not fit, and refuses a table that has no place.
pub async fn find_room(blueprint: &Blueprint, fetcher: &Fetcher, readers: &mut [Reader]) -> Result<()> {
    let (table, is_remote) = (blueprint.stored_bytes(), readers[0].remote().is_some());
    fetcher.reserve(blueprint.files.missing_bytes(readers), table > 0).await;
    if is_remote && table > MAX_UNSTORED_BYTES && !fetcher.is_caching() && !fetcher.host.scratch_has_room(table).await {
        bail!(
            OutOfMemory,
            "this model keeps a table of {} MiB in storage, and there is no room for it; free some space, leave private \
             browsing, or load the model from a file",
            table >> 20
        );
    }
    Ok(())
}

pub struct StoredTable {
    storage: Box<dyn Storage>,
    /// Its offset is within `storage`.
    tensor: Tensor,
}

impl StoredTable {
    /// A file on this device or in the cache is read where it is. Otherwise the table is copied to storage that lasts as
    /// long as this.
    pub async fn open(
        fetcher: &Fetcher,
        reader: &mut Reader,
        tensor: &Tensor,
        mut on_bytes: impl FnMut(&[u8]),
    ) -> Result<Self> {
        let in_place = match reader.remote() {
            Some(file) => file.storage(),
            None => {
                Some(fetcher.host.local(&reader.location)?.ok_or_else(|| error!(ReadFailed, "the file is gone"))?.0)
            }
        };
        let mut pieces = (0..tensor.bytes()).step_by(PIECE_BYTES as usize);
        let mut next_piece = async || {
            let Some(start) = pieces.next() else { return Ok(None) };
            let length = PIECE_BYTES.min(tensor.bytes() - start);
            reader.read_exact(tensor.offset + start, length as usize).await.inspect(|bytes| on_bytes(bytes)).map(Some)
        };
        if let Some(storage) = in_place {
            // Reading it through is what downloads it, checks it, and adds it to the digest.
            while next_piece().await?.is_some() {}
            return Ok(Self { storage, tensor: tensor.clone() });
        }
        let mut storage = fetcher.host.scratch()?;
        while let Some(bytes) = next_piece().await? {
            storage.append(&bytes).await?;
        }
        Ok(Self { storage, tensor: Tensor { offset: 0, ..tensor.clone() } })
    }

    async fn row(&self, token: u32) -> Result<Vec<u8>> {
        let (length, mut stored) = (self.tensor.row_bytes() as usize, Vec::new());
        let start = self.tensor.offset + u64::from(token) * length as u64;
        while stored.len() < length {
            match self.storage.read(start + stored.len() as u64, length - stored.len()).await? {
                more if more.is_empty() => {
                    bail!(TruncatedFile, "the model's file has become shorter since it was loaded; load it again")
                }
                more => stored.extend(more),
            }
        }
        self.tensor.format.convert(stored, Format::F32)
    }
}

impl StoredRows for StoredTable {
    fn read<'a>(&'a self, tokens: &'a [u32]) -> LocalBoxFuture<'a, Result<Vec<f32>>> {
        async move {
            let rows = try_join_all(tokens.iter().map(|&token| self.row(token))).await;
            let rows = rows.map_err(|error| error.about(&format!("tensor {}", self.tensor.name)))?;
            Ok(rows.iter().flat_map(|row| row.as_chunks().0).map(|&bytes| f32::from_le_bytes(bytes)).collect())
        }
        .boxed_local()
    }
}
