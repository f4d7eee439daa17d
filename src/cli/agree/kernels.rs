//! `samebit agree --kernels`: what someone with a new GPU runs and reports.

use crate::api::LoadOptions;
use crate::backend::Target;
use crate::backend::cpu::Instructions;
use crate::backend::gpu::Adapter;
use crate::check::{Verdict, suite};
use crate::cli::output::show;
use crate::error::Result;

/// Returns whether everything was exact. Having no GPU is an error, after the CPU has been reported.
pub async fn compare(options: &LoadOptions) -> Result<bool> {
    show(format_args!("samebit {}, arithmetic {}\n", env!("CARGO_PKG_VERSION"), crate::exact::VERSION))?;
    let cpu = Target::cpu(Instructions::Best, options.threads.unwrap_or(2));
    let cpu_is_exact = run_suite(&format!("CPU, {}", Instructions::Best.name()), &cpu).await?;
    let device = Adapter::find().await?.open(options.device()?).await?;
    Ok(run_suite(&format!("GPU, {}", device.facts.name), &Target::Gpu(device)).await? && cpu_is_exact)
}

async fn run_suite(title: &str, target: &Target) -> Result<bool> {
    show(format_args!("\n{title}\n"))?;
    let (cases, mut exact) = (suite()?, 0);
    for case in &cases {
        let name = &case.name;
        show(match case.run(target).await.map_err(|error| error.about(name))? {
            Verdict::Exact => {
                exact += 1;
                format!("exact  {name}\n")
            }
            Verdict::Close { place, .. } => format!("CLOSE  {name}: first differs in {place}\n"),
            Verdict::Wrong { place } => format!("WRONG  {name}: first differs in {place}\n"),
        })?;
    }
    show(format_args!("{exact} of {} cases have the reference's bits\n", cases.len()))?;
    Ok(exact == cases.len())
}
