//! The ways to name a model.

use super::gguf_choice::{choose_projector, is_gguf, model_ggufs, names_quantization};
use super::hub::{escape, is_inside, is_name, is_repository_name, unescape};
use super::location::path_on_public_hub;
use super::without_query;
use crate::error::{Result, bail};

pub const WEIGHTS: &str = "model.safetensors";
pub const INDEX: &str = "model.safetensors.index.json";
pub const ADAPTER_WEIGHTS: &str = "adapter_model.safetensors";
const MAIN: &str = "main";
/// The query of a repository's page while it shows one file's tensors.
const SHOWN_FILE: &str = "show_file_info=";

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
        /// A branch, a tag or a commit, escaped as in a URL.
        revision: String,
        quantization: Option<String>,
    },
}

impl Source {
    /// Reads `owner/repo`, `owner/repo:Q8_0`, the address of one of a repository's pages, or any other URL.
    pub fn parse(text: &str, hub: &str) -> Result<Self> {
        let text = text.trim();
        let public_path = path_on_public_hub(text);
        // Another hub may also be a plain file server, where `HUB/a/b` is a folder. So its pages need a mark.
        let is_page = |path: &&str| ["/tree/", "/blob/", SHOWN_FILE].into_iter().any(|mark| path.contains(mark));
        let other_page = text.strip_prefix(hub).and_then(|rest| rest.strip_prefix('/')).filter(is_page);
        let from_page = public_path.or(other_page).and_then(|page| Self::of_page(page, hub));
        if let Some(source) = from_page.or_else(|| Self::of_name(text)) {
            return Ok(source);
        }
        if text.starts_with("blob:") {
            return Ok(Self::Gguf(text.to_owned()));
        }
        if text.contains("://") {
            return Ok(Self::of_url(text));
        }
        match public_path {
            Some(path) => Ok(Self::of_url(&format!("{hub}/{path}"))),
            None => bail!(ModelNotFound, "{text:?} is no file or folder, and neither a URL nor a name like owner/repo"),
        }
    }

    fn repository(name: &str, revision: &str, tag: Option<&str>) -> Self {
        Self::Repository { name: name.to_owned(), revision: revision.to_owned(), quantization: tag.map(str::to_owned) }
    }

    fn of_name(text: &str) -> Option<Self> {
        let (name, tag) = split_tag(text.trim_end_matches('/'))?;
        // `folder/model.gguf` is far more likely a path that does not exist.
        (!name.ends_with(".gguf")).then(|| Self::repository(name, MAIN, tag))
    }

    /// `page` follows the hub's address: `owner/repo`, then perhaps `/tree/REVISION/FOLDER` or `/blob/REVISION/FILE`.
    fn of_page(page: &str, hub: &str) -> Option<Self> {
        let page = page.split('#').next().unwrap_or(page);
        let (path, query) = page.split_once('?').unwrap_or((page, ""));
        let mut parts = path.trim_end_matches('/').splitn(5, '/');
        let tagged_name = format!("{}/{}", parts.next()?, parts.next()?);
        let (name, tag) = split_tag(&tagged_name)?;
        let view = parts.next().unwrap_or("tree");
        let revision = parts.next().unwrap_or(MAIN);
        let inner_path = parts.next().unwrap_or_default();
        if !["tree", "blob"].contains(&view) || !is_inside(&unescape(revision)) {
            return None;
        }
        let root = format!("{hub}/{name}/resolve/{revision}/");
        let shown_file = query.split('&').find_map(|pair| pair.strip_prefix(SHOWN_FILE)).map(unescape);
        Some(match shown_file {
            Some(file) if is_gguf(&file) && is_inside(&file) => Self::Gguf(format!("{root}{}", escape(&file, b"/"))),
            _ if inner_path.is_empty() => Self::repository(name, revision, tag),
            _ if view == "blob" => Self::of_file(&format!("{root}{inner_path}")),
            // The parts of a split GGUF are kept in a folder that is named for their quantisation.
            _ if is_name(inner_path) && names_quantization(inner_path) => {
                Self::repository(name, revision, Some(inner_path))
            }
            _ => Self::Folder(format!("{root}{inner_path}/"), String::new()),
        })
    }

    fn of_url(url: &str) -> Self {
        let (path, query) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
        match Self::of_file(path) {
            Self::Folder(folder, _) => Self::Folder(folder, query.to_owned()),
            _ if is_gguf(path) => Self::Gguf(url.to_owned()),
            _ => Self::FolderOrGguf(url.to_owned()),
        }
    }

    /// One of a folder's own files stands for the folder. Anything else should be a GGUF file.
    pub fn of_file(location: &str) -> Self {
        let (folder, name) =
            location.split_at(location.rfind(['/', std::path::MAIN_SEPARATOR]).map_or(0, |slash| slash + 1));
        match name {
            "" | "config.json" | "adapter_config.json" | WEIGHTS | INDEX | ADAPTER_WEIGHTS => {
                Self::Folder(folder.to_owned(), String::new())
            }
            _ => Self::Gguf(location.to_owned()),
        }
    }

    /// A folder whose file names are known. `prefix` is what goes before them.
    pub fn of_folder(prefix: &str, names: &[String]) -> Result<Self> {
        let ggufs = model_ggufs(&names.iter().map(String::as_str).collect::<Vec<_>>());
        Ok(match (names, &ggufs[..]) {
            _ if has_safetensors(names) => Self::Folder(prefix.to_owned(), String::new()),
            (_, [only]) => Self::Gguf(format!("{prefix}{only}")),
            ([only], _) => Self::of_file(&format!("{prefix}{only}")),
            (_, []) => Self::Folder(prefix.to_owned(), String::new()),
            _ => bail!(ModelNotFound, "there are several GGUF files; choose one of {ggufs:?}"),
        })
    }

    /// The mmproj file for a GGUF file that [`Self::of_folder`] has chosen.
    pub fn projector_among(&self, prefix: &str, names: &[String]) -> Option<Self> {
        let Self::Gguf(model) = self else { return None };
        Some(Self::Gguf(format!("{prefix}{}", choose_projector(names, model.strip_prefix(prefix)?)?)))
    }

    /// One string for the whole source, which the cache knows it by.
    pub fn address(&self, hub: &str) -> String {
        match self {
            Self::Repository { name, revision, quantization: Some(tag) } => {
                format!("{hub}/{name}/resolve/{revision}/#{tag}")
            }
            Self::Repository { name, revision, .. } => format!("{hub}/{name}/resolve/{revision}/"),
            Self::Folder(prefix, suffix) => format!("{prefix}{suffix}"),
            Self::Gguf(location) | Self::FolderOrGguf(location) => location.clone(),
        }
    }

    /// A text that [`Self::parse`] reads as this source, under the same hub.
    pub fn spelling(&self, hub: &str) -> String {
        match self {
            Self::Repository { revision, .. } if revision == MAIN => self.label(),
            Self::Repository { revision, .. } => format!("{hub}/{}/tree/{revision}", self.label()),
            _ => self.address(hub),
        }
    }

    /// What replies give as `model`. It leaves out folders and queries, which may be private.
    pub fn label(&self) -> String {
        match self {
            Self::Repository { name, quantization: Some(tag), .. } => format!("{name}:{tag}"),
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

/// The name and the tag of `owner/repo` or `owner/repo:TAG`, and `None` for any other text.
fn split_tag(text: &str) -> Option<(&str, Option<&str>)> {
    let (name, tag) = text.split_once(':').map_or((text, None), |(name, tag)| (name, Some(tag)));
    (is_repository_name(name) && tag.is_none_or(is_name)).then_some((name, tag))
}

#[cfg(test)]
mod tests {
    use super::Source;

    const HUB: &str = "https://mirror.test";

    fn parse(text: &str) -> Source {
        Source::parse(text, HUB).unwrap()
    }

    #[test]
    fn every_spelling_of_a_repository_has_one_address() {
        for text in [
            "a/b",
            " a/b/\n",
            "hf.co/a/b",
            "huggingface.co/a/b/",
            "https://hf.co/a/b",
            "http://www.huggingface.co/a/b?library=transformers#usage",
            "https://huggingface.co/a/b/tree/main/",
            "https://huggingface.co/a/b?show_file_info=model.safetensors",
            "https://mirror.test/a/b/tree/main",
        ] {
            assert_eq!(parse(text), Source::repository("a/b", "main", None), "{text}");
            assert_eq!(parse(text).address(HUB), "https://mirror.test/a/b/resolve/main/");
        }
        for text in ["a/b:UD-Q4_K_XL", "hf.co/a/b:UD-Q4_K_XL", "https://huggingface.co/a/b/tree/main/UD-Q4_K_XL"] {
            assert_eq!(parse(text).address(HUB), "https://mirror.test/a/b/resolve/main/#UD-Q4_K_XL", "{text}");
        }
    }

    #[test]
    fn a_page_names_its_revision_and_its_file_or_folder() {
        assert_eq!(parse("hf.co/a/b.gguf/tree/refs%2Fpr%2F1"), Source::repository("a/b.gguf", "refs%2Fpr%2F1", None));
        for text in [
            "https://huggingface.co/a/b/tree/v2?x=1&show_file_info=Q4%2Fm.gguf",
            "https://huggingface.co/a/b/blob/v2/Q4/m.gguf",
            "hf.co/a/b/resolve/v2/Q4/m.gguf",
        ] {
            assert_eq!(parse(text), Source::Gguf(format!("{HUB}/a/b/resolve/v2/Q4/m.gguf")), "{text}");
        }
        for text in ["hf.co/a/b/tree/v2/last", "hf.co/a/b/blob/v2/last/config.json"] {
            assert_eq!(parse(text), Source::Folder(format!("{HUB}/a/b/resolve/v2/last/"), String::new()), "{text}");
        }
    }

    #[test]
    fn a_sources_spelling_names_the_same_entry() {
        for text in
            ["hf.co/a/b", "a/b:Q4_0", "hf.co/a/b/tree/v2/Q4_0", "hf.co/a/b/tree/v2/last", "http://h/m/config.json?k"]
        {
            assert_eq!(parse(&parse(text).spelling(HUB)), parse(text), "{text}");
        }
    }

    #[test]
    fn a_url_that_may_hold_files_is_read_where_it_points() {
        for text in [
            "https://mirror.test/a/b",
            "https://mirror.test/a/b/",
            "https://mirror.test/a/b.gguf",
            "https://hf.co/a/b/resolve/main/m.gguf?download=true",
            "https://huggingface.co/datasets/a/b/resolve/main/",
            "https://hf.co.test/a/b/tree/main",
        ] {
            assert!(!matches!(parse(text), Source::Repository { .. }), "{text}");
            assert_eq!(parse(text).address(HUB), text);
        }
    }
}
