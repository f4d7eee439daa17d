//! tokenizer.json and the files beside it.

use super::pipeline::{self, steps};
use super::tokens::{drop_rowless, joined_merge};
use super::{Merges, Prefixes, Scheme, Strip, TokenKind, Vocabulary};
use crate::error::{Result, bail, error};
use crate::format::{Config, MAX_DIMENSION, Strings, parse_file};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// The contents of a folder's files about text; all but the first may be absent.
#[derive(Default)]
pub struct TextFiles {
    pub tokenizer: Vec<u8>,
    pub tokenizer_config: Option<Vec<u8>>,
    pub generation_config: Option<Vec<u8>>,
    pub chat_template: Option<Vec<u8>>,
    /// chat_template.json, where multimodal models used to keep it.
    pub processor_template: Option<Vec<u8>>,
    /// sentence_bert_config.json.
    pub sentence_config: Option<Vec<u8>>,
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
    merges: Option<Sides>,
    byte_fallback: Option<bool>,
    ignore_merges: Option<bool>,
    unk_token: Option<String>,
    unk_id: Option<u32>,
    continuing_subword_prefix: Option<String>,
    end_of_word_suffix: Option<String>,
}

/// What happens to a text before its tokens are found. The fields are [`Vocabulary`]'s.
struct Pipeline {
    scheme: Scheme,
    composes: bool,
    charsmap: Vec<u8>,
}

/// The sides of every merge. Reading them one by one keeps half a million from each having allocations of their own.
#[derive(Default)]
struct Sides(Strings);

impl<'de> Deserialize<'de> for Sides {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Sides {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a list of merges")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(merge) = list.next_element::<Value>()? {
            let sides = match (merge.as_str(), merge.as_array().map(Vec::as_slice)) {
                (Some(joined), _) => joined_merge(joined).map_err(|error| serde::de::Error::custom(error.message))?,
                (_, Some([Value::String(left), Value::String(right)])) => [left.as_str(), right.as_str()],
                _ => return Err(serde::de::Error::custom("a merge is neither a string nor two")),
            };
            sides.into_iter().for_each(|side| self.0.push(side));
        }
        Ok(self)
    }
}

/// Tokens and their ids, in the file's order. Unigram has a list of tokens with their scores instead of a map.
#[derive(Default)]
struct Entries {
    texts: Strings,
    ids: Vec<u32>,
    scores: Vec<f32>,
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a map from tokens to ids, or a list of tokens and scores")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((text, id)) = map.next_entry::<String, u32>()? {
            self.texts.push(&text);
            self.ids.push(id);
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some((text, score)) = list.next_element::<(String, f64)>()? {
            self.ids.push(self.texts.len() as u32);
            self.texts.push(&text);
            self.scores.push(score as f32);
        }
        Ok(self)
    }
}

/// `rows` is how many tokens the model has embeddings for.
pub fn from_folder(files: &TextFiles, config: &Config, rows: usize) -> Result<Vocabulary> {
    let optional = |name, bytes: &Option<Vec<u8>>| Config::parse(name, bytes.as_deref().unwrap_or(b"{}"));
    let mut file: TokenizerFile = parse_file("tokenizer.json", &files.tokenizer)?;
    let settings = optional("tokenizer_config.json", &files.tokenizer_config)?;
    let generation = optional("generation_config.json", &files.generation_config)?;
    let sentences = optional("sentence_bert_config.json", &files.sentence_config)?;

    file.take_bert_settings(&settings);
    let Pipeline { mut scheme, composes, charsmap } = file.pipeline()?;
    if sentences.flag("do_lower_case") == Some(true) {
        let Scheme::WordPiece { lowercases, .. } = &mut scheme else {
            bail!(UnsupportedTokenizer, "do_lower_case of sentence_bert_config.json is supported only for WordPiece");
        };
        *lowercases = true;
    }
    let merges = match (scheme, file.model.merges.take()) {
        (Scheme::Unigram { .. }, _) => Merges::Scores(std::mem::take(&mut file.model.vocab.scores)),
        (Scheme::WordPiece { .. }, sides) => Merges::Ranked(sides.unwrap_or_default().0),
        (_, Some(sides)) => Merges::Ranked(sides.0),
        (_, None) => bail!(InvalidModel, "tokenizer.json has no merges"),
    };
    let (mut tokens, mut kinds) = file.tokens()?;
    drop_rowless(&mut tokens, &mut kinds, rows);
    let find = |text: &str| tokens.iter().position(|token| token == text).map(|id| id as u32);
    let special = |name: &str| {
        let token = settings.get(name).and_then(|token| token.as_str().or(token["content"].as_str()));
        token.and_then(find).or_else(|| config.ids(&format!("{name}_id")).first().copied())
    };
    let opening_token = file.opening_token().and_then(find);
    let add_bos = settings.flag("add_bos_token");
    let eos = special("eos_token");
    let closing = match file.closing_token().and_then(find) {
        None if settings.flag("add_eos_token") == Some(true) => eos.filter(|&id| (id as usize) < tokens.len()),
        closing => closing,
    };
    Ok(Vocabulary {
        merges,
        scheme,
        composes,
        charsmap,
        prefixes: Prefixes::default(),
        strips: file.strips(),
        ignore_merges: file.model.ignore_merges == Some(true),
        bos: match scheme {
            Scheme::WordPiece { .. } | Scheme::Unigram { .. } => opening_token,
            _ => special("bos_token").or(opening_token),
        },
        eos,
        add_bos: opening_token.is_some() || add_bos == Some(true),
        closing,
        pair: pipeline::pair(&file.post_processor),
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
    let processor = Config::parse("chat_template.json", files.processor_template.as_deref().unwrap_or(b"{}"))?;
    let template = match settings.get("chat_template").or(processor.get("chat_template")) {
        Some(Value::Array(named)) => {
            named.iter().find(|entry| entry["name"] == "default").map(|entry| &entry["template"])
        }
        single => single,
    };
    Ok(template.and_then(Value::as_str).map(str::to_owned))
}

impl TokenizerFile {
    /// Transformers' BERT tokenizer prefers tokenizer_config.json's settings to its normaliser's.
    fn take_bert_settings(&mut self, settings: &Config) {
        let class = settings.get("tokenizer_class").and_then(Value::as_str).unwrap_or_default();
        if !class.starts_with("BertTokenizer") || self.normalizer["type"] != "BertNormalizer" {
            return;
        }
        for (setting, field) in [("do_lower_case", "lowercase"), ("strip_accents", "strip_accents")] {
            if let Some(flag) = settings.flag(setting) {
                self.normalizer[field] = flag.into();
            }
        }
    }

    fn pipeline(&self) -> Result<Pipeline> {
        let Model { vocab, unk_id, byte_fallback, .. } = &self.model;
        if vocab.scores.is_empty() {
            let (scheme, composes) = self.scheme()?;
            return Ok(Pipeline { scheme, composes, charsmap: Vec::new() });
        }
        let Some(unknown) = unk_id.filter(|_| *byte_fallback != Some(true)) else {
            bail!(UnsupportedTokenizer, "Unigram is supported only with an unk_id, and without byte_fallback");
        };
        let (scheme, charsmap) = pipeline::unigram(&self.normalizer, &self.pre_tokenizer, unknown)?;
        Ok(Pipeline { scheme, composes: false, charsmap })
    }

    /// For WordPiece and BPE. Also returns whether text is composed to NFC first.
    fn scheme(&self) -> Result<(Scheme, bool)> {
        let Model { r#type, vocab, unk_token, continuing_subword_prefix: prefix, .. } = &self.model;
        // Old files name no type.
        if prefix.as_deref() == Some("##") && self.model.merges.is_none() {
            let unknown = vocab.texts.iter().position(|text| Some(text) == unk_token.as_deref());
            let unknown = unknown.ok_or_else(|| error!(InvalidModel, "tokenizer.json lacks its unk_token"))?;
            return Ok((pipeline::word_piece(&self.normalizer, &self.pre_tokenizer, vocab.ids[unknown])?, false));
        }
        if let Some(kind) = r#type.as_deref().filter(|&kind| kind != "BPE") {
            bail!(
                UnsupportedTokenizer,
                "tokenizer.json holds a {kind} model; BPE, WordPiece and Unigram are supported"
            );
        }
        let suffix = &self.model.end_of_word_suffix;
        for (field, mark) in [("continuing_subword_prefix", prefix), ("end_of_word_suffix", suffix)] {
            if mark.as_deref().is_some_and(|mark| !mark.is_empty()) {
                bail!(UnsupportedTokenizer, "tokenizer.json sets {field}, which is not supported for BPE");
            }
        }
        pipeline::scheme(&self.normalizer, &self.pre_tokenizer, self.model.byte_fallback == Some(true))
    }

    fn strips(&self) -> Vec<Strip> {
        let strips = self.added_tokens.iter().flatten().map(|token| Strip {
            token: token.id,
            before: token.lstrip == Some(true),
            after: token.rstrip == Some(true),
        });
        strips.filter(|strip| strip.before || strip.after).collect()
    }

    fn tokens(&self) -> Result<(Strings, Vec<TokenKind>)> {
        let added = self.added_tokens.as_deref().unwrap_or_default();
        if let Some(token) = added.iter().find(|token| token.single_word == Some(true)) {
            bail!(UnsupportedTokenizer, "the added token {:?} matches only whole words", token.content);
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

    /// The token that the post-processor puts before a text.
    fn opening_token(&self) -> Option<&str> {
        steps(&self.post_processor, "processors")
            .iter()
            .find_map(|step| step["single"][0]["SpecialToken"]["id"].as_str().or(step["cls"][0].as_str()))
    }

    /// And the one after it.
    fn closing_token(&self) -> Option<&str> {
        steps(&self.post_processor, "processors").iter().find_map(|step| {
            let last = step["single"].as_array().and_then(|single| single.last());
            last.map_or(&step["sep"][0], |last| &last["SpecialToken"]["id"]).as_str()
        })
    }
}
