//! The wasm module's exports, for pkg/src/server/grammar.ts. It imports nothing, so after a trap a new instance is cheap.
//!
//! Arguments and results pass through one buffer. A call returns 0, or 1 with a message in the buffer.

use crate::{Compiler, Matcher, Result};
use std::cell::RefCell;
use std::collections::BTreeMap;

/// For a matcher of an instance that has trapped.
const LOST: &str = "another request's grammar broke the engine; try again";

#[derive(Default)]
struct State {
    buffer: Vec<u8>,
    compiler: Option<Compiler>,
    matchers: BTreeMap<u32, Matcher>,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

fn call(work: impl FnOnce(&mut State) -> Result<Vec<u8>>) -> u32 {
    STATE.with_borrow_mut(|state| {
        let outcome = work(state);
        let status = outcome.is_err().into();
        state.buffer = outcome.unwrap_or_else(String::into_bytes);
        status
    })
}

fn with_matcher(id: u32, work: impl FnOnce(&mut Matcher) -> Result<Vec<u8>>) -> u32 {
    call(|state| work(state.matchers.get_mut(&id).ok_or(LOST)?))
}

/// llguidance times itself, for statistics that nobody reads here.
#[unsafe(no_mangle)]
pub extern "C" fn now() -> f64 {
    0.0
}

#[unsafe(no_mangle)]
pub extern "C" fn buffer_length() -> usize {
    STATE.with_borrow(|state| state.buffer.len())
}

/// Returns where the buffer is, once it has this length.
#[unsafe(no_mangle)]
pub extern "C" fn buffer(length: usize) -> *mut u8 {
    STATE.with_borrow_mut(|state| {
        state.buffer.resize(length, 0);
        state.buffer.as_mut_ptr()
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn learn() -> u32 {
    call(|state| {
        state.compiler = Some(Compiler::new(&state.buffer)?);
        Ok(Vec::new())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn compile(id: u32) -> u32 {
    call(|state| {
        let matcher = state.compiler.as_ref().ok_or("there is no vocabulary")?.compile(&state.buffer)?;
        state.matchers.insert(id, matcher);
        Ok(Vec::new())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn allowed(id: u32) -> u32 {
    with_matcher(id, |matcher| Ok(matcher.allowed()?.iter().flat_map(|word| word.to_le_bytes()).collect()))
}

#[unsafe(no_mangle)]
pub extern "C" fn accept(id: u32, token: u32) -> u32 {
    with_matcher(id, |matcher| matcher.accept(token).map(|()| Vec::new()))
}

#[unsafe(no_mangle)]
pub extern "C" fn fork(id: u32, original: u32) -> u32 {
    call(|state| {
        let matcher = state.matchers.get(&original).ok_or(LOST)?.fork();
        state.matchers.insert(id, matcher);
        Ok(Vec::new())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn forget(id: u32) -> u32 {
    call(|state| {
        state.matchers.remove(&id);
        Ok(Vec::new())
    })
}
