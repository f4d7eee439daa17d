//! Times a synthetic model on the GPU, with the pins and without.

use crate::api::LoadOptions;
use crate::backend::gpu::{DeviceOptions, Variants};
use crate::backend::{Backend, Driver};
use crate::cli::bench::bytes_read_per_token;
use crate::cli::bench::median::median;
use crate::cli::bench::presets::Preset;
use crate::cli::bench::rates::{Timer, ops};
use crate::error::Result;
use crate::native::PLATFORM;
use crate::quant::Format;
use serde_json::{Value, json};

const FORMAT: Format = Format::Q4_0;
const PROMPT_TOKENS: usize = 512;
/// Decode is of this many tokens, after a prompt as long.
const DECODE_TOKENS: usize = 128;
const REPEATS: usize = 3;

/// Also returns the variants that the load chose.
pub async fn measure(preset: Preset, options: &LoadOptions) -> Result<(Value, Variants)> {
    let mut options = LoadOptions { context_length: Some(PROMPT_TOKENS + 1), ..options.clone() };
    let placed = preset.place(FORMAT, &options).await?;
    let device = placed.backend.gpu().expect("the GPU route was asked for").clone();
    let chosen = device.variants.get();
    let weight_bytes = bytes_read_per_token(placed.backend.plan());
    let (with_pins, backend) = rates(placed.backend).await?;
    let ops = if device.has_timestamps() { ops(&mut Driver::new(backend), DECODE_TOKENS).await? } else { Vec::new() };
    let bandwidth = device.bandwidth(PLATFORM.milliseconds).await?;
    device.destroy();

    options.kernels = Some(chosen.to_string());
    options.testing.device = DeviceOptions::without_pins();
    let without_pins = async { rates(preset.place(FORMAT, &options).await?.backend).await };
    let without_pins = without_pins.await.map_or_else(|error| json!({ "error": error.message }), |(rates, _)| rates);
    let speed = json!({
        "model": preset.label(FORMAT),
        "promptTokens": PROMPT_TOKENS,
        "decodeTokens": DECODE_TOKENS,
        "kernels": chosen.to_string(),
        "exact": placed.inexact_digest.is_none(),
        "reason": placed.reason,
        "checkMs": placed.check_ms,
        "tuning": placed.tuning,
        "weightBytes": weight_bytes,
        "bandwidth": bandwidth,
        "withPins": with_pins,
        "withoutPins": without_pins,
        "ops": ops,
    });
    Ok((speed, chosen))
}

/// In tokens a second.
async fn rates(backend: Box<dyn Backend>) -> Result<(Value, Box<dyn Backend>)> {
    let mut timer = Timer::new(backend)?;
    let prefill = median(timer.prefill(PROMPT_TOKENS, REPEATS).await?);
    let decode = median(timer.decode(1, DECODE_TOKENS, DECODE_TOKENS, REPEATS).await?);
    Ok((json!({ "prefill": prefill, "decode": decode }), timer.into_backend()?))
}
