//! The safetensors files of a Hugging Face folder.

use super::found::not_found;
use crate::error::{Result, bail};
use crate::format::{Tensor, parse_file, safetensors};
use crate::load::reader::Reader;
use crate::store::{Fetcher, INDEX, shards};
use serde_json::Value;
use std::collections::BTreeSet;

pub async fn safetensors_table(
    reader: &mut Reader,
    file: usize,
    is_needed: &dyn Fn(&str) -> bool,
) -> Result<Vec<Tensor>> {
    let length = safetensors::header_length(&reader.read(0, safetensors::PROBE_BYTES).await?)?;
    reader.expect_length(length as u64)?;
    safetensors::tensors(&reader.read_exact(0, length).await?, file, is_needed)
}

/// A model's files, and the tensors in them.
pub struct WeightFiles<'a> {
    pub is_needed: &'a dyn Fn(&str) -> bool,
    pub readers: Vec<Reader>,
    pub tensors: Vec<Tensor>,
}

impl WeightFiles<'_> {
    pub async fn add(&mut self, mut reader: Reader) -> Result<()> {
        let table = safetensors_table(&mut reader, self.readers.len(), self.is_needed).await;
        self.tensors.extend(table.map_err(|error| reader.blame(error))?);
        self.readers.push(reader);
        Ok(())
    }

    /// One of several. It is closed until its turn comes.
    pub async fn add_part(&mut self, fetcher: &Fetcher, location: &str) -> Result<()> {
        let file = self.readers.len();
        self.add(Reader::open(fetcher, location).await?.ok_or_else(|| not_found(location))?).await?;
        self.readers[file].close();
        Ok(())
    }
}

/// The index's files that hold a tensor which `is_wanted`. The others are never opened, and so never downloaded.
pub fn wanted_shards(index: &[u8], is_wanted: &dyn Fn(&str) -> bool) -> Result<Vec<String>> {
    let mut files = shards::indexed_files(index).map_err(|error| error.about(INDEX))?;
    let index: Value = parse_file(INDEX, index)?;
    let mut wanted = BTreeSet::new();
    for (tensor, file) in index["weight_map"].as_object().into_iter().flatten() {
        if is_wanted(tensor) {
            wanted.insert(file.as_str().unwrap_or_default());
        }
    }
    files.retain(|file| wanted.contains(file.as_str()));
    if files.is_empty() {
        bail!(InvalidModel, "{INDEX} lists none of the tensors that are needed");
    }
    Ok(files)
}
