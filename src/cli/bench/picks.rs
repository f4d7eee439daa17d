//! What temperature 0 saves: the argmax where the logits are, against reading them back for the whole sampler.

use super::median::median;
use super::presets::place;
use crate::api::{LoadOptions, SamplerPlace};
use crate::backend::cpu::Picker;
use crate::backend::{Driver, Wants};
use crate::check::Shape;
use crate::error::Result;
use crate::native::PLATFORM;
use crate::quant::Format;
use crate::sample::{Sampler, Settings};
use serde_json::{Value, json};

/// The model is as small as can be, so that the two kinds of step differ by little else.
const SHAPE: Shape = Shape { vocabulary: 262_147, ..Shape::SMALLEST };
const STEPS: usize = 31;

pub async fn measure(options: &LoadOptions) -> Result<Value> {
    let options = &LoadOptions { sampler: SamplerPlace::Cpu, context_length: Some(2), ..options.clone() };
    let placed = place(&SHAPE.settings("llama"), SHAPE.plan("llama", &|_| Some(Format::Q4_0))?, options).await?;
    let mut driver = Driver::new(placed.backend);
    let mut picker = Picker::new(SHAPE.vocabulary)?;

    let chain = Settings { temperature: Some(0.8), top_k: 40, top_p: 0.95, min_p: 0.05, ..Settings::GREEDY };
    let mut kinds =
        [Settings::GREEDY, chain].map(|settings| (Sampler::new(&settings, 0, 0, SHAPE.vocabulary), Vec::new()));
    for token in 0..STEPS as u32 {
        for (sampler, times) in &mut kinds {
            let start = (PLATFORM.milliseconds)();
            let pick = sampler.pick(&[token]);
            let wants = if driver.backend.can_pick(pick) { Wants::Pick(pick) } else { Wants::Logits(1) };
            for logits in driver.run_alone(&[token], 0, wants).await?.rows() {
                picker.pick(logits, pick)?;
            }
            times.push((PLATFORM.milliseconds)() - start);
        }
    }
    let [argmax, sampled] = kinds.map(|(_, times)| median(times));
    Ok(json!({
        "model": "a head alone", "route": if driver.backend.gpu().is_some() { "gpu" } else { "cpu" }, "device": placed.device,
        "threads": placed.threads,
        "picks": { "candidates": SHAPE.vocabulary, "argmaxMs": argmax, "readBackAndSampleMs": sampled },
    }))
}
