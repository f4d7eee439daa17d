//! A table that stays in storage, and is read a row at a time.

use super::reader::Reader;
use crate::backend::StoredRows;
use crate::engine::host::Storage;
use crate::error::{Result, bail};
use crate::format::Tensor;
use crate::quant::Format;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, try_join_all};

/// Whole rows go to storage together, so that a row never spans two pieces.
const PIECE_BYTES: u64 = 8 << 20;

pub struct StoredTable {
    storage: Box<dyn Storage>,
    /// Its offset is within `storage`.
    tensor: Tensor,
}

impl StoredTable {
    /// A file on this device is read where it is. A download's table is copied to storage that lasts as long as this.
    pub async fn open(reader: &mut Reader<'_>, tensor: &Tensor, mut on_bytes: impl FnMut(u64)) -> Result<Self> {
        if let Some(storage) = reader.in_place()? {
            on_bytes(tensor.bytes());
            return Ok(Self { storage, tensor: tensor.clone() });
        }
        let (mut storage, piece) = (reader.files().scratch()?, PIECE_BYTES.next_multiple_of(tensor.row_bytes()));
        for start in (0..tensor.bytes()).step_by(piece as usize) {
            let length = piece.min(tensor.bytes() - start);
            storage.append(&reader.read_exact(tensor.offset + start, length as usize).await?).await?;
            on_bytes(length);
        }
        Ok(Self { storage, tensor: Tensor { offset: 0, ..tensor.clone() } })
    }

    async fn row(&self, token: u32) -> Result<Vec<u8>> {
        let length = self.tensor.row_bytes();
        let stored = self.storage.read(self.tensor.offset + u64::from(token) * length, length as usize).await?;
        if stored.len() as u64 != length {
            bail!(TruncatedFile, "the model's file has become shorter since it was loaded; load it again");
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
