//! Which of a repository's or a folder's GGUF files is the model, judged by their names.

use super::shards::is_later_gguf_part;
use crate::error::{Result, bail};

/// The quantisations that are taken when none is asked for, best first.
const PREFERRED: [&str; 8] = ["Q8_0", "Q4_0", "F16", "BF16", "F32", "Q4_K_M", "Q5_K_M", "Q6_K"];
/// The kinds of head for speculative decoding. llama.cpp names such a file `KIND-model.gguf`.
const DRAFT_HEADS: [&str; 4] = ["mtp", "dflash", "dspark", "eagle3"];
/// Ollama's tag for whichever file is the default.
const DEFAULT_TAG: &str = "latest";

/// What a file seems to be. A model's own name may hold any word, so the others are passed over only beside a `Model`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Model,
    Draft,
    ImportanceMatrix,
}

/// How well a quantisation serves, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precision {
    FourBitsOrMore,
    Fewer,
    Unsupported,
}

pub fn is_gguf(path: &str) -> bool {
    path.to_ascii_lowercase().ends_with(".gguf")
}

pub fn names_quantization(path: &str) -> bool {
    precision(path).is_some()
}

fn words(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split(|character: char| !character.is_ascii_alphanumeric())
}

/// Reads the last word that is like `Q4`, `IQ2` or `BF16`.
fn precision(path: &str) -> Option<Precision> {
    let path = path.to_ascii_lowercase();
    words(&path).rev().find_map(|word| {
        let (family, bits) = word.split_at(word.find(|character: char| character.is_ascii_digit())?);
        let bits: u8 = bits.parse().ok()?;
        match (family, bits) {
            ("q" | "iq" | "f" | "bf" | "fp" | "mxfp", 4..) => Some(Precision::FourBitsOrMore),
            ("q" | "iq", 2 | 3) => Some(Precision::Fewer),
            ("q" | "iq" | "tq" | "mxfp", _) => Some(Precision::Unsupported),
            _ => None,
        }
    })
}

fn role(path: &str) -> Role {
    let path = path.to_ascii_lowercase();
    // With a quantisation in its name, the file is a model that was made with an importance matrix.
    if words(&path).any(|word| word == "imatrix") && !names_quantization(&path) {
        Role::ImportanceMatrix
    } else if words(&path).any(|word| word == "draft" || DRAFT_HEADS.contains(&word)) {
        Role::Draft
    } else {
        Role::Model
    }
}

/// An image projector or a draft head cannot run alone. A split model counts by its first part.
fn can_run(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_head = name.split_once('-').is_some_and(|(first_word, _)| DRAFT_HEADS.contains(&first_word));
    is_gguf(name) && !is_head && !is_projector(name) && !is_later_gguf_part(name)
}

fn is_projector(path: &str) -> bool {
    is_gguf(path) && path.rsplit('/').next().unwrap_or(path).to_ascii_lowercase().contains("mmproj")
}

/// The mmproj file for the GGUF file `model`. Where several models are kept together, it has most of that one's name.
pub fn choose_projector<'a>(paths: &'a [String], model: &str) -> Option<&'a str> {
    let is_shared = |word: &&str| !names_quantization(word) && words(model).any(|own| own == *word);
    let shared_words = |path: &str| words(path).filter(is_shared).count();
    let mut projectors: Vec<&str> = paths.iter().map(String::as_str).filter(|path| is_projector(path)).collect();
    let most = projectors.iter().map(|path| shared_words(path)).max()?;
    projectors.retain(|path| shared_words(path) == most);
    find_default(&projectors)
}

/// The GGUF files among `paths` that are models, without the files that are kept beside those.
pub fn model_ggufs<'a>(paths: &[&'a str]) -> Vec<&'a str> {
    let mut ggufs: Vec<&str> = paths.iter().copied().filter(|path| can_run(path)).collect();
    let likeliest = ggufs.iter().map(|path| role(path)).min();
    ggufs.retain(|path| Some(role(path)) == likeliest);
    ggufs
}

/// Whether `tag` is in `path`, with one of `openers` before it and one of `closers` after it, or an end of the path.
fn has_tag(path: &str, tag: &str, openers: &str, closers: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let tag = tag.to_ascii_lowercase();
    path.match_indices(tag.as_str()).any(|(start, _)| {
        let before = path[..start].chars().next_back();
        let after = path[start + tag.len()..].chars().next();
        before.is_none_or(|mark| openers.contains(mark)) && after.is_none_or(|mark| closers.contains(mark))
    })
}

fn find_tagged<'a>(paths: &[&'a str], tag: &str) -> Option<&'a str> {
    let find = |openers: &str, closers: &str| paths.iter().copied().find(|path| has_tag(path, tag, openers, closers));
    // An underscore also joins a tag's own parts, so `model_q4_0.gguf` is the weaker match.
    find("-./", "-./").or_else(|| find("_", "-."))
}

fn find_default<'a>(models: &[&'a str]) -> Option<&'a str> {
    let preferred = PREFERRED.into_iter().find_map(|tag| find_tagged(models, tag));
    preferred.or_else(|| models.iter().copied().min_by_key(|path| precision(path).unwrap_or(Precision::FourBitsOrMore)))
}

/// The repository's GGUF file in a quantisation, or else its default one.
pub fn choose_gguf<'a>(paths: &[&'a str], quantization: Option<&str>) -> Result<&'a str> {
    let models = model_ggufs(paths);
    let chosen = match quantization {
        None => find_default(&models),
        Some(DEFAULT_TAG) => find_tagged(&models, DEFAULT_TAG).or_else(|| find_default(&models)),
        Some(tag) if role(tag) == Role::Model => find_tagged(&models, tag),
        // A tag such as `draft` asks for a file that is otherwise passed over.
        Some(tag) => find_tagged(&paths.iter().copied().filter(|path| can_run(path)).collect::<Vec<_>>(), tag),
    };
    match (chosen, quantization) {
        (Some(path), _) => Ok(path),
        (None, Some(tag)) => bail!(ModelNotFound, "it has no GGUF file in {tag}; its GGUF files are {models:?}"),
        (None, None) => bail!(ModelNotFound, "it has no model.safetensors and no GGUF file"),
    }
}

#[cfg(test)]
mod tests {
    use super::{choose_gguf, choose_projector};

    #[test]
    fn a_models_projector_is_the_one_of_its_own_name() {
        let files = ["m-2B-Q4_K_M.gguf", "mmproj-m-1B-Q8_0.gguf", "mmproj-m-2B-F32.gguf", "mmproj-m-2B-F16.gguf"];
        let files = files.map(str::to_owned);
        assert_eq!(choose_projector(&files, &files[0]), Some(&*files[3]));
        assert_eq!(choose_projector(&files, "m-1B-F16.gguf").map(|name| name.contains("1B")), Some(true));
        assert_eq!(choose_projector(&files[..1], &files[0]), None);
    }

    #[test]
    fn a_projector_and_a_later_part_are_never_chosen() {
        let gemma = ["gemma-4-E2B-it-mmproj.gguf", "gemma-4-E2B_q4_0-it.gguf"];
        assert_eq!([None, Some("Q4_0")].map(|tag| choose_gguf(&gemma, tag)), [Ok(gemma[1]), Ok(gemma[1])]);
        let split = ["Q6_K/m-Q6_K-00002-of-00002.gguf", "Q6_K/m-Q6_K-00001-of-00002.gguf", "m-Q2_K.gguf"];
        assert_eq!(choose_gguf(&split, Some("q6_k")), Ok(split[1]));
    }

    #[test]
    fn a_tag_may_have_several_words_but_no_part_of_one() {
        let files = ["m-Q4_K_M.gguf", "m-UD-Q2_K_XL.gguf", "m-UD-Q4_K_XL.gguf", "m.i1-Q6_K.gguf"];
        for tag in ["UD-Q4_K_XL", "ud-q4_k_xl", "Q4_K_XL", "m-UD-Q4_K_XL.gguf"] {
            assert_eq!(choose_gguf(&files, Some(tag)), Ok(files[2]), "{tag}");
        }
        assert_eq!(choose_gguf(&files, Some("i1-Q6_K")), Ok(files[3]));
        assert_eq!(choose_gguf(&files, Some("latest")), Ok(files[0]));
        for tag in ["Q4_K", "D-Q4_K_XL", "UD-Q4_K_M"] {
            assert!(choose_gguf(&files, Some(tag)).is_err(), "{tag}");
        }
    }

    #[test]
    fn the_default_has_four_bits_if_any_file_has_and_else_a_format_that_runs() {
        let files = ["m-UD-IQ1_S.gguf", "m-UD-Q2_K_XL.gguf", "m-UD-Q4_K_XL.gguf", "m-UD-Q8_K_XL.gguf"];
        assert_eq!(choose_gguf(&files, None), Ok(files[2]));
        assert_eq!(choose_gguf(&files[..2], None), Ok(files[1]));
    }

    #[test]
    fn a_file_beside_the_model_is_passed_over() {
        let model = "m-UD-Q4_K_XL.gguf";
        for other in [
            "MTP/m-Q8_0-MTP.gguf",
            "mtp-m-Q8_0.gguf",
            "dflash-m-Q8_0.gguf",
            "m-DFlash-BF16.gguf",
            "eagle3-m-F16.gguf",
            "m-draft-Q8_0.gguf",
            "imatrix_unsloth.gguf",
            "MMPROJ-F16.gguf",
        ] {
            assert_eq!(choose_gguf(&[other, model], None), Ok(model), "{other}");
            assert!(choose_gguf(&[other, model], Some("Q8_0")).is_err(), "{other}");
        }
        assert_eq!(choose_gguf(&[model, "m-draft-Q8_0.gguf"], Some("draft")), Ok("m-draft-Q8_0.gguf"));
    }

    #[test]
    fn a_model_may_have_such_a_word_in_its_own_name() {
        for model in ["m-MTP-Q4_K_S.gguf", "m-DRAFT-0.5B-Q4_K_S.gguf", "m-Q4_K_S-imatrix.gguf"] {
            let files = ["imatrix.gguf", "mtp-m-Q8_0.gguf", model];
            assert_eq!([None, Some("Q4_K_S")].map(|tag| choose_gguf(&files, tag)), [Ok(model), Ok(model)]);
        }
    }
}
