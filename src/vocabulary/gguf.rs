//! A GGUF header's tokenizer.

use super::tokens::{drop_rowless, joined_merge};
use super::{Merges, Pair, Prefixes, Scheme, SpacePrefix, Spaces, SplitRule, TokenKind, Vocabulary};
use crate::error::{Result, bail};
use crate::format::Strings;
use crate::format::gguf::{Header, Value, missing, mistyped};

const TOKENS: &str = "tokenizer.ggml.tokens";
const MERGES: &str = "tokenizer.ggml.merges";

pub fn from_gguf(mut header: Header) -> Result<Vocabulary> {
    let model = model(&header)?;
    if flag(&header, "normalizer.nfkc") == Some(true) {
        bail!(UnsupportedTokenizer, "tokenizer.ggml.normalizer.nfkc is set, which is not supported");
    }
    if model == "bert" {
        return word_pieces(header);
    }
    let mut tokens = take_strings(&mut header, TOKENS)?;
    let architecture = header.string("general.architecture")?.unwrap_or_default();
    let pre = match header.string("tokenizer.ggml.pre")? {
        unnamed @ (None | Some("default")) if model == "gpt2" => implied_pre(architecture, &tokens).or(unnamed),
        named => named,
    };
    let is_llama3 = model == "gpt2" && matches!(pre, Some("llama3" | "llama-v3" | "llama-bpe" | "falcon3" | "lfm2"));
    // Gemma puts no space before a text, and Ollama's converter does not say so.
    let adds_space = flag(&header, "add_space_prefix").unwrap_or(!architecture.starts_with("gemma"));
    let scheme = match &*model {
        "gpt2" => Scheme::Bytes(if is_llama3 { SplitRule::Llama3 } else { split_rule(pre)? }),
        "llama" if adds_space => Scheme::Characters(SpacePrefix::Always),
        "llama" | "gemma4" => Scheme::Characters(SpacePrefix::Never),
        "t5" => unigram(&header)?,
        _ => bail!(
            UnsupportedTokenizer,
            "the tokenizer model {model:?} is not supported; gpt2, llama, gemma4, bert and t5 are"
        ),
    };
    // An encoder's text has a token at each end, which older converters do not record for RoBERTa.
    let is_encoder = architecture == "bert";
    // Some Gemma 4 files deny the BOS token that the model needs.
    let add_bos =
        model == "gemma4" || flag(&header, "add_bos_token").unwrap_or(model == "llama" || is_llama3 || is_encoder);
    let add_eos = flag(&header, "add_eos_token").unwrap_or(is_encoder);

    let merges = match &*model {
        "llama" | "t5" => {
            Merges::Scores(per_token(&header, "scores", tokens.len(), |score| score.float().unwrap_or(0.0))?)
        }
        _ => Merges::Ranked(take_strings(&mut header, MERGES)?.split_each(joined_merge)?),
    };
    let mut kinds = per_token(&header, "token_type", tokens.len(), |kind| match kind.count() {
        Some(2 | 3) => TokenKind::Control,
        Some(4) => TokenKind::Added,
        Some(5) => TokenKind::Unused,
        _ => TokenKind::Normal,
    })?;
    // Gemma 4's converter leaves this one a normal token.
    if let Some(eos) = tokens.iter().position(|token| token == "<eos>").filter(|_| model == "gemma4") {
        kinds[eos] = TokenKind::Control;
    }
    drop_rowless(&mut tokens, &mut kinds, header.rows("token_embd.weight").unwrap_or(usize::MAX));

    // Converters write -1 or 2^32 - 1 for a token that the model lacks.
    let known = |id: &Value| id.count().filter(|&id| id < tokens.len()).map(|id| id as u32);
    let id = |name: &str| known(header.values.get(&format!("tokenizer.ggml.{name}_token_id"))?);
    let mut stop_ids: Vec<u32> = [id("eot"), id("eom")].into_iter().flatten().collect();
    // Ollama's converter copies generation_config.json's list.
    if let Some(list) = header.values.get("tokenizer.ggml.eos_token_ids") {
        let items = (0..tokens.len()).map_while(|index| list.item(index));
        stop_ids.extend(items.filter_map(|item| known(&item)));
    }
    Ok(Vocabulary {
        kinds,
        merges,
        scheme,
        composes: flag(&header, "normalizer.nfc").unwrap_or(scheme.is_qwens()),
        charsmap: if model == "t5" { charsmap(&header)? } else { Vec::new() },
        prefixes: Prefixes::default(),
        ignore_merges: is_llama3,
        strips: Vec::new(),
        bos: id("bos"),
        eos: id("eos"),
        add_bos,
        closing: id("eos").filter(|_| add_eos),
        pair: is_encoder.then_some(Pair::ROBERTA),
        stop_ids,
        chat_template: header.string("tokenizer.chat_template")?.map(str::to_owned),
        tokens,
    })
}

/// The kind of tokenizer, as llama.cpp names it.
fn model(header: &Header) -> Result<String> {
    let named = header.string("tokenizer.ggml.model")?.ok_or_else(|| missing("tokenizer.ggml.model"))?;
    // Ollama's converter calls Gemma 4's "llama", though its scores are mere ids and its merges decide.
    let is_gemma4 = header.string("general.architecture")? == Some("gemma4") && header.values.contains_key(MERGES);
    let model = if named == "llama" && is_gemma4 { "gemma4" } else { named };
    Ok(model.to_owned())
}

/// The splitting rule of a file that names none, where its family has only one.
fn implied_pre(architecture: &str, tokens: &Strings) -> Option<&'static str> {
    let has = |text: &str| tokens.iter().any(|token| token == text);
    match architecture {
        "llama" if has("<|begin_of_text|>") && has("<|start_header_id|>") => Some("llama-bpe"),
        "qwen2" | "qwen3" | "qwen3moe" if has("<|endoftext|>") && has("<|im_start|>") => Some("qwen2"),
        _ => None,
    }
}

/// llama.cpp names Unigram after T5.
fn unigram(header: &Header) -> Result<Scheme> {
    const UNKNOWN: &str = "tokenizer.ggml.unknown_token_id";
    if flag(header, "add_space_prefix") == Some(false) {
        bail!(UnsupportedTokenizer, "tokenizer.ggml.add_space_prefix is off, which is not supported for Unigram");
    }
    let spaces = match flag(header, "remove_extra_whitespaces") {
        Some(true) => Spaces::Dropped,
        _ => Spaces::Kept { collapses: false, strips_end: false },
    };
    Ok(Scheme::Unigram { unknown: header.count(UNKNOWN)?.ok_or_else(|| missing(UNKNOWN))? as u32, spaces })
}

fn charsmap(header: &Header) -> Result<Vec<u8>> {
    const KEY: &str = "tokenizer.ggml.precompiled_charsmap";
    match header.values.get(KEY) {
        None => Ok(Vec::new()),
        // The types of unsigned and of signed bytes.
        Some(Value::Numbers(0 | 1, bytes)) => Ok(bytes.clone()),
        Some(_) => Err(mistyped(KEY, "a list of bytes")),
    }
}

fn flag(header: &Header, name: &str) -> Option<bool> {
    Some(header.values.get(&format!("tokenizer.ggml.{name}"))?.count()? != 0)
}

/// The converter marks the pieces that start a word. Only newer ones record whether text is lower-cased.
fn word_pieces(mut header: Header) -> Result<Vocabulary> {
    let spelt = take_strings(&mut header, TOKENS)?;
    let is_control = |token: &str| token.len() > 2 && token.starts_with('[') && token.ends_with(']');
    let respelt = |token: &str| match token.strip_prefix('▁') {
        Some(start) => start.to_owned(),
        None if is_control(token) => token.to_owned(),
        None => format!("##{token}"),
    };
    let tokens: Strings = spelt.iter().map(respelt).collect();
    let kind = |token: &str| match token {
        _ if token.starts_with("[unused") => TokenKind::Unused,
        _ if is_control(token) => TokenKind::Control,
        _ => TokenKind::Normal,
    };
    let id = |text: &str| {
        let id = tokens.iter().position(|token| token == text);
        id.map(|id| id as u32).ok_or_else(|| missing(&format!("the token {text}")))
    };
    let has_capital = |token: &str| !is_control(token) && token.bytes().any(|byte| byte.is_ascii_uppercase());
    let lowercases = flag(&header, "normalizer.lowercase").unwrap_or_else(|| !spelt.iter().any(has_capital));
    let strips_accents = flag(&header, "normalizer.strip_accents").unwrap_or(lowercases);
    Ok(Vocabulary {
        kinds: spelt.iter().map(kind).collect(),
        merges: Merges::Scores(Vec::new()),
        scheme: Scheme::WordPiece { lowercases, strips_accents, unknown: id("[UNK]")? },
        composes: false,
        charsmap: Vec::new(),
        prefixes: Prefixes::default(),
        strips: Vec::new(),
        ignore_merges: false,
        bos: Some(id("[CLS]")?),
        eos: None,
        add_bos: true,
        closing: Some(id("[SEP]")?),
        pair: Some(Pair::BERT),
        stop_ids: Vec::new(),
        chat_template: None,
        tokens,
    })
}

/// A list that may be absent, and then reads as zeros.
fn per_token<T>(header: &Header, name: &str, count: usize, read: impl Fn(Value) -> T) -> Result<Vec<T>> {
    let key = format!("tokenizer.ggml.{name}");
    let list = header.values.get(&key);
    if list.is_some_and(|list| list.item(count.saturating_sub(1)).is_none() || list.item(count).is_some()) {
        return Err(mistyped(&key, &format!("a list with a number for each of the {count} tokens")));
    }
    Ok((0..count).map(|id| read(list.and_then(|list| list.item(id)).unwrap_or(Value::Integer(0)))).collect())
}

fn take_strings(header: &mut Header, key: &str) -> Result<Strings> {
    match header.values.remove(key) {
        None => Err(missing(key)),
        Some(Value::Strings(strings)) => Ok(strings),
        Some(_) => Err(mistyped(key, "a list of strings")),
    }
}

fn split_rule(pre: Option<&str>) -> Result<SplitRule> {
    Ok(match pre {
        Some("gpt-2" | "roberta-bpe") => SplitRule::Gpt2,
        Some("smollm" | "refact") => SplitRule::SmolLm,
        Some("smaug-bpe" | "dbrx") => SplitRule::Llama3,
        Some("qwen2" | "deepseek-r1-qwen") => SplitRule::Qwen,
        Some("qwen35") => SplitRule::Qwen35,
        Some("gpt-4o") => SplitRule::Gpt4o,
        Some(other) => bail!(
            UnsupportedTokenizer,
            "the splitting rule {other:?} is not supported; GPT-2's, SmolLM's, GPT-4o's, Llama 3's and Qwen's are"
        ),
        None => bail!(UnsupportedTokenizer, "the file names no splitting rule (tokenizer.ggml.pre); convert it again"),
    })
}
