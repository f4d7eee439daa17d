//! The names of the files of a model that has several.

use super::without_query;
use crate::error::{Result, bail, error};
use crate::format::parse_json;
use serde_json::Value;

const MAX_FILES: usize = 1024;

/// Of a GGUF file named like `model-00001-of-00003.gguf`: what goes before its number, and what after.
fn around_number(location: &str) -> Option<(&str, &str)> {
    let path = without_query(location);
    let start = path.len().checked_sub("00001-of-00003.gguf".len())?;
    let (number, count) = path.get(start..)?.strip_suffix(".gguf")?.split_once("-of-")?;
    let is_number = |text: &str| text.len() == 5 && text.bytes().all(|byte| byte.is_ascii_digit());
    (is_number(number) && is_number(count)).then(|| (&location[..start], &location[start + 5..]))
}

/// Where part `index` of a split GGUF is, from where any part is. Parts count from 0 here, and from 1 in their names.
pub fn gguf_part(location: &str, index: usize, count: usize) -> Result<String> {
    match around_number(location) {
        _ if count > MAX_FILES => bail!(InvalidModel, "the file claims {count} parts; the limit is {MAX_FILES}"),
        Some((before, after)) => Ok(format!("{before}{:05}{after}", index + 1)),
        None => bail!(
            ModelNotFound,
            "this is one of {count} parts of a split GGUF, and its name does not end like -00001-of-{count:05}.gguf, \
             so the others cannot be found; keep the parts' names"
        ),
    }
}

pub fn is_later_gguf_part(name: &str) -> bool {
    around_number(name).is_some_and(|(before, _)| !name[before.len()..].starts_with("00001"))
}

/// The files that model.safetensors.index.json lists.
pub fn indexed_files(index: &[u8]) -> Result<Vec<String>> {
    let index: Value = parse_json(index).map_err(|cause| error!(InvalidModel, "{cause}"))?;
    // Anything else could mean another folder or another host, in a path or in a URL.
    let is_plain = |name: &str| {
        name.ends_with(".safetensors")
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let mut files: Vec<String> = Vec::new();
    for entry in index["weight_map"].as_object().into_iter().flat_map(|map| map.values()) {
        let Some(name) = entry.as_str().filter(|&name| is_plain(name)) else {
            bail!(InvalidModel, "it names {entry}, which is not the plain name of a safetensors file beside it");
        };
        if let Err(place) = files.binary_search_by(|file| file.as_str().cmp(name)) {
            files.insert(place, name.to_owned());
        }
        if files.len() > MAX_FILES {
            bail!(InvalidModel, "it names more files than the limit of {MAX_FILES}");
        }
    }
    if files.is_empty() {
        bail!(InvalidModel, "it has no weight_map that names a file");
    }
    Ok(files)
}
