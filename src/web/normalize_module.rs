//! The root of a wasm module of its own, built by scripts/build-package.sh. It is small enough to be inlined in the
//! package, so that `normalize` is synchronous and downloads nothing.
#![no_std]

#[path = "../request/normalize/rule.rs"]
#[allow(dead_code, reason = "JS needs only part of the decision")]
mod rule;

/// `temperature` is NaN unless the request gives a number.
#[unsafe(no_mangle)]
pub extern "C" fn adds_top_k(temperature: f64, has_top_k: bool) -> bool {
    rule::decide(Some(temperature).filter(|temperature| !temperature.is_nan()), has_top_k).adds_top_k
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
