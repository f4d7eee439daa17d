//! The weight files of a model or of a tower.

use super::reader::Reader;
use crate::error::{Result, error};
use crate::format::Tensor;
use crate::store::{Fetcher, without_secrets};

/// Each one's location, and where its last tensor ends.
pub struct Files(pub Vec<(String, u64)>);

impl Files {
    /// Fails for a file that is known to be too short.
    pub fn new(readers: &mut [Reader], tensors: &[Tensor]) -> Result<Self> {
        let mut files: Vec<_> = readers.iter().map(|reader| (reader.location.clone(), 0)).collect();
        tensors.iter().for_each(|tensor| files[tensor.file].1 = tensor.end().max(files[tensor.file].1));
        for (reader, &(_, end)) in readers.iter_mut().zip(&files) {
            reader.expect_length(end).map_err(|error| reader.blame(error))?;
        }
        Ok(Self(files))
    }

    pub async fn reopen(&self, fetcher: &Fetcher) -> Result<Vec<Reader>> {
        let mut readers = Vec::new();
        for (location, end) in &self.0 {
            let gone = || error!(ModelNotFound, "{} is gone", without_secrets(location));
            let mut reader = Reader::open(fetcher, location).await?.ok_or_else(gone)?;
            reader.expect_length(*end)?;
            if self.0.len() > 1 {
                reader.close();
            }
            readers.push(reader);
        }
        Ok(readers)
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|&(_, end)| end).fold(0, u64::saturating_add)
    }

    /// The size of those that are remote, and not yet whole in the cache.
    pub fn missing_bytes(&self, readers: &mut [Reader]) -> u64 {
        let is_missing = |reader: &mut Reader| reader.remote().is_some_and(|file| !file.is_whole());
        let ends = readers.iter_mut().zip(&self.0).filter_map(|(reader, file)| is_missing(reader).then_some(file.1));
        ends.fold(0, u64::saturating_add)
    }

    /// The size of those that are remote, cached or not, and are not among `others`.
    pub fn remote_bytes(&self, readers: &mut [Reader], others: &[(String, u64)]) -> u64 {
        let mut bytes = 0u64;
        for (reader, (location, end)) in readers.iter_mut().zip(&self.0) {
            if reader.remote().is_some() && others.iter().all(|other| other.0 != *location) {
                bytes = bytes.saturating_add(reader.size().unwrap_or(*end));
            }
        }
        bytes
    }
}
