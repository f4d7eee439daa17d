//! Recognises what the normaliser, the pre-tokenizer and the post-processor of tokenizer.json do.

use super::{Pair, Scheme, SpacePrefix, Spaces, SplitRule};
use crate::error::{Result, bail, error};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

/// What the expressions below are made of, and the name that each piece has there.
const PIECES: [(&str, &str); 5] = [
    (r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", "CONTRACTION"),
    (r"[^\r\n\p{L}\p{N}]?", "LEADER "),
    (r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", "UPPER"),
    (r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", "LOWER"),
    (r"\s*[\r\n]+|\s+(?!\S)|\s+", "SPACES"),
];
const EXPRESSIONS: [(&str, SplitRule); 5] = [
    (r"CONTRACTION|LEADER \p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|SPACES", SplitRule::Llama3),
    // LFM2.5-8B-A1B's spelling of the same.
    (
        r"'(?i:[sdmt]|ll|ve|re)|LEADER \p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s",
        SplitRule::Llama3,
    ),
    (r"CONTRACTION|LEADER \p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|SPACES", SplitRule::Qwen),
    (r"CONTRACTION|LEADER [\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|SPACES", SplitRule::Qwen35),
    (
        r"LEADER UPPER*LOWER+CONTRACTION?|LEADER UPPER+LOWER*CONTRACTION?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|SPACES",
        SplitRule::Gpt4o,
    ),
];

/// The steps of a pipeline stage that is absent, one step, or a sequence under `key`.
pub fn steps<'a>(stage: &'a Value, key: &str) -> &'a [Value] {
    match &stage[key] {
        Value::Array(steps) => steps,
        _ if stage.is_null() => &[],
        _ => std::slice::from_ref(stage),
    }
}

/// Also returns whether text is composed to NFC first.
pub fn scheme(normalizer: &Value, pre_tokenizer: &Value, byte_fallback: bool) -> Result<(Scheme, bool)> {
    let (mut composes, mut prepends, mut marks_spaces) = (false, false, false);
    for step in steps(normalizer, "normalizers") {
        match step["type"].as_str() {
            Some("NFC") => composes = true,
            Some("Prepend") if byte_fallback && step["prepend"] == "▁" => prepends = true,
            Some("Replace") if byte_fallback && step["pattern"]["String"] == " " && step["content"] == "▁" => {
                marks_spaces = true;
            }
            _ => bail!(UnsupportedTokenizer, "the normaliser {} of tokenizer.json is not supported", step["type"]),
        }
    }
    let steps = steps(pre_tokenizer, "pretokenizers");
    let scheme = match steps {
        _ if !byte_fallback => split_rule(steps).map(Scheme::Bytes),
        // Gemma splits at spaces, once there are none left.
        _ if marks_spaces && steps.iter().all(|step| step["type"] == "Split" && step["pattern"]["String"] == " ") => {
            Some(Scheme::Characters(if prepends { SpacePrefix::Always } else { SpacePrefix::Never }))
        }
        [step] if !prepends => metaspace_prefix(step).map(Scheme::Characters),
        _ => None,
    };
    match scheme {
        Some(scheme) => Ok((scheme, composes)),
        None => bail!(
            UnsupportedTokenizer,
            "the splitting rule of tokenizer.json is none of GPT-2's, GPT-4o's, SmolLM's, Llama's, Qwen's and Gemma's: {pre_tokenizer}"
        ),
    }
}

pub fn word_piece(normalizer: &Value, pre_tokenizer: &Value, unknown: u32) -> Result<Scheme> {
    let is_usual = ["clean_text", "handle_chinese_chars"].iter().all(|step| normalizer[step] != false);
    if normalizer["type"] != "BertNormalizer" || !is_usual || pre_tokenizer["type"] != "BertPreTokenizer" {
        bail!(
            UnsupportedTokenizer,
            "WordPiece is supported only after BERT's own steps, not {normalizer} and {pre_tokenizer}"
        );
    }
    let lowercases = normalizer["lowercase"] != false;
    Ok(Scheme::WordPiece {
        lowercases,
        strips_accents: normalizer["strip_accents"].as_bool().unwrap_or(lowercases),
        unknown,
    })
}

/// Also returns the precompiled normaliser.
pub fn unigram(normalizer: &Value, pre_tokenizer: &Value, unknown: u32) -> Result<(Scheme, Vec<u8>)> {
    let mut charsmap = Vec::new();
    let mut collapses = false;
    let mut strips_end = false;
    for (index, step) in steps(normalizer, "normalizers").iter().enumerate() {
        match step["type"].as_str() {
            Some("Precompiled") if index == 0 => {
                let decoded = BASE64_STANDARD.decode(step["precompiled_charsmap"].as_str().unwrap_or_default());
                charsmap =
                    decoded.map_err(|cause| error!(InvalidModel, "tokenizer.json's precompiled_charsmap: {cause}"))?;
            }
            // After runs of spaces had become U+2581, this would no longer strip them.
            Some("Strip") if step["strip_left"] == false && !collapses => strips_end = step["strip_right"] == true,
            Some("Replace")
                if step["pattern"]["Regex"] == " {2,}" && (step["content"] == " " || step["content"] == "▁") =>
            {
                collapses = true;
            }
            _ => bail!(UnsupportedTokenizer, "the normaliser {} of tokenizer.json is not supported", step["type"]),
        }
    }
    let usual = Some(SpacePrefix::Metaspace { first: true, later: true, splits: true });
    let spaces = match steps(pre_tokenizer, "pretokenizers") {
        [split, mark] if split["type"] == "WhitespaceSplit" && metaspace_prefix(mark) == usual && !collapses => {
            Spaces::Dropped
        }
        [mark] if metaspace_prefix(mark) == usual => Spaces::Kept { collapses, strips_end },
        _ => bail!(UnsupportedTokenizer, "Unigram is supported only after XLM-RoBERTa's steps, not {pre_tokenizer}"),
    };
    Ok((Scheme::Unigram { unknown, spaces }, charsmap))
}

/// `None` if two texts are joined in any other way.
pub fn pair(post_processor: &Value) -> Option<Pair> {
    steps(post_processor, "processors").iter().find_map(|step| match step["type"].as_str()? {
        "BertProcessing" => Some(Pair::BERT),
        "RobertaProcessing" => Some(Pair::ROBERTA),
        _ => pair_of_template(step),
    })
}

/// Spells each piece as a text's letter, `[` for the opening token or `]` for the closing one, and then its token type.
fn pair_of_template(template: &Value) -> Option<Pair> {
    let single = &template["single"];
    let mut spelt = String::new();
    for piece in template["pair"].as_array()? {
        let token = &piece["SpecialToken"];
        let (name, token_type) = match piece["Sequence"]["id"].as_str() {
            Some(letter) => (letter, &piece["Sequence"]["type_id"]),
            None if token["id"] == single[0]["SpecialToken"]["id"] => ("[", &token["type_id"]),
            None if token["id"] == single[2]["SpecialToken"]["id"] => ("]", &token["type_id"]),
            None => return None,
        };
        spelt += &format!("{name}{token_type}");
    }
    match &*spelt {
        "[0A0]0B1]1" => Some(Pair::BERT),
        "[0A0]0B0]0" => Some(Pair { has_types: false, ..Pair::BERT }),
        // Transformers gives these models no token types, whatever the template says.
        "[0A0]0]0B0]0" | "[0A0]0]0B1]1" | "[0A0]0]1B1]1" => Some(Pair::ROBERTA),
        _ => None,
    }
}

fn split_rule(steps: &[Value]) -> Option<SplitRule> {
    let (bytes, before) = steps.split_last()?;
    if bytes["type"] != "ByteLevel" || bytes["add_prefix_space"] == true {
        return None;
    }
    match (before, bytes["use_regex"] != false) {
        ([], true) => Some(SplitRule::Gpt2),
        ([digits], true) if digits["individual_digits"] == true => Some(SplitRule::SmolLm),
        // The expressions match all of a text, so to drop what they do not match is to drop nothing.
        ([split], false) if split["behavior"] == if split["invert"] == true { "Removed" } else { "Isolated" } => {
            let spelt =
                |short: &str| PIECES.iter().fold(short.to_owned(), |text, (piece, name)| text.replace(name, piece));
            EXPRESSIONS.into_iter().find(|(short, _)| split["pattern"]["Regex"] == spelt(short)).map(|(_, rule)| rule)
        }
        _ => None,
    }
}

/// The older form has `add_prefix_space` where the newer has `prepend_scheme`.
fn metaspace_prefix(step: &Value) -> Option<SpacePrefix> {
    if step["type"] != "Metaspace" || step["replacement"] != "▁" {
        return None;
    }
    let splits = step["split"] != false;
    Some(match step["prepend_scheme"].as_str() {
        _ if step["add_prefix_space"] == false => SpacePrefix::Metaspace { first: false, later: false, splits },
        Some("never") => SpacePrefix::Metaspace { first: false, later: false, splits },
        Some("first") => SpacePrefix::Metaspace { first: true, later: false, splits },
        _ => SpacePrefix::Metaspace { first: true, later: true, splits },
    })
}
