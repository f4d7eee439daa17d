//! Gives an engine a thread of its own.

use super::{files, internal};
use crate::engine::host::Platform;
use crate::engine::{self, Engine, LoadOptions, Progress};
use crate::error::Result;
use futures_channel::oneshot;
use futures_util::FutureExt;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Instant, UNIX_EPOCH};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub const PLATFORM: Platform = Platform {
    milliseconds: || START.elapsed().as_secs_f64() * 1000.0,
    unix_seconds: || UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs()),
    entropy: || RandomState::new().hash_one(0),
    // Callers are on other threads, so their messages arrive without a pause.
    pause: || std::future::ready(()).boxed_local(),
};

/// Loads a model from a path, a URL, `owner/repo` or `owner/repo:Q8_0`. It works under any async executor, and
/// dropping the future stops the download.
pub async fn load(
    source: &str,
    options: LoadOptions,
    on_progress: impl Fn(Progress) + Send + 'static,
) -> Result<Engine> {
    let source = files::source(source, options.hub())?;
    let (mut sender, loaded) = oneshot::channel();
    let load_and_run = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Err(cause) => _ = sender.send(Err(internal(cause))),
        Ok(runtime) => runtime.block_on(async {
            let files = files::NativeFiles::default();
            let outcome = tokio::select! {
                outcome = engine::load(&source, &options, &files, PLATFORM, &on_progress) => outcome,
                () = sender.cancellation() => return,
            };
            drop(on_progress);
            match outcome {
                Err(error) => _ = sender.send(Err(error)),
                Ok((engine, runner)) => {
                    // If nobody takes the engine, it is dropped and the runner ends.
                    _ = sender.send(Ok(engine));
                    runner.run().await;
                }
            }
        }),
    };
    std::thread::Builder::new().name("samebit-engine".into()).spawn(load_and_run).map_err(internal)?;
    loaded.await.map_err(|_| internal("the engine's thread ended while loading"))?
}
