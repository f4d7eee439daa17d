//! Finds a source's files and reads all but the weights.

use super::reader::{Reader, small_file};
use super::shards;
use super::source::{Source, choose_gguf, without_query};
use crate::engine::fetch::{Fetcher, escape, refuse_page_link};
use crate::error::{Error, ErrorCode, Result, bail, error};
use crate::format::hugging_face::{self, Config, Modules, TextFiles, safetensors};
use crate::format::{Checkpoint, Tensor, gguf};
use crate::models;

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

pub struct Found {
    pub checkpoint: Checkpoint,
    /// Of the files that hold the weights.
    pub readers: Vec<Reader>,
    /// GGUF files are used as they are.
    pub is_safetensors: bool,
}

pub async fn find(fetcher: &Fetcher, source: &Source, hub: &str) -> Result<Found> {
    let address = source.address(hub);
    if address.starts_with(&format!("{hub}/")) {
        refuse_page_link(&address)?;
    }
    let found = match source {
        Source::Gguf(location) => read_gguf(fetcher, location).await,
        Source::Folder(prefix, suffix) => read_folder(fetcher, prefix, suffix).await,
        Source::FolderOrGguf(url) => read_folder_or_gguf(fetcher, url).await,
        Source::Repository { name, quantization } => {
            read_repository(fetcher, name, &format!("{hub}/{name}/resolve/main/"), quantization.as_deref()).await
        }
    };
    match found {
        Err(error) if error.code == ErrorCode::ModelNotFound => {
            Err(fetcher.doubt().map_or(error, |doubt| doubt.about(&source.label())))
        }
        Err(error) if error.code == ErrorCode::NotAModel => refuse_page_link(&address).and(Err(error)),
        found => found,
    }
}

async fn read_folder_or_gguf(fetcher: &Fetcher, url: &str) -> Result<Found> {
    let path = without_query(url);
    match read_folder(fetcher, &format!("{path}/"), &url[path.len()..]).await {
        // If it is no GGUF file either, the folder's error says more.
        Err(error)
            if matches!(error.code, ErrorCode::ModelNotFound | ErrorCode::NotAModel | ErrorCode::AccessDenied) =>
        {
            let found = read_gguf(fetcher, url).await;
            found.map_err(|other| if other.code == ErrorCode::ModelNotFound { error } else { other })
        }
        found => found,
    }
}

async fn read_repository(fetcher: &Fetcher, name: &str, folder: &str, quantization: Option<&str>) -> Result<Found> {
    let names = fetcher.names();
    // GGUF repositories may hold a config.json too, often a mere stub.
    let is_folder = |names: &Vec<String>| names.iter().any(|name| name == WEIGHTS || name == INDEX);
    if quantization.is_none() && names.as_ref().map_or(true, is_folder) {
        return read_folder(fetcher, folder, "").await;
    }
    let names = names.map_err(|error| error.about(name))?;
    let path = choose_gguf(&names.iter().map(String::as_str).collect::<Vec<_>>(), quantization);
    read_gguf(fetcher, &format!("{folder}{}", escape(path.map_err(|error| error.about(name))?, b"/"))).await
}

fn not_found(location: &str) -> Error {
    error!(ModelNotFound, "{} was not found; check the model's name or address", without_query(location))
}

async fn read_gguf(fetcher: &Fetcher, location: &str) -> Result<Found> {
    let (mut header, mut first) = open_gguf(fetcher, location).await?;
    let (index, count) = header.part().map_err(|error| first.blame(error))?;
    let part = async |wanted: usize| {
        let location =
            shards::gguf_part(location, wanted, count).map_err(|error| error.about(without_query(location)))?;
        let (header, mut reader) = open_gguf(fetcher, &location).await?;
        if header.part() != Ok((wanted, count)) {
            return Err(reader.blame(error!(InvalidModel, "this is not part {} of {count}", wanted + 1)));
        }
        reader.close();
        Ok((header, reader))
    };
    if count > 1 {
        first.close();
        if index > 0 {
            (header, first) = part(0).await?;
        }
    }
    // First, since an unknown architecture makes every later complaint beside the point.
    header.architecture().and_then(models::find).map_err(|error| first.blame(error))?;
    let mut readers = vec![first];
    for wanted in 1..count {
        let (more, reader) = part(wanted).await?;
        header.join(more).map_err(|error| reader.blame(error))?;
        readers.push(reader);
    }
    let checkpoint = header.into_checkpoint().map_err(|error| readers[0].blame(error))?;
    Ok(Found { checkpoint, readers, is_safetensors: false })
}

async fn open_gguf(fetcher: &Fetcher, location: &str) -> Result<(gguf::Header, Reader)> {
    let mut reader = Reader::open(fetcher, location).await?.ok_or_else(|| not_found(location))?;
    Ok((gguf_header(&mut reader).await.map_err(|error| reader.blame(error))?, reader))
}

async fn gguf_header(reader: &mut Reader) -> Result<gguf::Header> {
    if safetensors::header_length(&reader.read(0, safetensors::PROBE_BYTES).await?).is_ok() {
        bail!(
            NotAModel,
            "a safetensors file is only part of a model; load its folder, with config.json and tokenizer.json"
        );
    }
    let (mut parser, mut offset) = (gguf::Parser::default(), 0);
    loop {
        let bytes = reader.some(offset).await?;
        if let Some(header) = parser.push(bytes)? {
            return Ok(header);
        }
        if bytes.is_empty() {
            bail!(TruncatedFile, "the file is cut short: it ends inside its header, at byte {offset}; fetch it again");
        }
        offset += bytes.len() as u64;
    }
}

async fn safetensors_table(reader: &mut Reader, file: usize) -> Result<Vec<Tensor>> {
    let length = safetensors::header_length(&reader.read(0, safetensors::PROBE_BYTES).await?)?;
    reader.expect_length(length as u64)?;
    safetensors::tensors(&reader.read_exact(0, length).await?, file)
}

async fn read_folder(fetcher: &Fetcher, prefix: &str, suffix: &str) -> Result<Found> {
    let at = |name: &str| format!("{prefix}{name}{suffix}");
    let required = async |name: &str| small_file(fetcher, &at(name)).await?.ok_or_else(|| not_found(&at(name)));
    // Development servers answer any unknown path with their index page, and object stores with 403.
    let optional = async |name: &str| match small_file(fetcher, &at(name)).await {
        Err(error) if error.code == ErrorCode::AccessDenied => Ok(None),
        file => file.map(|file| file.filter(|bytes| !is_html(bytes))),
    };

    let config = Config::parse(without_query(&at("config.json")), &required("config.json").await?)?;
    models::find(config.architecture()?)?;
    let mut settings = hugging_face::settings(&config)?;
    let tokenizer_config = optional("tokenizer_config.json").await?;
    if let Some(modules) = optional("modules.json").await?.as_deref().map(Modules::parse).transpose()? {
        let pooling = required(&format!("{}/config.json", modules.pooling_folder)).await?;
        let limits = optional("sentence_bert_config.json").await?;
        settings.embedding = Some(modules.embedding(&pooling, limits.as_deref(), tokenizer_config.as_deref())?);
    }

    let (mut readers, mut tensors) = (Vec::new(), Vec::new());
    let mut single = Reader::open(fetcher, &at(WEIGHTS)).await?;
    let is_page = match &mut single {
        Some(reader) => is_html(&reader.read(0, safetensors::PROBE_BYTES).await.map_err(|error| reader.blame(error))?),
        None => false,
    };
    let index = if single.is_none() || is_page { optional(INDEX).await? } else { None };
    if let Some(index) = index {
        for name in shards::indexed_files(&index).map_err(|error| error.about(INDEX))? {
            let mut reader = Reader::open(fetcher, &at(&name)).await?.ok_or_else(|| not_found(&at(&name)))?;
            tensors.extend(safetensors_table(&mut reader, readers.len()).await.map_err(|error| reader.blame(error))?);
            reader.close();
            readers.push(reader);
        }
    } else {
        let mut reader = single.ok_or_else(|| not_found(&at(WEIGHTS)))?;
        tensors = safetensors_table(&mut reader, 0).await.map_err(|error| reader.blame(error))?;
        readers.push(reader);
    }
    hugging_face::translate(&mut tensors, &config, settings.embedding.is_some())
        .map_err(|error| readers[0].blame(error))?;

    let chat_template = optional("chat_template.jinja").await?;
    let is_multimodal = chat_template.is_none() && config.is_multimodal();
    let files = TextFiles {
        tokenizer: required("tokenizer.json").await?,
        tokenizer_config,
        generation_config: optional("generation_config.json").await?,
        processor_template: if is_multimodal { optional("chat_template.json").await? } else { None },
        chat_template,
    };
    let rows = tensors.iter().find(|tensor| tensor.name == "token_embd.weight").map_or(usize::MAX, |table| table.rows);
    let checkpoint = Checkpoint { settings, tensors, vocabulary: hugging_face::vocabulary(&files, &config, rows)? };
    Ok(Found { checkpoint, readers, is_safetensors: true })
}

fn is_html(bytes: &[u8]) -> bool {
    let start = bytes.trim_ascii_start().iter().take(9).map(u8::to_ascii_lowercase).collect::<Vec<_>>();
    start.starts_with(b"<!doctype") || start.starts_with(b"<html")
}
