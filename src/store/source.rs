//! The ways to name a model.

use super::shards::is_later_gguf_part;
use super::without_query;
use crate::api::DEFAULT_HUB;
use crate::error::{Result, bail};

pub const WEIGHTS: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";

/// A location is a URL, a path, or the name of a file that a page handed in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Gguf(String),
    /// A Hugging Face folder; a file's location is the first string, its name, and the second.
    Folder(String, String),
    /// A URL that does not show which of the two it is.
    FolderOrGguf(String),
    Repository {
        name: String,
        quantization: Option<String>,
    },
}

impl Source {
    /// Reads a URL, `owner/repo` or `owner/repo:Q8_0`.
    pub fn parse(text: &str, hub: &str) -> Result<Self> {
        let text = text.trim();
        let is_name = |part: &str| {
            !part.is_empty()
                && !part.starts_with('.')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let on_hub = text.strip_prefix(hub).and_then(|rest| rest.strip_prefix('/')).filter(|_| hub == DEFAULT_HUB);
        let short = on_hub.map_or(text, |rest| rest.trim_end_matches('/').trim_end_matches("/tree/main"));
        let (name, quantization) = short.split_once(':').map_or((short, None), |(name, tag)| (name, Some(tag)));
        let is_repository = name.split_once('/').is_some_and(|(owner, repo)| is_name(owner) && is_name(repo));
        if is_repository && quantization.is_none_or(is_name) && !name.ends_with(".gguf") {
            return Ok(Self::Repository { name: name.to_owned(), quantization: quantization.map(str::to_owned) });
        }
        if text.starts_with("blob:") {
            return Ok(Self::Gguf(text.to_owned()));
        }
        if !text.contains("://") {
            bail!(ModelNotFound, "{text:?} is no file or folder, and neither a URL nor a name like owner/repo");
        }
        let (path, query) = text.split_at(text.find(['?', '#']).unwrap_or(text.len()));
        Ok(match Self::of_file(path) {
            Self::Folder(folder, _) => Self::Folder(folder, query.to_owned()),
            _ if is_gguf(path) => Self::Gguf(text.to_owned()),
            _ => Self::FolderOrGguf(text.to_owned()),
        })
    }

    /// One of a folder's own files stands for the folder. Anything else should be a GGUF file.
    pub fn of_file(location: &str) -> Self {
        let (folder, name) =
            location.split_at(location.rfind(['/', std::path::MAIN_SEPARATOR]).map_or(0, |slash| slash + 1));
        match name {
            "" | "config.json" | WEIGHTS | INDEX => Self::Folder(folder.to_owned(), String::new()),
            _ => Self::Gguf(location.to_owned()),
        }
    }

    /// A folder whose file names are known. `prefix` is what goes before them.
    pub fn of_folder(prefix: &str, names: &[String]) -> Result<Self> {
        let ggufs: Vec<_> = names.iter().filter(|name| is_model_gguf(name)).collect();
        Ok(match (names, &ggufs[..]) {
            _ if has_safetensors(names) => Self::Folder(prefix.to_owned(), String::new()),
            (_, [only]) => Self::Gguf(format!("{prefix}{only}")),
            ([only], _) => Self::of_file(&format!("{prefix}{only}")),
            (_, []) => Self::Folder(prefix.to_owned(), String::new()),
            _ => bail!(ModelNotFound, "there are several GGUF files; choose one of {ggufs:?}"),
        })
    }

    /// One string for the whole source, which the cache knows it by.
    pub fn address(&self, hub: &str) -> String {
        match self {
            Self::Repository { name, quantization: Some(tag) } => format!("{hub}/{name}/resolve/main/#{tag}"),
            Self::Repository { name, .. } => format!("{hub}/{name}/resolve/main/"),
            Self::Folder(prefix, suffix) => format!("{prefix}{suffix}"),
            Self::Gguf(location) | Self::FolderOrGguf(location) => location.clone(),
        }
    }

    /// What replies give as `model`. It leaves out folders and queries, which may be private.
    pub fn label(&self) -> String {
        match self {
            Self::Repository { name, quantization: Some(tag) } => format!("{name}:{tag}"),
            Self::Repository { name, .. } => name.clone(),
            Self::Gguf(location) | Self::Folder(location, _) | Self::FolderOrGguf(location) => {
                let path = without_query(location).trim_end_matches(['/', '\\']).trim_end_matches("/resolve/main");
                path.rsplit(['/', '\\']).next().filter(|name| !name.is_empty()).unwrap_or("model").to_owned()
            }
        }
    }
}

pub fn has_safetensors(names: &[String]) -> bool {
    names.iter().any(|name| name == WEIGHTS || name == INDEX)
}

fn is_gguf(path: &str) -> bool {
    path.to_ascii_lowercase().ends_with(".gguf")
}

/// Repositories keep image projectors and draft heads beside their models. A split model counts by its first part.
fn is_model_gguf(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    is_gguf(name) && !name.contains("mmproj") && !name.starts_with("mtp-") && !is_later_gguf_part(name)
}

/// The repository's GGUF file in a quantisation, or else in the first of a few good ones.
pub fn choose_gguf<'a>(paths: &[&'a str], quantization: Option<&str>) -> Result<&'a str> {
    let ggufs: Vec<&str> = paths.iter().copied().filter(|path| is_model_gguf(path)).collect();
    let tagged = |tag: &str| {
        let has_tag = |path: &&str| path.split(['-', '.', '/']).any(|word| word.eq_ignore_ascii_case(tag));
        let suffix = format!("_{tag}").to_ascii_lowercase();
        let ends_in_tag = |path: &&str| path.to_ascii_lowercase().split(['-', '.']).any(|word| word.ends_with(&suffix));
        ggufs.iter().copied().find(has_tag).or_else(|| ggufs.iter().copied().find(ends_in_tag))
    };
    let chosen = match quantization {
        Some(tag) => tagged(tag),
        None => ["Q8_0", "Q4_0", "F16", "BF16", "F32", "Q4_K_M", "Q5_K_M", "Q6_K"]
            .into_iter()
            .find_map(tagged)
            .or(ggufs.first().copied()),
    };
    match chosen {
        Some(path) => Ok(path),
        None if ggufs.is_empty() && quantization.is_none() => {
            bail!(ModelNotFound, "it has no model.safetensors and no GGUF file")
        }
        None => bail!(
            ModelNotFound,
            "it has no GGUF file in {}; its GGUF files are {ggufs:?}",
            quantization.unwrap_or_default()
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::choose_gguf;

    #[test]
    fn a_projector_and_a_later_part_are_never_chosen() {
        let gemma = ["gemma-4-E2B-it-mmproj.gguf", "gemma-4-E2B_q4_0-it.gguf"];
        assert_eq!([None, Some("Q4_0")].map(|tag| choose_gguf(&gemma, tag)), [Ok(gemma[1]), Ok(gemma[1])]);
        let split = ["Q6_K/m-Q6_K-00002-of-00002.gguf", "Q6_K/m-Q6_K-00001-of-00002.gguf", "m-Q2_K.gguf"];
        assert_eq!(choose_gguf(&split, Some("q6_k")), Ok(split[1]));
    }
}
