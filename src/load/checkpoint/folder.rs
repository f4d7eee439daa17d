//! A Hugging Face folder.

use super::found::{Found, TowerFiles, not_found};
use super::weight_files::{WeightFiles, wanted_shards};
use crate::error::{ErrorCode, Result, bail};
use crate::format::{Config, safetensors};
use crate::load::reader::{Reader, small_file};
use crate::models::tower::{self, TowerCheckpoint};
use crate::models::{self, Checkpoint, DENSE_TENSORS, Embedding, Modules, Settings};
use crate::store::{Fetcher, INDEX, WEIGHTS, without_secrets};
use crate::vocabulary::{self, PREFIXES_FILE, Prefixes, TextFiles};

struct Folder<'a> {
    fetcher: &'a Fetcher,
    /// What goes before and after a file's name.
    prefix: &'a str,
    suffix: &'a str,
}

/// What sentence-transformers' files say, if the folder has them.
#[derive(Default)]
struct Sentences {
    modules: Option<Modules>,
    config: Option<Vec<u8>>,
    pooled: Option<Embedding>,
    prefixes: Prefixes,
}

pub async fn read_folder(fetcher: &Fetcher, prefix: &str, suffix: &str) -> Result<Found> {
    let folder = Folder { fetcher, prefix, suffix };
    let config = Config::parse(&without_secrets(&folder.at("config.json")), &folder.required("config.json").await?)?;
    let model = models::find(config.model_type()?)?;
    let settings = model.read_config(config.clone())?.checked()?;
    let tokenizer_config = folder.optional("tokenizer_config.json").await?;
    let Sentences { modules, config: sentence_config, pooled, prefixes } = folder.sentences().await?;
    let mut settings = models::with_embedding(settings, pooled, &config)?;
    let embeds = settings.embedding.is_some();

    let is_needed = |name: &str| models::is_needed(model, name);
    let is_worth_fetching = |name: &str| models::is_worth_fetching(model, name, &config, embeds);
    let mut files = folder.weight_files(&is_needed, &is_worth_fetching).await?;
    models::translate(model, &mut files.tensors, &config, embeds).map_err(|error| files.readers[0].blame(error))?;
    if pooled.is_none() {
        models::find_reranker(&mut settings, &files.tensors).map_err(|error| files.readers[0].blame(error))?;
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
    for (dense, name) in modules.iter().flat_map(|modules| &modules.dense_folders).zip(DENSE_TENSORS) {
        let first = files.tensors.len();
        files.add_part(fetcher, &folder.at(&format!("{dense}/{WEIGHTS}"))).await?;
        files.tensors[first..].iter_mut().for_each(|tensor| tensor.name = tensor.name.replace("linear", name));
    }
    let WeightFiles { readers, tensors, .. } = files;

    let chat_template = folder.optional("chat_template.jinja").await?;
    let is_multimodal = chat_template.is_none() && config.is_multimodal();
    let files = TextFiles {
        tokenizer: folder.required("tokenizer.json").await?,
        tokenizer_config,
        generation_config: folder.optional("generation_config.json").await?,
        processor_template: if is_multimodal { folder.optional("chat_template.json").await? } else { None },
        chat_template,
        sentence_config,
    };
    let rows = tensors.iter().find(|tensor| tensor.name == "token_embd.weight").map_or(usize::MAX, |table| table.rows);
    let mut vocabulary = vocabulary::from_folder(&files, &config, rows)?;
    vocabulary.prefixes = prefixes;
    vocabulary.add_bos |= model.needs_bos();
    let sees = config.is_multimodal() && tower::find(config.model_type()?).is_some() && tower::suits(&settings);
    let tower = sees.then(|| TowerFiles::Folder(prefix.to_owned(), suffix.to_owned()));
    let checkpoint = Checkpoint { settings, tensors, vocabulary };
    Ok(Found { checkpoint, readers, is_safetensors: true, tower })
}

/// Also returns the files that hold the tower.
pub async fn read_folder_tower(
    fetcher: &Fetcher,
    prefix: &str,
    suffix: &str,
    text: &Settings,
) -> Result<(TowerCheckpoint, Vec<Reader>)> {
    const JOINED: &str = "processor_config.json";
    const OWN: &str = "preprocessor_config.json";
    let folder = Folder { fetcher, prefix, suffix };
    let config = Config::parse("config.json", &folder.required("config.json").await?)?;
    // Transformers 5 keeps the image processor's settings with the processor's, and Transformers 4 in a file of their own.
    let joined = folder.optional(JOINED).await?.map(|bytes| Config::parse(JOINED, &bytes)).transpose()?;
    let joined = joined.unwrap_or_default();
    let mut processor = match joined.get("image_processor") {
        Some(_) => joined.section("image_processor"),
        None => Config::parse(OWN, &folder.required(OWN).await?)?,
    };
    processor.set_default("use_image_special_tokens", joined.flag("use_image_special_tokens"));
    let WeightFiles { readers, tensors, .. } =
        folder.weight_files(&tower::is_in_vision_tower, &tower::is_in_vision_tower).await?;
    Ok((TowerCheckpoint::from_folder(&config, processor, tensors, text)?, readers))
}

impl Folder<'_> {
    fn at(&self, name: &str) -> String {
        [self.prefix, name, self.suffix].concat()
    }

    async fn required(&self, name: &str) -> Result<Vec<u8>> {
        small_file(self.fetcher, &self.at(name)).await?.ok_or_else(|| not_found(&self.at(name)))
    }

    /// Development servers answer any unknown path with their index page, and object stores with 403.
    async fn optional(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match small_file(self.fetcher, &self.at(name)).await {
            Err(error) if error.code == ErrorCode::AccessDenied => Ok(None),
            file => file.map(|file| file.filter(|bytes| !is_html(bytes))),
        }
    }

    async fn sentences(&self) -> Result<Sentences> {
        let Some(modules) = self.optional("modules.json").await? else { return Ok(Sentences::default()) };
        let modules = Modules::parse(&modules)?;
        let config = self.optional("sentence_bert_config.json").await?;
        let mut pooled = None;
        let mut pooling = b"{}".to_vec();
        if let Some(folder) = &modules.pooling_folder {
            pooling = self.required(&format!("{folder}/config.json")).await?;
            let mut embedding = modules.embedding(&pooling)?;
            for folder in &modules.dense_folders {
                let name = format!("{folder}/config.json");
                embedding.add_dense(&name, &self.required(&name).await?)?;
            }
            pooled = Some(embedding);
        }
        let prefixes = Prefixes::parse(self.optional(PREFIXES_FILE).await?.as_deref(), &pooling)?;
        Ok(Sentences { modules: Some(modules), config, pooled, prefixes })
    }

    async fn weight_files<'m>(
        &self,
        is_needed: &'m dyn Fn(&str) -> bool,
        is_worth_fetching: &dyn Fn(&str) -> bool,
    ) -> Result<WeightFiles<'m>> {
        let mut files = WeightFiles { is_needed, readers: Vec::new(), tensors: Vec::new() };
        let mut single = Reader::open(self.fetcher, &self.at(WEIGHTS)).await?;
        let is_page = match &mut single {
            Some(reader) => {
                is_html(&reader.read(0, safetensors::PROBE_BYTES).await.map_err(|error| reader.blame(error))?)
            }
            None => false,
        };
        let index = if single.is_none() || is_page { self.optional(INDEX).await? } else { None };
        let Some(index) = index else {
            files.add(single.ok_or_else(|| not_found(&self.at(WEIGHTS)))?).await?;
            return Ok(files);
        };
        for name in wanted_shards(&index, is_worth_fetching)? {
            files.add_part(self.fetcher, &self.at(&name)).await?;
        }
        Ok(files)
    }
}

fn is_html(bytes: &[u8]) -> bool {
    let start = bytes.trim_ascii_start().iter().take(9).map(u8::to_ascii_lowercase).collect::<Vec<_>>();
    start.starts_with(b"<!doctype") || start.starts_with(b"<html")
}
