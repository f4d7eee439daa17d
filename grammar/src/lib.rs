//! Says which tokens a grammar allows next, by llguidance. Everything crosses as bytes, natively as in a browser.

mod cost;
mod look_ahead;
mod messages;
#[cfg(target_arch = "wasm32")]
mod module;
mod part;
mod patterns;
mod schemas;

use cost::Meter;
use llguidance::api::{GrammarInit, ParserLimits, TopLevelGrammar};
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Logger, ParserFactory};
use messages::{is_about_limit, reworded};
use part::Part;
use serde_json::Value;
use std::sync::Arc;

pub type Result<T> = std::result::Result<T, String>;

/// Each takes about a kilobyte, and an answer can make new ones at every token.
const MAX_LEXER_STATES: usize = 100_000;
/// A row of the Earley parser has an item for each way to go on, and can cost the cube of their number. Unless a grammar
/// is ambiguous or recurses on the right, it has fewer than one for each of its bytes.
const BASE_ROW_ITEMS: usize = 300;
const MAX_ROW_ITEMS: usize = 2_000;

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

impl Compiler {
    /// `vocabulary` is little-endian: a count and the ids that end an answer, then each token's length and bytes. A token
    /// that is not text starts with 0xff.
    pub fn new(vocabulary: &[u8]) -> Result<Self> {
        let trie = read_vocabulary(vocabulary).ok_or("the vocabulary is malformed")?;
        // Not being canonical, it lets the model spell fixed text in whichever tokens it likes.
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        ParserFactory::new_simple(&tokens).map(Self).map_err(reworded)
    }

    /// `parts` is a JSON list of objects with a `name`, and a `lark`, a `regex` or a `schema`. The first is the root, and
    /// the others stand alone. Each may have a `subject` for its errors, and a `fallback` for when it cannot be compiled.
    pub fn compile(&self, parts: &[u8]) -> Result<Matcher> {
        let limits = ParserLimits {
            max_items_in_row: (BASE_ROW_ITEMS + parts.len()).min(MAX_ROW_ITEMS),
            max_lexer_states: MAX_LEXER_STATES,
            verbose_errors: false,
            ..ParserLimits::default()
        };
        let mut json: Vec<Value> = serde_json::from_slice(parts).map_err(|cause| cause.to_string())?;
        let mut parts: Vec<_> = json.iter_mut().map(Part::read).collect::<Option<_>>().ok_or("a part is malformed")?;
        let mut meter = Meter::default();
        parts.iter_mut().try_for_each(|part| part.prepare(&mut meter))?;
        match self.start(&parts, &limits) {
            Err(cause) if !is_about_limit(&cause) => {}
            outcome => return outcome,
        }
        // llguidance does not say which part is at fault, so each is tried by itself.
        for part in parts.iter_mut().skip(1) {
            while let Err(cause) = self.start(std::slice::from_ref(part), &limits) {
                if is_about_limit(&cause) || !part.loosen() {
                    return Err(part.blame(&cause));
                }
            }
        }
        self.start(&parts, &limits)
    }

    fn start(&self, parts: &[Part], limits: &ParserLimits) -> Result<Matcher> {
        let grammars = parts.iter().map(Part::grammar).collect();
        let grammar = GrammarInit::Serialized(TopLevelGrammar { grammars, max_tokens: None });
        let parser = self.0.create_parser_from_init_ext(grammar, Logger::new(0, 0), Default::default(), limits.clone());
        let mut matcher = Matcher(llguidance::Matcher::new(Ok(parser.map_err(reworded)?)));
        // A grammar that allows nothing shows only here.
        matcher.allowed()?;
        Ok(matcher)
    }
}

impl Matcher {
    /// A bit for each token. Once the grammar is complete, only ends are set.
    pub fn allowed(&mut self) -> Result<Vec<u32>> {
        Ok(self.0.compute_mask_or_eos().map_err(reworded)?.as_slice().to_vec())
    }

    pub fn accept(&mut self, token: u32) -> Result<()> {
        self.0.consume_token(token).map_err(reworded)
    }

    /// Another at the same place, which goes on by itself.
    pub fn fork(&self) -> Self {
        Self(self.0.deep_clone())
    }
}
