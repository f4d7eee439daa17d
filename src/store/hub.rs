//! The hub's addresses, and its list of a repository's files.

use super::download::{Download, Network};
use super::gguf_choice::is_gguf;
use super::{Listing, is_hash, without_query};
use crate::error::{Error, ErrorCode, Result, bail, error};
use crate::format::{MAX_HEADER_BYTES, parse_json};
use serde_json::Value;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Formats of weights that are not read, by a part of their files' names.
const FOREIGN_FORMATS: [(&str, &str); 6] = [
    (".onnx", "ONNX"),
    ("pytorch_model", "PyTorch pickles"),
    (".tflite", "LiteRT"),
    (".litertlm", "LiteRT-LM"),
    (".mlmodel", "Core ML"),
    ("mlc-chat-config.json", "MLC"),
];

/// What the hub tells of a repository.
pub struct Listed {
    pub listing: Listing,
    /// Set if the repository has weights only in formats that are not read.
    pub refusal: Option<Error>,
}

pub struct Repository {
    hub: String,
    pub name: String,
    /// Or a tag or a commit.
    pub branch: String,
    /// What goes before a file's path in the source's address.
    folder: String,
}

pub fn not_listed() -> Error {
    error!(ModelNotFound, "the hub lists no such repository; check the name")
}

/// Whether `text` can be an owner's name, a repository's, or a tag.
pub fn is_name(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('.')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

pub fn is_repository_name(text: &str) -> bool {
    text.split_once('/').is_some_and(|(owner, repository)| is_name(owner) && is_name(repository))
}

/// People copy the address of a file's page, which a page of another origin could not even read.
pub fn refuse_page_link(url: &str) -> Result<()> {
    let url = without_query(url);
    if url.contains("://") && url.contains("/blob/") && !url.contains("/resolve/") {
        let file = url.replacen("/blob/", "/resolve/", 1);
        bail!(NotAModel, "a /blob/ link leads to an HTML page about the file; on a hub, the file itself is at {file}");
    }
    Ok(())
}

impl Repository {
    /// Of an address like `HUB/owner/repo/resolve/BRANCH/…`.
    pub fn of(address: &str, hub: &str) -> Option<Self> {
        let path = without_query(address).strip_prefix(hub)?.strip_prefix('/')?;
        let [owner, repository, "resolve", branch, ..] = path.split('/').collect::<Vec<_>>()[..] else { return None };
        let (name, folder) = (format!("{owner}/{repository}"), format!("{hub}/{owner}/{repository}/resolve/{branch}/"));
        // Any other query may be a signature, without which the files cannot be read.
        let query = address[without_query(address).len()..].split('#').next().unwrap_or_default();
        let branch = unescape(branch);
        (is_inside(&name) && is_inside(&branch) && ["", "?download=true"].contains(&query)).then(|| Self {
            hub: hub.to_owned(),
            name,
            branch,
            folder,
        })
    }

    /// The path of a location that is in this repository.
    pub fn file(&self, location: &str) -> Option<String> {
        Some(unescape(without_query(location).strip_prefix(&self.folder)?)).filter(|path| is_inside(path))
    }

    /// The inverse of [`Self::file`].
    pub fn location(&self, path: &str) -> String {
        format!("{}{}", self.folder, escape(path, b"/"))
    }

    pub fn url(&self, path: &str, commit: Option<&str>) -> String {
        let revision = escape(commit.unwrap_or(&self.branch), b"");
        format!("{}/{}/resolve/{revision}/{}", self.hub, self.name, escape(path, b"/"))
    }

    pub async fn list(&self, network: &Rc<Network>) -> Result<Listed> {
        let api = format!("{}/api/models/{}", self.hub, self.name);
        let listed = fetch_listing(network, format!("{api}/revision/{}", escape(&self.branch, b""))).await;
        match listed {
            Err(error) if error.code == ErrorCode::ModelNotFound && self.branch == "main" => {
                fetch_listing(network, api).await
            }
            listed => listed,
        }
    }
}

async fn fetch_listing(network: &Rc<Network>, url: String) -> Result<Listed> {
    let (mut download, mut bytes) = (Download::new(network.clone(), url + "?blobs=true"), Vec::new());
    download.start().await?.ok_or_else(not_listed)?;
    while let more @ [_, ..] = &download.read(bytes.len() as u64, &bytes, MAX_HEADER_BYTES - bytes.len()).await?[..] {
        bytes.extend_from_slice(more);
    }
    let json: Value = parse_json(&bytes).map_err(|_| not_listed())?;
    let hash = |value: &Value, digits| value.as_str().filter(|text| is_hash(text, digits)).map(str::to_owned);
    let files = json["siblings"].as_array().ok_or_else(not_listed)?.iter().filter_map(|file| {
        let path = file["rfilename"].as_str().filter(|path| is_inside(path))?;
        Some((path.to_owned(), hash(&file["lfs"]["sha256"], 64)))
    });
    // `collect` would sort first, which costs the wasm kilobytes.
    let mut listed: BTreeMap<String, Option<String>> = BTreeMap::new();
    listed.extend(files);
    let refusal = refuse_foreign_weights(&listed, &json["tags"]);
    Ok(Listed { listing: Listing { revision: hash(&json["sha"], 40), files: Some(listed), is_local: false }, refusal })
}

fn refuse_foreign_weights(files: &BTreeMap<String, Option<String>>, tags: &Value) -> Option<Error> {
    if files.keys().any(|path| path.ends_with(".safetensors") || is_gguf(path)) {
        return None;
    }
    let (_, format) = FOREIGN_FORMATS.into_iter().find(|&(mark, _)| files.keys().any(|path| path.contains(mark)))?;
    let advice = match base_model(tags) {
        Some(name) => format!("it was made from {name}, so try that repository"),
        None => "look for a repository that has the model in one of those".to_owned(),
    };
    Some(error!(ModelNotFound, "it has its weights as {format}, and only safetensors and GGUF are read; {advice}"))
}

/// The hub tags a repository `base_model:owner/repo` for each model that its card names. A merge has several.
fn base_model(tags: &Value) -> Option<&str> {
    let bases = tags.as_array()?.iter().filter_map(|tag| tag.as_str()?.strip_prefix("base_model:"));
    let mut names = bases.filter(|name| is_repository_name(name));
    let first = names.next()?;
    names.next().is_none().then_some(first)
}

/// Whether a path stays in its folder, in a URL and on any disk.
pub fn is_inside(path: &str) -> bool {
    path.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains(['\\', ':', '\0']))
}

pub fn escape(text: &str, kept: &[u8]) -> String {
    let bytes = text.bytes().map(|byte| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) || kept.contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    });
    bytes.collect()
}

pub fn unescape(text: &str) -> String {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_at_checked(2).and_then(|(code, rest)| Some((u8::from_str_radix(code, 16).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend([&[byte], rest.as_bytes()].concat()),
            None => bytes.extend([b"%", piece.as_bytes()].concat()),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::Repository;

    #[test]
    fn a_path_is_decoded_and_cannot_leave_its_repository() {
        let folder = "http://h/a/b/resolve/refs%2Fpr%2F1/";
        let repository = Repository::of(folder, "http://h").unwrap();
        let file = |path: &str| repository.file(&format!("{folder}{path}"));
        assert_eq!(file("Q4/my%20m%C3%B6del.gguf?download=true").as_deref(), Some("Q4/my mödel.gguf"));
        assert_eq!(repository.url("Q4/a b", None), format!("{folder}Q4/a%20b"));
        assert_eq!(["%2E%2E/x", "a//b", "c:%5Cx", "/x"].map(file), [const { None }; 4]);
        assert!(
            ["http://h/a/b/resolve/%2E%2E/x", "http://h/a/b/resolve/main/x?sig=1", "http://hh/a/b/resolve/main/x"]
                .iter()
                .all(|address| Repository::of(address, "http://h").is_none())
        );
    }
}
