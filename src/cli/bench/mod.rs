//! `samebit bench`: prefill and decode rates, beside what the memory allows.

mod bandwidth;
mod gguf;
pub mod median;
mod picks;
pub mod presets;
pub mod rates;

use super::load_flags::{LoadFlags, load_bare};
use crate::api::{LoadOptions, Route};
use crate::backend::Driver;
use crate::backend::gpu::DeviceOptions;
use crate::cli::output::show;
use crate::error::{Result, bail};
use crate::exact::ATTENTION_TILE;
use crate::native::PLATFORM;
use crate::plan::{Matmul, Plan, Role, Weight, WeightId};
use crate::quant::Format;
use median::median;
use serde_json::{Value, json};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Bench {
    /// A path, a URL, owner/repo or owner/repo:Q4_K_M
    #[arg(required_unless_present = "synthetic", conflicts_with = "synthetic")]
    model: Option<String>,
    /// Random weights of a real model's shape, instead of a file
    #[arg(long, value_enum)]
    synthetic: Option<presets::Preset>,
    /// The format of those weights
    #[arg(long, default_value = "Q4_0", value_parser = presets::parse_format, requires = "synthetic")]
    format: Format,
    /// Only write those weights as a GGUF file, which other engines can run too
    #[arg(long, value_name = "FILE", requires = "synthetic")]
    write_gguf: Option<PathBuf>,
    /// Prompt lengths to time
    #[arg(long, value_delimiter = ',', default_value = "128", value_name = "TOKENS", value_parser = count())]
    prefill: Vec<usize>,
    /// Context lengths to time decoding at
    #[arg(long, value_delimiter = ',', default_value = "128", value_name = "TOKENS", value_parser = count())]
    depth: Vec<usize>,
    /// Numbers of streams to decode at once; a rate is of all of them together
    #[arg(long, value_delimiter = ',', default_value = "1", value_name = "N", value_parser = count())]
    sequences: Vec<usize>,
    /// Tokens to decode
    #[arg(long, default_value_t = 32, value_parser = count())]
    tokens: usize,
    #[arg(long, default_value_t = 3, value_parser = count())]
    repeats: usize,
    /// Also time each GPU op, with timestamp queries
    #[arg(long)]
    ops: bool,
    /// Time only the argmax, against reading back the logits and sampling from them
    #[arg(long)]
    picks: bool,
    /// Take the pins out of the GPU's kernels, to see what exactness costs
    #[arg(long)]
    without_pins: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[arg(long, value_enum, default_value_t)]
    route: Route,
    #[command(flatten)]
    load: LoadFlags,
}

fn count() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=1 << 20).into()
}

impl Bench {
    pub async fn execute(self) -> Result<()> {
        if let (Some(path), Some(preset)) = (&self.write_gguf, self.synthetic) {
            return gguf::write(preset, self.format, path);
        }
        let mut options = self.load.options(self.route);
        let needed =
            self.prefill.iter().map(|tokens| tokens + 1).chain(self.depth.iter().map(|depth| depth + self.tokens + 1));
        let needed = needed.max().unwrap_or(2);
        if *options.context_length.get_or_insert(needed) < needed {
            bail!(InvalidOption, "these measurements need a context of {needed} tokens");
        }
        let streams = self.sequences.iter().copied().max().unwrap_or(1);
        if streams > 1 {
            options.max_sequences.get_or_insert(streams);
            // Each stream has its context, and a copy of its cached prompt's last page.
            let each = options.context_length.unwrap_or(needed).next_multiple_of(ATTENTION_TILE) + ATTENTION_TILE;
            options.cache_tokens.get_or_insert(streams.saturating_mul(each));
        }
        if self.without_pins {
            options.testing.device = DeviceOptions::without_pins();
        }
        let report = if self.picks { picks::measure(&options).await? } else { self.measure(&options).await? };
        match self.json {
            true => show(format_args!("{report}\n")),
            false => show(in_words(&report)),
        }
    }

    async fn measure(&self, options: &LoadOptions) -> Result<Value> {
        let (model, device, threads, backend) = match self.synthetic {
            Some(preset) => {
                let placed = preset.place(self.format, options).await?;
                (preset.label(self.format), placed.device, placed.threads, placed.backend)
            }
            None => {
                let loaded = load_bare(self.model.as_deref().unwrap_or_default(), options).await?;
                (loaded.info.model, loaded.info.device, loaded.info.threads, loaded.backend)
            }
        };
        let mut timer = rates::Timer::new(backend)?;
        let mut rows = Vec::new();
        for &tokens in &self.prefill {
            rows.push(row("prefill", tokens, 0, 1, timer.prefill(tokens, self.repeats).await?));
        }
        for &depth in &self.depth {
            for &streams in &self.sequences {
                let rates = timer.decode(streams, depth, self.tokens, self.repeats).await?;
                rows.push(row("decode", self.tokens, depth, streams, rates));
            }
        }
        let mut driver = Driver::new(timer.into_backend()?);
        let ops = if self.ops { rates::ops(&mut driver, self.depth[0]).await? } else { Vec::new() };
        let (route, bandwidth) = match driver.backend.gpu() {
            Some(gpu) => (Route::Gpu, gpu.bandwidth(PLATFORM.milliseconds).await?),
            None => (Route::Cpu, bandwidth::of_memory(threads)),
        };
        Ok(json!({
            "model": model, "route": route, "device": device, "threads": threads,
            "weightBytes": bytes_read_per_token(driver.backend.plan()), "bandwidth": bandwidth, "rows": rows, "ops": ops,
        }))
    }
}

/// A table that is not the head too is read only a row at a time, and a stack of experts only where they are chosen.
pub fn bytes_read_per_token(plan: &Plan) -> u64 {
    let bytes_read = |(id, weight): (WeightId, &Weight)| match plan.matmuls().find(|op| op.weights.contains(&id)) {
        Some(Matmul { experts: Some(experts), .. }) => weight.bytes() / experts.count as u64 * experts.used as u64,
        None if weight.role == Role::Matrix => 0,
        _ => weight.bytes(),
    };
    WeightId::each(&plan.weights).map(bytes_read).sum()
}

fn row(test: &str, tokens: usize, depth: usize, sequences: usize, rates: Vec<f64>) -> Value {
    json!({ "test": test, "tokens": tokens, "depth": depth, "sequences": sequences, "rates": rates, "median": median(rates.clone()) })
}

fn in_words(report: &Value) -> String {
    let (number, text) =
        (|value: &Value| value.as_f64().unwrap_or(0.0), |name| report[name].as_str().unwrap_or_default());
    let list = |name| report[name].as_array().into_iter().flatten();
    let mut lines = vec![format!("{} on {}, threads: {}", text("model"), text("device"), report["threads"])];
    if let Some(picks) = report.get("picks") {
        let (argmax, sampled) = (number(&picks["argmaxMs"]), number(&picks["readBackAndSampleMs"]));
        lines.push(format!("argmax {argmax:.3} ms; logits read back and sampled {sampled:.3} ms"));
    }
    for row in list("rows") {
        let (rate, rates) = (number(&row["median"]), row["rates"].as_array().into_iter().flatten().map(number));
        let spread = format!("{:.1} to {:.1}", rates.clone().fold(f64::MAX, f64::min), rates.fold(0.0, f64::max));
        let (bandwidth, read) = (number(&report["bandwidth"]), rate * number(&report["weightBytes"]));
        lines.push(match row["test"] == "prefill" {
            true => format!("prefill of {}: {rate:.1} tokens/s ({spread})", row["tokens"]),
            false if row["sequences"] != 1 => format!(
                "decode of {} streams at depth {}: {rate:.1} tokens/s in all ({spread})",
                row["sequences"], row["depth"]
            ),
            false => format!(
                "decode at depth {}: {rate:.1} tokens/s ({spread}), {:.0}% of {:.1} GB/s",
                row["depth"],
                100.0 * read / bandwidth,
                bandwidth * 1e-9
            ),
        });
    }
    lines.extend(list("ops").map(|op| {
        let [step, name] = ["step", "name"].map(|key| op[key].as_str().unwrap_or_default());
        format!("{step:8} {:>4} x {name:28} {:9.3} ms", number(&op["dispatches"]), number(&op["ms"]))
    }));
    lines.join("\n") + "\n"
}
