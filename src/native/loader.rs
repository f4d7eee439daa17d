//! Gives an engine a thread of its own.

use super::cache::settings::with_environment;
use super::host::{self, NativeHost};
use super::internal;
use crate::api::{LoadOptions, Progress};
use crate::engine::Engine;
use crate::error::Result;
use crate::load::Loader;
use crate::platform::Platform;
use futures_channel::oneshot;
use futures_util::FutureExt;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::{Duration, Instant, UNIX_EPOCH};

/// A grammar's expressions are walked by recursion. The stack is only reserved.
const STACK_BYTES: usize = 256 << 20;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub const PLATFORM: Platform = Platform {
    milliseconds: || START.elapsed().as_secs_f64() * 1000.0,
    unix_seconds: || UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs()),
    entropy: || RandomState::new().hash_one(0),
    // Callers' messages need no pause, but a vision tower's download does.
    pause: || tokio::task::yield_now().boxed_local(),
    sleep: |milliseconds| tokio::time::sleep(Duration::from_millis(milliseconds)).boxed_local(),
    // A GPU tells how much it has only by refusing an allocation.
    memory: |on_gpu| if on_gpu { None } else { *MEMORY },
    has_gpu_api: || true,
};

static MEMORY: LazyLock<Option<u64>> = LazyLock::new(|| {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    let memory = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    (memory > 0).then(|| memory.saturating_add(system.total_swap()))
});

/// For use on this thread.
pub fn loader(source: &str, options: LoadOptions) -> Result<Loader> {
    let mut options = with_environment(options);
    let adapters = std::mem::take(&mut options.adapters);
    let host = Rc::new(NativeHost::new(options.on_event.clone()));
    let of = |source| Loader::new(source, options.clone(), host.clone(), PLATFORM);
    let named = |text: &str| Result::Ok(host::source(text, options.hub())?.0);
    let adapters = adapters.into_iter().map(|(name, text)| Ok((name, of(named(&text)?)))).collect::<Result<_>>()?;
    let (model, beside) = host::source(source, options.hub())?;
    let projector = options.mmproj.as_deref().map(named).transpose()?.or(beside);
    Ok(Loader { adapters, projector: projector.map(of).map(Box::new), ..of(model) })
}

/// Loads a model from a path, a URL, `owner/repo` or `owner/repo:Q8_0`. It works under any async executor, and
/// dropping the future stops the download. Downloads share the Hugging Face cache, and follow its `HF_` variables.
pub async fn load(
    source: &str,
    options: LoadOptions,
    on_progress: impl Fn(Progress) + Send + 'static,
) -> Result<Engine> {
    let source = source.to_owned();
    let (mut sender, loaded) = oneshot::channel();
    let load_and_run = move || match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Err(cause) => _ = sender.send(Err(internal(cause))),
        Ok(runtime) => runtime.block_on(async {
            let outcome = tokio::select! {
                outcome = async { Engine::start(loader(&source, options)?, &on_progress).await } => outcome,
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
    std::thread::Builder::new()
        .name("samebit-engine".into())
        .stack_size(STACK_BYTES)
        .spawn(load_and_run)
        .map_err(internal)?;
    loaded.await.map_err(|_| internal("the engine's thread ended while loading"))?
}
