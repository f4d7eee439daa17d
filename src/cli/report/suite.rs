//! The kernel suite under the variants that a GPU was given, and parts of it under others.

use crate::backend::Target;
use crate::backend::gpu::{Device, Variants};
use crate::check::{Case, Verdict, suite};
use crate::error::{Result, bail};
use indicatif::ProgressBar;
use std::rc::Rc;

pub struct Run {
    /// From the chosen ones.
    variants: fn(Variants) -> Variants,
    cases: Vec<Case>,
}

#[derive(serde::Serialize)]
pub struct Outcome {
    kernels: String,
    cases: usize,
    pub differences: Vec<String>,
}

/// Of the cases that have `text` in their name.
pub fn runs(text: &str) -> Result<Vec<Run>> {
    let cases = |parts: &[&str]| -> Result<Vec<Case>> {
        let is_wanted = |case: &Case| case.name.contains(text) && parts.iter().any(|part| case.name.contains(part));
        Ok(suite()?.into_iter().filter(is_wanted).collect())
    };
    let mut runs = vec![
        Run { variants: |chosen| chosen, cases: cases(&[""])? },
        // Most cases have short steps, which would leave each format's staged matmul untried.
        Run { variants: |chosen| Variants { staged_from: 2, ..chosen }, cases: cases(&["Ordinary", "several"])? },
        Run { variants: Variants::portable, cases: cases(&["mixed formats"])? },
    ];
    runs.retain(|run| !run.cases.is_empty());
    if runs.is_empty() {
        bail!(InvalidOption, "no case of the kernel suite has {text:?} in its name");
    }
    Ok(runs)
}

pub async fn compare(runs: Vec<Run>, device: &Rc<Device>) -> Vec<Outcome> {
    let chosen = device.variants.get();
    let mut outcomes = Vec::new();
    for Run { variants, cases } in runs {
        device.variants.set(variants(chosen));
        let kernels = device.variants.get().to_string();
        eprintln!("comparing {} cases with {kernels}", cases.len());
        let mut differences = Vec::new();
        for case in ProgressBar::new(cases.len() as u64).wrap_iter(cases.iter()) {
            let difference = match case.run(&Target::Gpu(device.clone())).await {
                Ok(Verdict::Exact) => continue,
                Ok(Verdict::Close { place, .. }) => format!("close, first differs in {place}"),
                Ok(Verdict::Wrong { place }) => format!("wrong, first differs in {place}"),
                Err(error) => format!("failed: {}", error.message),
            };
            differences.push(format!("{}: {difference}", case.name));
        }
        outcomes.push(Outcome { kernels, cases: cases.len(), differences });
    }
    outcomes
}
