//! Finds a source's files and reads all but the weights.

use super::reader::{Opener, Reader};
use super::source::{Source, choose_gguf, without_query};
use crate::error::{Error, ErrorCode, Result, bail, error};
use crate::format::hugging_face::{self, Config, TextFiles, safetensors};
use crate::format::{Checkpoint, gguf, parse_json};
use crate::models;

/// The first guess at a GGUF header's length.
const FIRST_READ: usize = 64 << 10;

pub struct Found<'a> {
    pub checkpoint: Checkpoint,
    pub weights: Reader<'a>,
    /// GGUF files are used as they are.
    pub is_safetensors: bool,
}

pub async fn find<'a>(opener: Opener<'a>, source: &Source) -> Result<Found<'a>> {
    let is_absent = |error: &Error| error.code == ErrorCode::ModelNotFound;
    match source {
        Source::Gguf(location) => read_gguf(opener, location).await,
        Source::Folder(prefix, suffix) => read_folder(opener, prefix, suffix).await,
        Source::FolderOrGguf(url) => {
            let path = without_query(url);
            match read_folder(opener, &format!("{path}/"), &url[path.len()..]).await {
                // If it is no GGUF file either, the folder's error says more.
                Err(error)
                    if matches!(
                        error.code,
                        ErrorCode::ModelNotFound | ErrorCode::NotAModel | ErrorCode::AccessDenied
                    ) =>
                {
                    read_gguf(opener, url).await.map_err(|other| if is_absent(&other) { error } else { other })
                }
                found => found,
            }
        }
        Source::Repository { name, quantization } => {
            let folder = format!("{}/{name}/resolve/main/", opener.hub);
            let folder_error = match quantization {
                Some(_) => None,
                None => match read_folder(opener, &folder, "").await {
                    // GGUF repositories may hold a config.json too, often a mere stub.
                    Err(error) if matches!(opener.open(&format!("{folder}model.safetensors")).await, Ok(None)) => {
                        Some(error)
                    }
                    found => return found,
                },
            };
            match repository_gguf(opener, name, quantization.as_deref()).await {
                Ok(path) => read_gguf(opener, &(folder + &path)).await,
                Err(error) => Err(folder_error.unwrap_or(error.about(name))),
            }
        }
    }
}

/// The path of a GGUF file, fit for a URL.
async fn repository_gguf(opener: Opener<'_>, name: &str, quantization: Option<&str>) -> Result<String> {
    let listing = opener.small_file(&format!("{}/api/models/{name}", opener.hub)).await?;
    let listing: serde_json::Value = listing
        .and_then(|bytes| parse_json(&bytes).ok())
        .ok_or_else(|| error!(ModelNotFound, "the hub lists no such repository; check the name"))?;
    let files = listing["siblings"].as_array().into_iter().flatten();
    let path = choose_gguf(&files.filter_map(|file| file["rfilename"].as_str()).collect::<Vec<_>>(), quantization)?;
    let escaped = path.bytes().map(|byte| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-_./".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    Ok(escaped.collect())
}

fn not_found(location: &str) -> Error {
    error!(ModelNotFound, "{} was not found; check the model's name or address", without_query(location))
}

async fn read_gguf<'a>(opener: Opener<'a>, location: &str) -> Result<Found<'a>> {
    let mut weights = opener.open(location).await?.ok_or_else(|| not_found(location))?;
    let checkpoint = gguf_checkpoint(&mut weights).await.map_err(|error| weights.blame(error))?;
    Ok(Found { checkpoint, weights, is_safetensors: false })
}

async fn gguf_checkpoint(reader: &mut Reader<'_>) -> Result<Checkpoint> {
    if safetensors::header_length(reader.head(safetensors::PROBE_BYTES).await?).is_ok() {
        bail!(
            NotAModel,
            "a safetensors file is only part of a model; load its folder, with config.json and tokenizer.json"
        );
    }
    let mut length = FIRST_READ;
    loop {
        let start = reader.head(length).await?;
        if let Some(header) = gguf::Header::parse(start)? {
            // First, since an unknown architecture makes every later complaint beside the point.
            models::find(header.architecture()?)?;
            return header.into_checkpoint();
        }
        if start.len() < length {
            bail!(
                TruncatedFile,
                "the file is cut short: it ends inside its header, at byte {}; fetch it again",
                start.len()
            );
        }
        length *= 2;
    }
}

async fn read_folder<'a>(opener: Opener<'a>, prefix: &str, suffix: &str) -> Result<Found<'a>> {
    let at = |name: &str| format!("{prefix}{name}{suffix}");
    let required = async |name: &str| opener.small_file(&at(name)).await?.ok_or_else(|| not_found(&at(name)));
    // Development servers answer any unknown path with their index page, and object stores with 403.
    let optional = async |name: &str| match opener.small_file(&at(name)).await {
        Err(error) if error.code == ErrorCode::AccessDenied => Ok(None),
        file => file.map(|file| file.filter(|bytes| !is_html(bytes))),
    };

    let config = Config::parse(without_query(&at("config.json")), &required("config.json").await?)?;
    models::find(config.architecture()?)?;
    let settings = config.settings()?;
    let Some(mut weights) = opener.open(&at("model.safetensors")).await? else {
        if optional("model.safetensors.index.json").await?.is_some() {
            bail!(
                UnsupportedFormat,
                "the weights are sharded over several safetensors files; use a GGUF file of this model"
            );
        }
        return Err(not_found(&at("model.safetensors")));
    };
    let tensors = async {
        let length = safetensors::header_length(weights.head(safetensors::PROBE_BYTES).await?)?;
        weights.expect_length(length as u64).await?;
        safetensors::tensors(&weights.read_exact(0, length).await?, &config)
    };
    let tensors = tensors.await.map_err(|error| weights.blame(error))?;
    let files = TextFiles {
        tokenizer: required("tokenizer.json").await?,
        tokenizer_config: optional("tokenizer_config.json").await?,
        generation_config: optional("generation_config.json").await?,
        chat_template: optional("chat_template.jinja").await?,
    };
    let checkpoint = Checkpoint { settings, tensors, vocabulary: hugging_face::vocabulary(&files, &config)? };
    Ok(Found { checkpoint, weights, is_safetensors: true })
}

fn is_html(bytes: &[u8]) -> bool {
    let start = bytes.trim_ascii_start().iter().take(9).map(u8::to_ascii_lowercase).collect::<Vec<_>>();
    start.starts_with(b"<!doctype") || start.starts_with(b"<html")
}
