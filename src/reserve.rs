//! Heap and stack for sizes that a model or a request decides, with an error where there is not enough.

use crate::error::{Result, bail};

/// An empty vector with room for `count` items, or an error where a plain allocation would abort.
pub fn reserved<T>(count: u64, purpose: &str) -> Result<Vec<T>> {
    let mut items = Vec::new();
    if usize::try_from(count).is_ok_and(|count| items.try_reserve_exact(count).is_ok()) {
        return Ok(items);
    }
    let mebibytes = count.saturating_mul(size_of::<T>() as u64) >> 20;
    bail!(OutOfMemory, "cannot allocate {mebibytes} MiB for {purpose}; use a smaller model or context length")
}

/// `count` copies of `value`, allocated as by [`reserved`].
pub fn filled<T: Clone>(value: T, count: u64, purpose: &str) -> Result<Vec<T>> {
    let mut items = reserved(count, purpose)?;
    items.resize(count as usize, value);
    Ok(items)
}

/// Runs `work`, which recurses, on a stack of `bytes` that is only reserved. `None` means that it panicked.
#[cfg(not(target_arch = "wasm32"))]
pub fn with_stack<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> Result<Option<T>> {
    let thread = std::thread::Builder::new().stack_size(bytes);
    match std::thread::scope(|scope| thread.spawn_scoped(scope, work).map(|thread| thread.join())) {
        Ok(joined) => Ok(joined.ok()),
        Err(cause) => bail!(OutOfMemory, "cannot start a thread with a stack of {} MiB: {cause}", bytes >> 20),
    }
}

/// A browser's stack cannot grow. Its overflow ends the worker, which the package reports.
#[cfg(target_arch = "wasm32")]
pub fn with_stack<T>(_bytes: usize, work: impl FnOnce() -> T) -> Result<Option<T>> {
    Ok(Some(work()))
}
