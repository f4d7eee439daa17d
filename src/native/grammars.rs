//! The grammar engine, linked in.

use crate::reserve::with_stack;
use crate::sample::{GrammarResult, Grammars, Matcher};
use samebit_grammar::Compiler;
use std::sync::OnceLock;

/// llguidance recurses through rules, references, properties and brackets, which a grammar can chain by the thousand.
const BASE_STACK_BYTES: usize = 8 << 20;
const STACK_BYTES_PER_LINK: usize = 8 << 10;
const MAX_STACK_BYTES: usize = 512 << 20;

#[derive(Default)]
pub struct NativeGrammars(OnceLock<GrammarResult<Compiler>>);

fn on_stack_for<T: Send>(grammar: &str, work: impl FnOnce() -> GrammarResult<T> + Send) -> GrammarResult<T> {
    let links = grammar.bytes().filter(|byte| b":([~".contains(byte)).count();
    let bytes = BASE_STACK_BYTES.saturating_add(links.saturating_mul(STACK_BYTES_PER_LINK)).min(MAX_STACK_BYTES);
    with_stack(bytes, work).map_err(|error| error.message)?.ok_or("it broke the grammar engine")?
}

impl Grammars for NativeGrammars {
    fn compile(&self, vocabulary: &dyn Fn() -> Vec<u8>, parts: &str) -> GrammarResult<Box<dyn Matcher>> {
        let compiler = self.0.get_or_init(|| {
            let vocabulary = vocabulary();
            on_stack_for("", || Compiler::new(&vocabulary))
        });
        let compiler = compiler.as_ref().map_err(String::clone)?;
        Ok(Box::new(on_stack_for(parts, || compiler.compile(parts.as_bytes()))?))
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
