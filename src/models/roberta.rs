//! RoBERTa and XLM-RoBERTa: BERT, with a table of positions that starts after the padding token's row.
//!
//! Their GGUF files leave those first rows out, and call themselves BERT.

use super::bert::Bert;
use super::common::Keys;
use super::{Architecture, Settings, TensorNames};
use crate::error::{Result, bail};
use crate::format::{Config, Tensor};
use crate::plan::{Builder, Plan};

pub struct Roberta;

impl Architecture for Roberta {
    fn names(&self) -> &'static [&'static str] {
        &["roberta", "xlm-roberta"]
    }

    fn read_gguf(&self, _: &Keys<'_>) -> Result<Settings> {
        bail!(UnsupportedArchitecture, "a GGUF file of RoBERTa has the architecture \"bert\"; convert it again")
    }

    fn read_config(&self, file: Config) -> Result<Settings> {
        let skipped = first_position(&file)?;
        let mut settings = Bert.read_config(file)?;
        settings.trained_context = settings.trained_context.saturating_sub(skipped);
        Ok(settings)
    }

    fn tensor_names(&self) -> &'static [TensorNames] {
        Bert.tensor_names()
    }

    fn passes_over(&self, name: &str) -> bool {
        name.starts_with("lm_head.") || Bert.passes_over(name)
    }

    fn arrange_folder(&self, tensors: &mut Vec<Tensor>, file: &Config) {
        Bert.arrange_folder(tensors, file);
        // `read_config` has refused a padding id that is no number.
        let first = first_position(file).unwrap_or(0);
        for table in tensors.iter_mut().filter(|tensor| tensor.name == "position_embd.weight") {
            let skipped = first.min(table.rows);
            table.offset += skipped as u64 * table.row_bytes();
            table.rows -= skipped;
        }
    }

    fn record(&self, plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        Bert.record(plan, settings)
    }
}

/// The row of a text's first token.
fn first_position(file: &Config) -> Result<usize> {
    Ok(file.count("pad_token_id")?.unwrap_or(1).saturating_add(1))
}
