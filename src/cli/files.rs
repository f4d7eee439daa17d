//! Streams bytes from paths and URLs.

use super::http;
use crate::engine::Source;
use crate::engine::host::{Files, Opened, Response, Storage};
use crate::error::{Error, Result, error};
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use reqwest::header::{ACCEPT_ENCODING, CONTENT_RANGE, RANGE};
use std::cell::OnceCell;
use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

const PIECE_BYTES: u64 = 1 << 20;
/// A download that is silent for this long has failed.
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// Something on disk goes before a repository of the same name.
pub fn source(text: &str, hub: &str) -> Result<Source> {
    let path = Path::new(text);
    if path.is_dir() {
        let entries = path.read_dir().map_err(|cause| read_failed(cause).about(text))?;
        let names: Vec<_> = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        Source::of_folder(&path.join("").to_string_lossy(), &names).map_err(|error| error.about(text))
    } else if path.exists() {
        Ok(Source::of_file(text))
    } else {
        Source::parse(text, hub)
    }
}

#[derive(Default)]
pub struct NativeFiles {
    /// Made on first use, since it reads the system's certificates.
    client: OnceCell<Result<reqwest::Client>>,
}

impl Files for NativeFiles {
    fn open<'a>(
        &'a self,
        location: &'a str,
        offset: u64,
        token: Option<&'a str>,
    ) -> LocalBoxFuture<'a, Result<Option<Opened>>> {
        match location.contains("://") {
            true => self.download(location, offset, token).boxed_local(),
            false => std::future::ready(open_path(location, offset)).boxed_local(),
        }
    }

    fn in_place(&self, location: &str) -> Result<Option<Box<dyn Storage>>> {
        Ok(if location.contains("://") { None } else { Some(Box::new(File::open(location).map_err(read_failed)?)) })
    }

    fn scratch(&self) -> Result<Box<dyn Storage>> {
        Ok(Box::new(tempfile::tempfile().map_err(no_room)?))
    }
}

impl Storage for File {
    fn read(&self, offset: u64, length: usize) -> LocalBoxFuture<'_, Result<Vec<u8>>> {
        let (mut file, mut bytes) = (self, Vec::with_capacity(length));
        let read = file.seek(SeekFrom::Start(offset)).and_then(|_| file.take(length as u64).read_to_end(&mut bytes));
        std::future::ready(read.map(|_| bytes).map_err(read_failed)).boxed_local()
    }

    fn append<'a>(&'a mut self, bytes: &'a [u8]) -> LocalBoxFuture<'a, Result<()>> {
        std::future::ready(self.write_all(bytes).map_err(no_room)).boxed_local()
    }
}

fn no_room(cause: std::io::Error) -> Error {
    error!(OutOfMemory, "this model keeps a table in a temporary file, which failed ({cause}); free some disk space")
}

impl NativeFiles {
    async fn download(&self, url: &str, offset: u64, token: Option<&str>) -> Result<Option<Opened>> {
        let client = self.client.get_or_init(|| http::client(|builder| builder.read_timeout(READ_TIMEOUT))).clone()?;
        let mut request = client.get(url).header(ACCEPT_ENCODING, "identity");
        if offset > 0 {
            request = request.header(RANGE, format!("bytes={offset}-"));
        }
        // reqwest drops the token on a redirect to another host.
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        let failed = |cause| {
            error!(ReadFailed, "the download failed ({}); check the network and try again", http::describe(cause))
        };
        let response = request.send().await.map_err(failed)?;
        let response = Response {
            status: response.status().as_u16(),
            content_length: response.content_length(),
            content_range: response
                .headers()
                .get(CONTENT_RANGE)
                .and_then(|range| Some(range.to_str().ok()?.to_owned())),
            pieces: response.bytes_stream().map_ok(Vec::from).map_err(failed).boxed_local(),
        };
        response.into_opened(offset)
    }
}

fn open_path(path: &str, offset: u64) -> Result<Option<Opened>> {
    let mut file = match File::open(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        file => file.map_err(read_failed)?,
    };
    let size = file.metadata().map_err(read_failed)?.len();
    // Past the end there is nothing to read, and a file system may refuse a huge offset.
    file.seek(SeekFrom::Start(offset.min(size))).map_err(read_failed)?;
    let pieces = std::iter::from_fn(move || {
        let mut piece = Vec::with_capacity(PIECE_BYTES as usize);
        (&file)
            .take(PIECE_BYTES)
            .read_to_end(&mut piece)
            .map(|count| (count > 0).then_some(piece))
            .map_err(read_failed)
            .transpose()
    });
    Ok(Some(Opened { start: offset, size: Some(size), pieces: stream::iter(pieces).boxed_local() }))
}

fn read_failed(cause: std::io::Error) -> Error {
    error!(ReadFailed, "cannot read it: {cause}")
}
