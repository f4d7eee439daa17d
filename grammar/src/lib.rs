//! Says which tokens a grammar allows next, by llguidance. Everything crosses as bytes, natively as in a browser.

#[cfg(target_arch = "wasm32")]
mod module;

use llguidance::ParserFactory;
use llguidance::api::{GrammarWithLexer, TopLevelGrammar};
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use serde_json::Value;
use std::sync::Arc;

pub type Result<T> = std::result::Result<T, String>;

/// A vocabulary that is ready for grammars.
pub struct Compiler(ParserFactory);

/// A place in a grammar.
pub struct Matcher(llguidance::Matcher);

fn word(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?))
}

fn read_vocabulary(mut bytes: &[u8]) -> Option<TokTrie> {
    let ends: Vec<u32> = (0..word(&mut bytes)?).map(|_| word(&mut bytes)).collect::<Option<_>>()?;
    let mut tokens = Vec::new();
    while let Some(length) = word(&mut bytes) {
        tokens.push(bytes.split_off(..length as usize)?.to_vec());
    }
    Some(TokTrie::from(&TokRxInfo::new(tokens.len() as u32, *ends.first()?), &tokens).with_eos_tokens(&ends))
}

fn read_grammar(part: &mut Value) -> Option<GrammarWithLexer> {
    let grammar = match (part["lark"].as_str(), part["regex"].as_str()) {
        (Some(lark), _) => GrammarWithLexer::from_lark(lark.to_owned()),
        (_, Some(regex)) => GrammarWithLexer::from_regex(regex),
        _ => GrammarWithLexer::from_json_schema(part.get_mut("schema")?.take()),
    };
    Some(GrammarWithLexer { name: Some(part["name"].as_str()?.to_owned()), ..grammar })
}

impl Compiler {
    /// `vocabulary` is little-endian: a count and the ids that end an answer, then each token's length and bytes. A token
    /// that is not text starts with 0xff.
    pub fn new(vocabulary: &[u8]) -> Result<Self> {
        let trie = read_vocabulary(vocabulary).ok_or("the vocabulary is malformed")?;
        // Not being canonical, it lets the model spell fixed text in whichever tokens it likes.
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new_simple(&tokens).map_err(|cause| cause.to_string())?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self(factory))
    }

    /// `parts` is a JSON list of objects with a `name`, and a `lark`, a `regex` or a `schema`. The first is the root.
    pub fn compile(&self, parts: &[u8]) -> Result<Matcher> {
        let mut parts: Vec<Value> = serde_json::from_slice(parts).map_err(|cause| cause.to_string())?;
        let grammars = parts.iter_mut().map(read_grammar).collect::<Option<_>>().ok_or("a part is malformed")?;
        let parser = self.0.create_parser(TopLevelGrammar { grammars, max_tokens: None });
        let mut matcher = Matcher(llguidance::Matcher::new(Ok(parser.map_err(|cause| cause.to_string())?)));
        // A grammar that allows nothing shows only here.
        matcher.allowed()?;
        Ok(matcher)
    }
}

impl Matcher {
    /// A bit for each token. Once the grammar is complete, only ends are set.
    pub fn allowed(&mut self) -> Result<Vec<u32>> {
        Ok(self.0.compute_mask_or_eos().map_err(|cause| cause.to_string())?.as_slice().to_vec())
    }

    pub fn accept(&mut self, token: u32) -> Result<()> {
        self.0.consume_token(token).map_err(|cause| cause.to_string())
    }

    /// Another at the same place, which goes on by itself.
    pub fn fork(&self) -> Self {
        Self(self.0.deep_clone())
    }
}
