//! A Hugging Face folder.

use super::found::{Found, not_found};
use crate::error::{ErrorCode, Result, bail};
use crate::format::{Config, Tensor, parse_file, safetensors};
use crate::load::reader::{Reader, small_file};
use crate::models::{self, Architecture, Checkpoint, DENSE_TENSORS, Modules};
use crate::store::{Fetcher, INDEX, WEIGHTS, shards, without_secrets};
use crate::vocabulary::{self, PREFIXES_FILE, Prefixes, TextFiles};
use serde_json::Value;
use std::collections::BTreeSet;

async fn safetensors_table(model: &dyn Architecture, reader: &mut Reader, file: usize) -> Result<Vec<Tensor>> {
    let length = safetensors::header_length(&reader.read(0, safetensors::PROBE_BYTES).await?)?;
    reader.expect_length(length as u64)?;
    safetensors::tensors(&reader.read_exact(0, length).await?, file, &|name| models::is_needed(model, name))
}

/// One of several weight files. It is closed until its turn comes.
async fn open_part(
    fetcher: &Fetcher,
    model: &dyn Architecture,
    location: &str,
    file: usize,
) -> Result<(Reader, Vec<Tensor>)> {
    let mut reader = Reader::open(fetcher, location).await?.ok_or_else(|| not_found(location))?;
    let tensors = safetensors_table(model, &mut reader, file).await.map_err(|error| reader.blame(error))?;
    reader.close();
    Ok((reader, tensors))
}

/// The index's files that hold a tensor which `is_wanted`. The others are never opened, and so never downloaded.
fn wanted_shards(index: &[u8], is_wanted: &dyn Fn(&str) -> bool) -> Result<Vec<String>> {
    let mut files = shards::indexed_files(index).map_err(|error| error.about(INDEX))?;
    let index: Value = parse_file(INDEX, index)?;
    let mut wanted = BTreeSet::new();
    for (tensor, file) in index["weight_map"].as_object().into_iter().flatten() {
        if is_wanted(tensor) {
            wanted.insert(file.as_str().unwrap_or_default());
        }
    }
    files.retain(|file| wanted.contains(file.as_str()));
    if files.is_empty() {
        bail!(InvalidModel, "{INDEX} lists none of the text model's tensors");
    }
    Ok(files)
}

pub async fn read_folder(fetcher: &Fetcher, prefix: &str, suffix: &str) -> Result<Found> {
    let at = |name: &str| format!("{prefix}{name}{suffix}");
    let required = async |name: &str| small_file(fetcher, &at(name)).await?.ok_or_else(|| not_found(&at(name)));
    // Development servers answer any unknown path with their index page, and object stores with 403.
    let optional = async |name: &str| match small_file(fetcher, &at(name)).await {
        Err(error) if error.code == ErrorCode::AccessDenied => Ok(None),
        file => file.map(|file| file.filter(|bytes| !is_html(bytes))),
    };

    let config = Config::parse(&without_secrets(&at("config.json")), &required("config.json").await?)?;
    let model = models::find(config.model_type()?)?;
    let settings = model.read_config(config.clone())?.checked()?;
    let tokenizer_config = optional("tokenizer_config.json").await?;
    let modules = optional("modules.json").await?.as_deref().map(Modules::parse).transpose()?;
    let mut sentence_config = None;
    let mut pooled = None;
    let mut prefixes = Prefixes::default();
    if let Some(modules) = &modules {
        sentence_config = optional("sentence_bert_config.json").await?;
        let mut pooling = b"{}".to_vec();
        if let Some(folder) = &modules.pooling_folder {
            pooling = required(&format!("{folder}/config.json")).await?;
            let mut embedding = modules.embedding(&pooling)?;
            for folder in &modules.dense_folders {
                let name = format!("{folder}/config.json");
                embedding.add_dense(&name, &required(&name).await?)?;
            }
            pooled = Some(embedding);
        }
        prefixes = Prefixes::parse(optional(PREFIXES_FILE).await?.as_deref(), &pooling)?;
    }
    let mut settings = models::with_embedding(settings, pooled, &config)?;
    let embeds = settings.embedding.is_some();

    let (mut readers, mut tensors) = (Vec::new(), Vec::new());
    let mut single = Reader::open(fetcher, &at(WEIGHTS)).await?;
    let is_page = match &mut single {
        Some(reader) => is_html(&reader.read(0, safetensors::PROBE_BYTES).await.map_err(|error| reader.blame(error))?),
        None => false,
    };
    let index = if single.is_none() || is_page { optional(INDEX).await? } else { None };
    if let Some(index) = index {
        let names = wanted_shards(&index, &|tensor| models::is_worth_fetching(model, tensor, &config, embeds))?;
        for name in names {
            let (reader, own) = open_part(fetcher, model, &at(&name), readers.len()).await?;
            tensors.extend(own);
            readers.push(reader);
        }
    } else {
        let mut reader = single.ok_or_else(|| not_found(&at(WEIGHTS)))?;
        tensors = safetensors_table(model, &mut reader, 0).await.map_err(|error| reader.blame(error))?;
        readers.push(reader);
    }
    models::translate(model, &mut tensors, &config, embeds).map_err(|error| readers[0].blame(error))?;
    if pooled.is_none() {
        models::find_reranker(&mut settings, &tensors).map_err(|error| readers[0].blame(error))?;
    }
    if modules.is_some() && pooled.is_none() && !settings.reranks() {
        bail!(
            UnsupportedArchitecture,
            "modules.json lists no Pooling, and the model is not a BERT or RoBERTa reranker"
        );
    }
    if let Some(embedding) = settings.embedding.as_mut().filter(|embedding| pooled.is_some() || embedding.reranks) {
        embedding.max_tokens = models::max_tokens(sentence_config.as_deref(), tokenizer_config.as_deref())?;
    }
    for (folder, name) in modules.iter().flat_map(|modules| &modules.dense_folders).zip(DENSE_TENSORS) {
        let (reader, own) = open_part(fetcher, model, &at(&format!("{folder}/{WEIGHTS}")), readers.len()).await?;
        tensors.extend(own.into_iter().map(|tensor| Tensor { name: tensor.name.replace("linear", name), ..tensor }));
        readers.push(reader);
    }

    let chat_template = optional("chat_template.jinja").await?;
    let is_multimodal = chat_template.is_none() && config.is_multimodal();
    let files = TextFiles {
        tokenizer: required("tokenizer.json").await?,
        tokenizer_config,
        generation_config: optional("generation_config.json").await?,
        processor_template: if is_multimodal { optional("chat_template.json").await? } else { None },
        chat_template,
        sentence_config,
    };
    let rows = tensors.iter().find(|tensor| tensor.name == "token_embd.weight").map_or(usize::MAX, |table| table.rows);
    let mut vocabulary = vocabulary::from_folder(&files, &config, rows)?;
    vocabulary.prefixes = prefixes;
    vocabulary.add_bos |= model.needs_bos();
    let checkpoint = Checkpoint { settings, tensors, vocabulary };
    Ok(Found { checkpoint, readers, is_safetensors: true })
}

fn is_html(bytes: &[u8]) -> bool {
    let start = bytes.trim_ascii_start().iter().take(9).map(u8::to_ascii_lowercase).collect::<Vec<_>>();
    start.starts_with(b"<!doctype") || start.starts_with(b"<html")
}
