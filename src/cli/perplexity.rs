//! `samebit perplexity`, by llama-perplexity's method: the text is cut into chunks of one context each, and the second
//! half of every chunk is scored.

use super::load_flags::{LoadFlags, load_bare};
use super::output::show;
use crate::api::Route;
use crate::backend::{Driver, Wants};
use crate::error::{Result, bail};
use crate::native::read_failed;
use std::path::PathBuf;

const DEFAULT_CONTEXT: usize = 512;
const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Perplexity {
    /// A path, a URL, owner/repo or owner/repo:Q4_K_M
    model: String,
    /// The text, in UTF-8
    #[arg(short, long)]
    file: PathBuf,
    /// Tokens in a chunk [default: 512]
    #[arg(short, long, value_name = "TOKENS", conflicts_with = "context_length")]
    ctx_size: Option<usize>,
    /// The most chunks to score; -1 for all
    #[arg(long, default_value_t = -1, allow_negative_numbers = true, value_parser = clap::value_parser!(i64).range(-1..))]
    chunks: i64,
    #[arg(long, value_enum, default_value_t)]
    route: Route,
    #[command(flatten)]
    load: LoadFlags,
}

impl Perplexity {
    pub async fn execute(self) -> Result<()> {
        let mut options = self.load.options(self.route);
        let context = *options.context_length.get_or_insert(self.ctx_size.unwrap_or(DEFAULT_CONTEXT));
        if context < 4 || self.chunks == 0 {
            bail!(InvalidOption, "perplexity needs at least one chunk, of at least 4 tokens");
        }
        let text = self.text().map_err(|error| error.about(&self.file.to_string_lossy()))?;
        let loaded = load_bare(&self.model, &options).await?;
        if loaded.info.embedding_size.is_some() || loaded.info.reranks {
            bail!(
                UnsupportedParameter,
                "{} is an embedding model or a reranker, and predicts no text",
                loaded.info.model
            );
        }
        let (mut tokens, opening) = (loaded.tokenizer.encode_text(&text), loaded.tokenizer.opening());
        if tokens.len() < 2 * context {
            bail!(InvalidOption, "the text has {} tokens; a context of {context} needs twice its size", tokens.len());
        }

        let mut driver = Driver::new(loaded.backend);
        let mut losses = Vec::new();
        let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
        let limit = usize::try_from(self.chunks).unwrap_or(usize::MAX);
        for (index, chunk) in tokens.chunks_exact_mut(context).take(limit).enumerate() {
            chunk[0] = opening.unwrap_or(chunk[0]);
            score(&mut driver, chunk, &mut losses).await?;
            show(format_args!("[{}]{:.4},", index + 1, mean(&losses).exp()))?;
        }
        let loss = mean(&losses);
        let variance = mean(&losses.iter().map(|each| (each - loss).powi(2)).collect::<Vec<_>>());
        let error = (variance / (losses.len() - 1).max(1) as f64).sqrt() * loss.exp();
        show(format_args!("\nFinal estimate: PPL = {:.4} +/- {error:.5}\n", loss.exp()))
    }

    fn text(&self) -> Result<String> {
        use std::io::Read;
        let mut text = String::new();
        let file = std::fs::File::open(&self.file).map_err(read_failed)?;
        if file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text).map_err(read_failed)? as u64 > MAX_FILE_BYTES {
            bail!(InvalidOption, "the text is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
    }
}

/// Adds the negative log-likelihood of each token after the chunk's middle one.
async fn score(driver: &mut Driver, chunk: &[u32], losses: &mut Vec<f64>) -> Result<()> {
    let (middle, batch) = (chunk.len() / 2, driver.backend.capacity().batch);
    for (index, tokens) in chunk[..middle].chunks(batch).enumerate() {
        driver.run_alone(tokens, index * batch, Wants::Nothing).await?;
    }
    let step = driver.backend.capacity().logit_rows();
    for (index, tokens) in chunk[middle..chunk.len() - 1].chunks(step).enumerate() {
        let position = middle + index * step;
        let outputs = driver.run_alone(tokens, position, Wants::Logits(tokens.len())).await?;
        for (logits, &next) in outputs.rows().zip(&chunk[position + 1..]) {
            let largest = logits.iter().copied().fold(f32::MIN, f32::max);
            let total: f64 = logits.iter().map(|logit| f64::from(libm::expf(logit - largest))).sum();
            losses.push(libm::log(total) - f64::from(logits[next as usize] - largest));
        }
    }
    Ok(())
}
