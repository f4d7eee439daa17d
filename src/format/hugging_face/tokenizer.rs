//! tokenizer.json and the files beside it.

use super::{Config, parse_file};
use crate::error::{Result, bail, error};
use crate::format::checkpoint::MAX_DIMENSION;
use crate::format::vocabulary::push_joined_merge;
use crate::format::{SplitRule, Strings, TokenKind, Vocabulary};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// The contents of a folder's files about text; all but the first may be absent.
pub struct TextFiles {
    pub tokenizer: Vec<u8>,
    pub tokenizer_config: Option<Vec<u8>>,
    pub generation_config: Option<Vec<u8>>,
    pub chat_template: Option<Vec<u8>>,
}

#[derive(Deserialize)]
struct TokenizerFile {
    added_tokens: Option<Vec<AddedToken>>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    #[serde(default)]
    post_processor: Value,
    model: Model,
}

#[derive(Deserialize)]
struct AddedToken {
    id: u32,
    content: String,
    special: Option<bool>,
    lstrip: Option<bool>,
    rstrip: Option<bool>,
    single_word: Option<bool>,
}

#[derive(Deserialize)]
struct Model {
    r#type: Option<String>,
    vocab: Entries,
    merges: Option<Vec<Merge>>,
    byte_fallback: Option<bool>,
    ignore_merges: Option<bool>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Joined(String),
    Pair(String, String),
}

/// Tokens and their ids, in the file's order. Other kinds of model keep a list here, which reads as empty.
#[derive(Default)]
struct Entries {
    texts: Strings,
    ids: Vec<u32>,
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a map from tokens to ids")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((text, id)) = map.next_entry::<String, u32>()? {
            self.texts.push(&text);
            self.ids.push(id);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(list).map(|_| self)
    }
}

pub fn vocabulary(files: &TextFiles, config: &Config) -> Result<Vocabulary> {
    let optional = |name, bytes: &Option<Vec<u8>>| Config::parse(name, bytes.as_deref().unwrap_or(b"{}"));
    let file: TokenizerFile = parse_file("tokenizer.json", &files.tokenizer)?;
    let settings = optional("tokenizer_config.json", &files.tokenizer_config)?;
    let generation = optional("generation_config.json", &files.generation_config)?;

    let split = file.split_rule()?;
    let (tokens, kinds) = file.tokens()?;
    let find = |text: &str| tokens.iter().position(|token| token == text).map(|id| id as u32);
    let special = |name: &str| {
        let token = settings.get(name).and_then(|token| token.as_str().or(token["content"].as_str()));
        token.and_then(find).or_else(|| config.ids(&format!("{name}_id")).first().copied())
    };
    let opening_token = file.opening_token().and_then(find);
    let add_bos = settings.get("add_bos_token").and_then(Value::as_bool);
    Ok(Vocabulary {
        merges: file.merges()?,
        split,
        ignore_merges: file.model.ignore_merges == Some(true),
        bos: special("bos_token").or(opening_token),
        eos: special("eos_token"),
        add_bos: opening_token.is_some() || add_bos == Some(true),
        stop_ids: [config.ids("eos_token_id"), generation.ids("eos_token_id")].concat(),
        chat_template: chat_template(files, &settings)?,
        tokens,
        kinds,
    })
}

fn chat_template(files: &TextFiles, settings: &Config) -> Result<Option<String>> {
    if let Some(bytes) = &files.chat_template {
        let text = str::from_utf8(bytes).map_err(|_| error!(InvalidModel, "chat_template.jinja is not UTF-8"))?;
        return Ok(Some(text.trim_start_matches('\u{feff}').to_owned()));
    }
    let template = match settings.get("chat_template") {
        Some(Value::Array(named)) => {
            named.iter().find(|entry| entry["name"] == "default").map(|entry| &entry["template"])
        }
        single => single,
    };
    Ok(template.and_then(Value::as_str).map(str::to_owned))
}

/// The steps of a pipeline stage that is absent, one step, or a sequence under `key`.
fn steps<'a>(stage: &'a Value, key: &str) -> &'a [Value] {
    match &stage[key] {
        Value::Array(steps) => steps,
        _ if stage.is_null() => &[],
        _ => std::slice::from_ref(stage),
    }
}

impl TokenizerFile {
    fn split_rule(&self) -> Result<SplitRule> {
        let kind = self.model.r#type.as_deref().unwrap_or("BPE");
        if kind != "BPE" || self.model.byte_fallback == Some(true) {
            let kind = if kind == "BPE" { "SentencePiece" } else { kind };
            bail!(UnsupportedTokenizer, "tokenizer.json holds a {kind} model; byte-level BPE is supported");
        }
        if let [first, ..] = steps(&self.normalizer, "normalizers") {
            bail!(UnsupportedTokenizer, "the normaliser {} of tokenizer.json is not supported", first["type"]);
        }
        let is_gpt2 = |step: &Value| {
            step["type"] == "ByteLevel" && step["use_regex"] != false && step["add_prefix_space"] != true
        };
        match steps(&self.pre_tokenizer, "pretokenizers") {
            [bytes] if is_gpt2(bytes) => Ok(SplitRule::Gpt2),
            [digits, bytes] if digits["individual_digits"] == true && is_gpt2(bytes) => Ok(SplitRule::SmolLm),
            _ => bail!(
                UnsupportedTokenizer,
                "the splitting rule of tokenizer.json is neither GPT-2's nor SmolLM's: {}",
                self.pre_tokenizer
            ),
        }
    }

    fn tokens(&self) -> Result<(Strings, Vec<TokenKind>)> {
        let added = self.added_tokens.as_deref().unwrap_or_default();
        if let Some(token) =
            added.iter().find(|token| [token.lstrip, token.rstrip, token.single_word].contains(&Some(true)))
        {
            bail!(UnsupportedTokenizer, "the added token {:?} strips spaces or matches whole words", token.content);
        }
        let normal = self.model.vocab.ids.iter().zip(self.model.vocab.texts.iter());
        let entries = normal.map(|(&id, text)| (id, text, TokenKind::Normal)).chain(added.iter().map(|token| {
            (
                token.id,
                token.content.as_str(),
                if token.special == Some(true) { TokenKind::Control } else { TokenKind::Added },
            )
        }));
        // Holes are allowed, but a stray id must not decide how much memory is taken.
        let limit = (2 * (self.model.vocab.ids.len() + added.len()) + 1024).min(MAX_DIMENSION);
        let mut by_id = Vec::new();
        for (id, text, kind) in entries {
            if id as usize >= limit {
                bail!(InvalidModel, "tokenizer.json gives {text:?} the id {id}, far beyond its other tokens");
            }
            by_id.resize(by_id.len().max(id as usize + 1), ("", TokenKind::Unused));
            by_id[id as usize] = (text, kind);
        }
        Ok((by_id.iter().map(|entry| entry.0).collect(), by_id.iter().map(|entry| entry.1).collect()))
    }

    fn merges(&self) -> Result<Strings> {
        let listed = self.model.merges.as_ref().ok_or_else(|| error!(InvalidModel, "tokenizer.json has no merges"))?;
        let mut merges = Strings::default();
        for merge in listed {
            match merge {
                Merge::Joined(merge) => push_joined_merge(&mut merges, merge)?,
                Merge::Pair(left, right) => [left, right].into_iter().for_each(|side| merges.push(side)),
            }
        }
        Ok(merges)
    }

    /// The token that the post-processor puts before a text.
    fn opening_token(&self) -> Option<&str> {
        steps(&self.post_processor, "processors")
            .iter()
            .find_map(|step| step["single"][0]["SpecialToken"]["id"].as_str())
    }
}
