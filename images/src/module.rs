//! The wasm module's exports, for pkg/src/server/images.ts. An instance serves one call, so its memory goes with it.
//!
//! The settings and then the URL pass in through one buffer, and the result passes out through it.

use crate::failure::Result;
use std::cell::RefCell;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::default();
}

/// Returns 0; or with a message in the buffer, 1 for an invalid image and 2 for an unsupported one.
fn call(settings_length: usize, work: fn(&[u8], &[u8]) -> Result<Vec<u8>>) -> u32 {
    let input = BUFFER.take();
    let (settings, url) = input.split_at(settings_length);
    let (status, output) = match work(settings, url) {
        Ok(output) => (0, output),
        Err(failure) => (1 + u32::from(failure.is_unsupported), failure.message.into_bytes()),
    };
    BUFFER.set(output);
    status
}

#[unsafe(no_mangle)]
pub extern "C" fn buffer_length() -> usize {
    BUFFER.with_borrow(Vec::len)
}

/// Returns where the buffer is, once it has this length.
#[unsafe(no_mangle)]
pub extern "C" fn buffer(length: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(length, 0);
        buffer.as_mut_ptr()
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn lay_out(settings_length: usize) -> u32 {
    call(settings_length, crate::lay_out)
}

#[unsafe(no_mangle)]
pub extern "C" fn cut(settings_length: usize) -> u32 {
    call(settings_length, crate::cut)
}
