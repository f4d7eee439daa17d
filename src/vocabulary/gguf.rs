//! A GGUF header's tokenizer.

use super::tokens::joined_merge;
use super::{Merges, Scheme, SpacePrefix, SplitRule, TokenKind, Vocabulary};
use crate::error::{Result, bail};
use crate::format::Strings;
use crate::format::gguf::{Header, Value, missing, mistyped};

pub fn from_gguf(mut header: Header) -> Result<Vocabulary> {
    let model = header.string("tokenizer.ggml.model")?.ok_or_else(|| missing("tokenizer.ggml.model"))?.to_owned();
    if model == "bert" {
        return word_pieces(header);
    }
    let pre = header.string("tokenizer.ggml.pre")?;
    let is_llama3 = model == "gpt2" && matches!(pre, Some("llama3" | "llama-v3" | "llama-bpe" | "falcon3"));
    let flag = |name: &str| header.values.get(&format!("tokenizer.ggml.{name}")).and_then(Value::count);
    let scheme = match &*model {
        "gpt2" => Scheme::Bytes(if is_llama3 { SplitRule::Llama3 } else { split_rule(pre)? }),
        "llama" if flag("add_space_prefix") != Some(0) => Scheme::Characters(SpacePrefix::Always),
        "llama" | "gemma4" => Scheme::Characters(SpacePrefix::Never),
        _ => bail!(
            UnsupportedTokenizer,
            "the tokenizer model {model:?} is not supported; gpt2, llama, gemma4 and bert are"
        ),
    };
    // Some Gemma 4 files deny the BOS token that the model needs.
    let add_bos = model == "gemma4" || flag("add_bos_token").map_or(model == "llama" || is_llama3, |flag| flag != 0);

    let add_eos = flag("add_eos_token") == Some(1);

    let tokens = take_strings(&mut header, "tokenizer.ggml.tokens")?;
    let merges = match &*model {
        "llama" => Merges::Scores(per_token(&header, "scores", tokens.len(), |score| score.float().unwrap_or(0.0))?),
        _ => Merges::Ranked(take_strings(&mut header, "tokenizer.ggml.merges")?.split_each(joined_merge)?),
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
    // Converters write -1 or 2^32 - 1 for a token that the model lacks.
    let id = |name: &str| {
        let id = header.values.get(&format!("tokenizer.ggml.{name}_token_id"))?.count()?;
        (id < tokens.len()).then_some(id as u32)
    };
    Ok(Vocabulary {
        kinds,
        merges,
        scheme,
        composes: scheme == Scheme::Bytes(SplitRule::Qwen),
        ignore_merges: is_llama3,
        strips: Vec::new(),
        bos: id("bos"),
        eos: id("eos"),
        add_bos,
        closing: id("eos").filter(|_| add_eos),
        stop_ids: [id("eot"), id("eom")].into_iter().flatten().collect(),
        chat_template: header.string("tokenizer.chat_template")?.map(str::to_owned),
        tokens,
    })
}

/// The converter marks the pieces that start a word, and does not record whether text is lower-cased.
fn word_pieces(mut header: Header) -> Result<Vocabulary> {
    let spelt = take_strings(&mut header, "tokenizer.ggml.tokens")?;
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
    let lowercases =
        spelt.iter().all(|token| is_control(token) || !token.bytes().any(|byte| byte.is_ascii_uppercase()));
    Ok(Vocabulary {
        kinds: spelt.iter().map(kind).collect(),
        merges: Merges::Scores(Vec::new()),
        scheme: Scheme::WordPiece { lowercases, strips_accents: lowercases, unknown: id("[UNK]")? },
        composes: false,
        strips: Vec::new(),
        ignore_merges: false,
        bos: Some(id("[CLS]")?),
        eos: None,
        add_bos: true,
        closing: Some(id("[SEP]")?),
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
        Some("gpt-2") => SplitRule::Gpt2,
        Some("smollm") => SplitRule::SmolLm,
        Some("smaug-bpe" | "dbrx") => SplitRule::Llama3,
        Some("qwen2" | "deepseek-r1-qwen") => SplitRule::Qwen,
        Some(other) => bail!(
            UnsupportedTokenizer,
            "the splitting rule {other:?} is not supported; GPT-2's, SmolLM's, Llama 3's and Qwen's are"
        ),
        None => bail!(UnsupportedTokenizer, "the file names no splitting rule (tokenizer.ggml.pre); convert it again"),
    })
}
