//! GGUF: its header's keys, its parts, and its tensors.

mod header;
mod parser;

use super::Tensor;
use crate::error::{Result, bail};
use crate::quant::Format;
use header::TensorEntry;
pub use header::{Header, Value, missing, mistyped};
pub use parser::Parser;

/// The names of the weight formats that do not run, for the error that says so.
const OTHER_FORMATS: [(u32, &str); 6] =
    [(9, "Q8_1"), (15, "Q8_K"), (19, "IQ1_S"), (29, "IQ1_M"), (34, "TQ1_0"), (35, "TQ2_0")];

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

    /// A tensor that is not needed may have any format.
    pub fn needed_tensors(&self, is_needed: &dyn Fn(&str) -> bool) -> Result<Vec<Tensor>> {
        self.tensors.iter().filter(|entry| is_needed(&entry.name)).map(tensor).collect()
    }

    /// The outermost dimension of a tensor, if the file has it.
    pub fn rows(&self, name: &str) -> Option<usize> {
        let entry = self.tensors.iter().find(|entry| entry.name == name)?;
        usize::try_from(*entry.shape.first()?).ok()
    }
}

fn tensor(entry: &TensorEntry) -> Result<Tensor> {
    let Some(format) = Format::ALL.into_iter().find(|format| format.row().gguf_type == entry.gguf_type) else {
        let known = OTHER_FORMATS.iter().find(|(id, _)| *id == entry.gguf_type);
        let name = known.map_or_else(|| format!("type {}", entry.gguf_type), |(_, name)| (*name).to_owned());
        let supported = Format::ALL.map(|format| format.row().name).join(", ");
        bail!(UnsupportedFormat, "tensor {} is stored as {name}; use a file in {supported}", entry.name);
    };
    Tensor::new(entry.name.clone(), &entry.shape, format, entry.file, entry.offset)
}
