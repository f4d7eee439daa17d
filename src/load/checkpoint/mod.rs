//! Finds a source's files and reads all but the weights.

mod folder;
mod found;
mod gguf;
mod weight_files;

use crate::error::{ErrorCode, Result};
use crate::store::{Fetcher, Source, choose_gguf, escape, has_safetensors, refuse_page_link, without_query};
use folder::read_folder;
pub use folder::read_folder_tower;
pub use found::{Found, TowerFiles, not_found};
pub use gguf::open_gguf;
use gguf::read_gguf;
pub use weight_files::safetensors_table;

pub async fn find(fetcher: &Fetcher, source: &Source, hub: &str) -> Result<Found> {
    let address = source.address(hub);
    if address.starts_with(&format!("{hub}/")) {
        refuse_page_link(&address)?;
    }
    let found = match source {
        Source::Gguf(location) => read_gguf(fetcher, location).await,
        Source::Folder(prefix, suffix) => read_folder(fetcher, prefix, suffix).await,
        Source::FolderOrGguf(url) => read_folder_or_gguf(fetcher, url).await,
        Source::Repository { name, revision, quantization } => {
            read_repository(fetcher, name, &format!("{hub}/{name}/resolve/{revision}/"), quantization.as_deref()).await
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
    if quantization.is_none() && names.as_deref().map_or(true, has_safetensors) {
        return read_folder(fetcher, folder, "").await;
    }
    let names = names.map_err(|error| error.about(name))?;
    let path = choose_gguf(&names.iter().map(String::as_str).collect::<Vec<_>>(), quantization);
    read_gguf(fetcher, &format!("{folder}{}", escape(path.map_err(|error| error.about(name))?, b"/"))).await
}
