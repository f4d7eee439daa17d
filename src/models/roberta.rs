//! RoBERTa and XLM-RoBERTa: BERT, with a table of positions that starts after the padding token's row.
//!
//! Their GGUF files leave those first rows out, and call themselves BERT.

use super::bert::{self, Bert};
use super::common::Keys;
use super::{Architecture, Settings, TensorNames};
use crate::error::{Result, bail};
use crate::format::{Config, Tensor};
use crate::plan::{Builder, Plan};

/// A reranker's head, which has a first layer of its own in place of the pooler.
const TENSORS: TensorNames = &[("classifier.dense", "cls"), ("classifier.out_proj", "cls.output")];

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
        &[TENSORS, bert::TENSORS]
    }

    fn passes_over(&self, name: &str) -> bool {
        name.starts_with("lm_head.") || name.starts_with("pooler.") || Bert.passes_over(name)
    }

    fn arrange_folder(&self, tensors: &mut Vec<Tensor>, file: &Config) {
        Bert.arrange_folder(tensors, file);
        // `read_config` has refused a padding id that is no number.
        skip_positions(tensors, first_position(file).unwrap_or(0));
    }

    fn record(&self, plan: Builder<'_>, settings: &Settings) -> Result<Plan> {
        Bert.record(plan, settings)
    }
}

pub fn skip_positions(tensors: &mut [Tensor], count: usize) {
    for table in tensors.iter_mut().filter(|tensor| tensor.name == "position_embd.weight") {
        let skipped = count.min(table.rows);
        table.offset += skipped as u64 * table.row_bytes();
        table.rows -= skipped;
    }
}

/// The row of a text's first token.
fn first_position(file: &Config) -> Result<usize> {
    Ok(file.count("pad_token_id")?.unwrap_or(1).saturating_add(1))
}
