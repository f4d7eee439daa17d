//! The grammar engine, linked in.

use crate::reserve::with_stack;
use crate::sample::{GrammarResult, Grammars, Matcher};
use samebit_grammar::Compiler;
use std::sync::OnceLock;

/// llguidance follows references by recursion, and a grammar within the size limit can chain tens of thousands.
const STACK_BYTES: usize = 512 << 20;

#[derive(Default)]
pub struct NativeGrammars(OnceLock<GrammarResult<Compiler>>);

fn on_large_stack<T: Send>(work: impl FnOnce() -> GrammarResult<T> + Send) -> GrammarResult<T> {
    with_stack(STACK_BYTES, work).map_err(|error| error.message)?.ok_or("it broke the grammar engine")?
}

impl Grammars for NativeGrammars {
    fn compile(&self, vocabulary: &dyn Fn() -> Vec<u8>, parts: &str) -> GrammarResult<Box<dyn Matcher>> {
        let compiler = self.0.get_or_init(|| {
            let vocabulary = vocabulary();
            on_large_stack(|| Compiler::new(&vocabulary))
        });
        let compiler = compiler.as_ref().map_err(String::clone)?;
        Ok(Box::new(on_large_stack(|| compiler.compile(parts.as_bytes()))?))
    }
}

impl Matcher for samebit_grammar::Matcher {
    fn allowed(&mut self) -> GrammarResult<Vec<u32>> {
        self.allowed()
    }

    fn accept(&mut self, token: u32) -> GrammarResult<()> {
        self.accept(token)
    }

    fn fork(&self) -> GrammarResult<Box<dyn Matcher>> {
        Ok(Box::new(self.fork()))
    }
}
