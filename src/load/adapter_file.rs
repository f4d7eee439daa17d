//! Reads a LoRA adapter from a PEFT folder or a GGUF file. Each has an entry of its own in the model cache.

use super::Loader;
use super::checkpoint::{not_found, open_gguf, safetensors_table};
use super::reader::{Reader, small_file};
use crate::api::CachePolicy;
use crate::error::{ErrorCode, Result, bail};
use crate::format::{Config, Tensor};
use crate::models::AdapterSettings;
use crate::reserve::reserved;
use crate::store::{ADAPTER_WEIGHTS, Fetcher, Source, choose_gguf, escape, without_query};
use std::rc::Rc;

/// An adapter's file stays in memory, for a GPU that has to be filled again.
const MAX_BYTES: u64 = 1 << 30;

pub struct AdapterFile {
    pub name: String,
    pub settings: AdapterSettings,
    pub tensors: Vec<Tensor>,
    /// The whole file of the tensors, unless only headers were wanted.
    pub bytes: Vec<u8>,
    /// 0 for one that is on this device.
    pub download_bytes: u64,
}

impl Loader {
    /// Every load begins with this, which checks its options too.
    pub(super) async fn read_adapters(&self, wants_headers_only: bool) -> Result<Rc<Vec<AdapterFile>>> {
        self.check()?;
        let mut files = Vec::new();
        for (name, loader) in &self.adapters {
            let mut loader = loader.clone();
            if self.options.cache == CachePolicy::Off {
                loader.options.cache = CachePolicy::Off;
            }
            let attempt = async |fetcher: &Fetcher| {
                fetcher.wants_headers_only.set(wants_headers_only);
                read(name, fetcher, find(fetcher, &loader.source, loader.options.hub()).await?).await
            };
            files.push(loader.fetching(None, attempt).await.map_err(|error| about_adapter(error, name))?);
        }
        Ok(Rc::new(files))
    }
}

pub fn about_adapter(error: crate::Error, name: &str) -> crate::Error {
    error.about(&format!("the adapter {name}")).with_param("adapters")
}

type Opened = (AdapterSettings, Vec<Tensor>, Reader);

async fn read(name: &str, fetcher: &Fetcher, (settings, tensors, mut reader): Opened) -> Result<AdapterFile> {
    let end = tensors.iter().map(Tensor::end).max().unwrap_or(0);
    if end > MAX_BYTES {
        bail!(UnsupportedFormat, "it is larger than the limit of 1 GiB; merge it into its base model");
    }
    reader.expect_length(end)?;
    let download_bytes = fetcher.small_file_bytes.get() + if reader.remote().is_some() { end } else { 0 };
    let mut bytes = Vec::new();
    if !fetcher.wants_headers_only.get() {
        bytes = reserved(end, "an adapter")?;
        while (bytes.len() as u64) < end {
            let length = (end as usize - bytes.len()).min(1 << 20);
            bytes.extend(reader.read_exact(bytes.len() as u64, length).await?);
        }
        reader.finish().await?;
        fetcher.commit().await;
    }
    Ok(AdapterFile { name: name.to_owned(), settings, tensors, bytes, download_bytes })
}

async fn find(fetcher: &Fetcher, source: &Source, hub: &str) -> Result<Opened> {
    match source {
        Source::Gguf(location) => from_gguf(fetcher, location).await,
        Source::Folder(prefix, suffix) => from_peft(fetcher, prefix, suffix).await,
        Source::FolderOrGguf(url) => {
            let path = without_query(url);
            match from_peft(fetcher, &format!("{path}/"), &url[path.len()..]).await {
                Err(error) if error.code == ErrorCode::ModelNotFound => from_gguf(fetcher, url).await,
                opened => opened,
            }
        }
        Source::Repository { name, revision, quantization } => {
            let folder = format!("{hub}/{name}/resolve/{revision}/");
            let names = fetcher.names().unwrap_or_default();
            if names.is_empty() || quantization.is_none() && names.iter().any(|name| name == ADAPTER_WEIGHTS) {
                return from_peft(fetcher, &folder, "").await;
            }
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            from_gguf(fetcher, &format!("{folder}{}", escape(choose_gguf(&names, quantization.as_deref())?, b"/")))
                .await
        }
    }
}

async fn from_peft(fetcher: &Fetcher, prefix: &str, suffix: &str) -> Result<Opened> {
    let [config, weights] = [AdapterSettings::PEFT_FILE, ADAPTER_WEIGHTS].map(|name| format!("{prefix}{name}{suffix}"));
    let config = small_file(fetcher, &config).await?.ok_or_else(|| not_found(&config))?;
    let settings = AdapterSettings::from_peft(Config::parse(AdapterSettings::PEFT_FILE, &config)?)?;
    let mut reader = Reader::open(fetcher, &weights).await?.ok_or_else(|| not_found(&weights))?;
    Ok((settings, safetensors_table(&mut reader, 0, &|_| true).await?, reader))
}

async fn from_gguf(fetcher: &Fetcher, location: &str) -> Result<Opened> {
    let (header, reader) = open_gguf(fetcher, location).await?;
    Ok((AdapterSettings::from_gguf(&header)?, header.needed_tensors(&|_| true)?, reader))
}
