//! From GGUF headers to a [`Checkpoint`].

mod header;
mod parser;
mod settings;
mod vocabulary;

use super::{Arrangement, Checkpoint, Settings, Tensor};
use crate::error::{Error, Result, bail, error};
use crate::quant::Format;
pub use header::Header;
use header::TensorEntry;
pub use parser::Parser;

/// The names of the weight formats that do not run, for the error that says so.
const OTHER_FORMATS: [(u32, &str); 12] = [
    (9, "Q8_1"),
    (15, "Q8_K"),
    (16, "IQ2_XXS"),
    (17, "IQ2_XS"),
    (18, "IQ3_XXS"),
    (19, "IQ1_S"),
    (21, "IQ3_S"),
    (22, "IQ2_S"),
    (29, "IQ1_M"),
    (34, "TQ1_0"),
    (35, "TQ2_0"),
    (39, "MXFP4"),
];

impl Header {
    pub fn architecture(&self) -> Result<&str> {
        self.string("general.architecture")?.ok_or_else(|| missing("general.architecture"))
    }

    /// Which part of a split file this is, from 0, and how many there are. A joined file says that it has none.
    pub fn part(&self) -> Result<(usize, usize)> {
        Ok((self.count("split.no")?.unwrap_or(0), self.count("split.count")?.unwrap_or(1).max(1)))
    }

    /// Takes over the tensors of a later part.
    pub fn join(&mut self, part: Self) -> Result<()> {
        let (file, _) = part.part()?;
        self.tensors.extend(part.tensors.into_iter().map(|entry| TensorEntry { file, ..entry }));
        if self.tensors.len() > parser::MAX_ENTRIES {
            bail!(InvalidModel, "the parts hold more than {} tensors", parser::MAX_ENTRIES);
        }
        Ok(())
    }

    pub fn into_checkpoint(mut self) -> Result<Checkpoint> {
        let settings = settings::settings(&self)?;
        let tensors = std::mem::take(&mut self.tensors).into_iter().map(|entry| tensor(entry, &settings));
        Ok(Checkpoint { tensors: tensors.collect::<Result<_>>()?, vocabulary: self.into_vocabulary()?, settings })
    }
}

fn tensor(entry: TensorEntry, settings: &Settings) -> Result<Tensor> {
    let Some(format) = Format::ALL.into_iter().find(|format| format.row().gguf_type == entry.gguf_type) else {
        let known = OTHER_FORMATS.iter().find(|(id, _)| *id == entry.gguf_type);
        let name = known.map_or_else(|| format!("type {}", entry.gguf_type), |(_, name)| (*name).to_owned());
        let supported = Format::ALL.map(|format| format.row().name).join(", ");
        bail!(UnsupportedFormat, "tensor {} is stored as {name}; use a file in {supported}", entry.name);
    };
    // The converter reorders these models' query and key heads so that RoPE turns neighbours.
    let is_paired = matches!(&*settings.architecture, "llama" | "smollm3")
        && (entry.name.contains(".attn_q.") || entry.name.contains(".attn_k."));
    let arrangement = if is_paired { Arrangement::Paired(settings.layers[0].head_size) } else { Arrangement::Plain };
    let mut tensor = Tensor::new(entry.name, &entry.shape, format, entry.file, entry.offset)?;
    tensor.drop_other_segments();
    Ok(Tensor { arrangement, ..tensor })
}

fn missing(key: &str) -> Error {
    error!(InvalidModel, "the GGUF header lacks {key}")
}

fn mistyped(key: &str, expected: &str) -> Error {
    error!(InvalidModel, "the GGUF key {key} is not {expected}")
}
