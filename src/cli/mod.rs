//! The commands and the server.

mod agree;
mod bench;
mod inspect;
mod load_flags;
mod output;
mod perplexity;
mod pipelines;
mod report;
mod run;
mod serve;

use crate::native::internal;
use clap::Parser;
use std::process::ExitCode;

/// Language models with the same bits on every GPU and CPU
#[derive(Parser)]
#[command(name = "samebit", version)]
enum Command {
    /// Give one answer, or chat
    Run(run::Run),
    /// Serve a model, or another server, behind OpenAI's API
    Serve(serve::Serve),
    /// Measure how far routes agree; exits 0 if they do, 1 if not, 2 if one cannot be measured
    Agree(agree::Agree),
    /// Time prefill and decode, on a model or on random weights
    Bench(bench::Bench),
    /// Test and time this machine's GPU, with no model or network; exits 1 if it is not exact
    Report(report::Report),
    /// Compile a GPU's pipelines and list them, for `make gpu-counts`
    #[command(hide = true)]
    Pipelines(pipelines::Pipelines),
    /// Show what a model is and the memory it needs, from its header; exits 1 if it does not run
    Inspect(inspect::Inspect),
    /// Measure perplexity on a text, as llama-perplexity does
    Perplexity(perplexity::Perplexity),
}

pub fn main() -> ExitCode {
    let command = Command::parse();
    let failure = if matches!(command, Command::Agree(_)) { agree::NOT_MEASURED } else { 1 };
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).max_blocking_threads(4).enable_all().build();
    let outcome = runtime.map_err(internal).and_then(|runtime| {
        let outcome = runtime.block_on(async {
            match command {
                Command::Run(run) => run.execute().await.map(|()| 0),
                Command::Serve(serve) => serve.execute().await.map(|()| 0),
                Command::Agree(agree) => agree.execute().await,
                Command::Bench(bench) => bench.execute().await.map(|()| 0),
                Command::Report(report) => report.execute().await,
                Command::Pipelines(pipelines) => pipelines.execute().await.map(|()| 0),
                Command::Inspect(inspect) => inspect.execute().await,
                Command::Perplexity(perplexity) => perplexity.execute().await.map(|()| 0),
            }
        });
        // A read of standard input may never return.
        runtime.shutdown_background();
        outcome
    });
    ExitCode::from(outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        failure
    }))
}
