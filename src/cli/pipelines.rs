//! `samebit pipelines`: what scripts/gpu_counts needs of the GPU route. No result is looked at, and nothing is timed.

use super::bench::presets::{Preset, parse_format};
use super::bench::rates::Timer;
use super::output::show;
use crate::backend::gpu::{Adapter, Device, DeviceOptions, Gpu, Shader};
use crate::backend::{Backend, Capacity, Driver, Target};
use crate::check::{Verdict, suite};
use crate::error::Result;
use crate::load::GPU_BATCH;
use crate::quant::Format;
use crate::sample::{Sampler, Settings};
use serde_json::{Value, json};
use std::rc::Rc;

const PROMPT_TOKENS: usize = 2048;

#[derive(clap::Args)]
pub struct Pipelines {
    /// Compile those of a model in Qwen3-0.6B's shape and this format [default: every variant]
    #[arg(long, value_parser = parse_format)]
    format: Option<Format>,
    /// Another shape for that model
    #[arg(long, value_enum, default_value = "qwen3-0.6b")]
    shape: Preset,
    #[arg(long, default_value = "")]
    kernels: String,
    /// Replace text in every shader
    #[arg(long, num_args = 2, value_names = ["FROM", "TO"])]
    replace: Vec<String>,
    /// Compile nothing, and count what such a model asks of a GPU that executes nothing
    #[arg(long, requires = "format")]
    count_work: bool,
}

impl Pipelines {
    /// Lists the pipelines in the order that the driver has compiled them.
    pub async fn execute(self) -> Result<()> {
        let options = DeviceOptions {
            forced: self.kernels.parse()?,
            compiles_in_order: true,
            executes_nothing: self.count_work,
            shader_edits: self.replace.as_chunks().0.iter().map(|[from, to]| (from.clone(), to.clone())).collect(),
            ..DeviceOptions::default()
        };
        let device = Adapter::find().await?.open(options).await?;
        match self.format {
            Some(format) if self.count_work => {
                return show(work(compile_model(self.shape, format, &device).await?, &device).await?);
            }
            Some(format) => drop(compile_model(self.shape, format, &device).await?),
            None => device.compile(&Shader::all()).await?,
        }
        show(device.shaders().iter().map(|shader| format!("{shader:?}\n")).collect::<String>())
    }
}

async fn compile_model(shape: Preset, format: Format, device: &Rc<Device>) -> Result<Gpu> {
    let plan = Rc::new(shape.plan(format)?.1);
    let mut gpu = Gpu::allocate(plan, Capacity::new(GPU_BATCH, 2 * PROMPT_TOKENS, 1), device).await?;
    gpu.compile().await?;
    gpu.compile_sampler().await?;
    Ok(gpu)
}

async fn work(gpu: Gpu, device: &Rc<Device>) -> Result<Value> {
    let (layers, vocabulary) = (gpu.plan().caches.len(), gpu.plan().vocabulary);
    let decode = gpu.outline(1);
    let matmul_threads = decode.iter().filter_map(|(shader, workgroups)| match shader {
        Shader::Matmul(matmul) => Some(workgroups * matmul.form.threads()),
        _ => None,
    });

    let mut driver = Driver::new(Box::new(gpu));
    let filters = Settings { temperature: Some(1.0), top_k: 40, top_p: 0.9, ..Settings::GREEDY };
    let before_pick = device.counters().dispatches;
    driver.pick_from(&vec![0.0; vocabulary], Sampler::new(&filters, 0, 0, vocabulary).pick(&[])).await?;
    let pick_dispatches = device.counters().dispatches - before_pick;

    // The first prefill finds out how fast the GPU is.
    let mut timer = Timer::new(driver.backend)?;
    let mut prefill_readbacks = Vec::new();
    for _ in 0..2 {
        let before = device.counters().readbacks;
        timer.prefill_once(PROMPT_TOKENS).await?;
        prefill_readbacks.push(device.counters().readbacks - before);
    }

    let mut cases_passed = 0;
    for case in suite()? {
        cases_passed += usize::from(case.run(&Target::Gpu(device.clone())).await? == Verdict::Exact);
    }
    Ok(json!({
        "layerDispatches": decode.len() / layers,
        "leastMatmulThreads": matmul_threads.min(),
        "pickDispatches": pick_dispatches,
        "prefillReadbacks": prefill_readbacks,
        "casesPassed": cases_passed,
    }))
}
