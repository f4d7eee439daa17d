//! The grammar engine, which is another wasm module; pkg/src/server/grammar.ts stands between the two.

use crate::sample::{GrammarResult, Grammars, Matcher};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    pub type JsGrammars;
    #[wasm_bindgen(method, js_name = newId)]
    fn new_id(this: &JsGrammars) -> u32;
    #[wasm_bindgen(method, getter, js_name = knowsVocabulary)]
    fn knows_vocabulary(this: &JsGrammars) -> bool;
    #[wasm_bindgen(method, catch)]
    fn call(this: &JsGrammars, operation: &str, id: u32, argument: u32, input: &[u8]) -> Result<Vec<u8>, JsValue>;
}

pub struct WebGrammars(pub Option<JsGrammars>);

struct WebMatcher(JsGrammars, u32);

impl WebMatcher {
    fn call(&self, operation: &str, argument: u32, input: &[u8]) -> GrammarResult<Vec<u8>> {
        self.0.call(operation, self.1, argument, input).map_err(|cause| cause.as_string().unwrap_or_default())
    }
}

impl Grammars for WebGrammars {
    fn compile(&self, vocabulary: &dyn Fn() -> Vec<u8>, parts: &str) -> GrammarResult<Box<dyn Matcher>> {
        let started = self.0.as_ref().map(|engine| (engine, engine.new_id())).filter(|&(_, id)| id != 0);
        let (engine, id) = started.ok_or("the grammar engine has not been started")?;
        let matcher = WebMatcher(engine.clone(), id);
        if !engine.knows_vocabulary() {
            matcher.call("learn", 0, &vocabulary())?;
        }
        matcher.call("compile", 0, parts.as_bytes())?;
        Ok(Box::new(matcher))
    }
}

impl Matcher for WebMatcher {
    fn allowed(&mut self) -> GrammarResult<Vec<u32>> {
        Ok(self.call("allowed", 0, &[])?.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect())
    }

    fn accept(&mut self, token: u32) -> GrammarResult<()> {
        self.call("accept", token, &[]).map(drop)
    }

    fn fork(&self) -> GrammarResult<Box<dyn Matcher>> {
        let matcher = Self(self.0.clone(), self.0.new_id());
        matcher.call("fork", self.1, &[])?;
        Ok(Box::new(matcher))
    }
}

impl Drop for WebMatcher {
    fn drop(&mut self) {
        _ = self.call("forget", 0, &[]);
    }
}
