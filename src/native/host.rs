//! Paths, downloads and the cache, natively.

use super::files::{has_room, no_room, read_failed};
use super::grammars::NativeGrammars;
use super::images::NativeImages;
use super::{cache, http};
use crate::api::{EngineEvent, EventHandler};
use crate::error::{Remedy, Result, bail, error};
use crate::sample::Grammars;
use crate::store::{GetRequest, Host, ImageDecoder, Response, Scratch, Shelf, Source, Storage};
use futures_util::future::LocalBoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use reqwest::Url;
use reqwest::header::{ACCEPT_ENCODING, HeaderMap, LOCATION, RANGE};
use reqwest::redirect::Policy;
use std::cell::OnceCell;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::rc::Rc;

const MAX_REDIRECTS: usize = 10;

/// Something on disk goes before a repository of the same name. A folder with a GGUF file may have its mmproj file too.
pub fn source(text: &str, hub: &str) -> Result<(Source, Option<Source>)> {
    // Spaces around a pasted name are dropped, unless a file really has them.
    let text = if Path::new(text).exists() { text } else { text.trim() };
    let path = Path::new(text);
    if path.is_dir() {
        let entries = path.read_dir().map_err(|cause| read_failed(cause).about(text))?;
        let names: Vec<_> = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        let prefix = path.join("").to_string_lossy().into_owned();
        let model = Source::of_folder(&prefix, &names).map_err(|error| error.about(text))?;
        let projector = model.projector_among(&prefix, &names);
        Ok((model, projector))
    } else if path.exists() {
        Ok((Source::of_file(text), None))
    } else {
        Ok((Source::parse(text, hub)?, None))
    }
}

pub struct NativeHost {
    /// Made on first use, since it reads the system's certificates.
    client: OnceCell<Result<reqwest::Client>>,
    on_event: Option<EventHandler>,
}

impl NativeHost {
    pub fn new(on_event: Option<EventHandler>) -> Self {
        Self { client: OnceCell::new(), on_event }
    }

    async fn request(&self, get: GetRequest<'_>) -> Result<Response> {
        if cache::settings::is_offline() {
            bail!(ReadFailed, "it is not in the cache, and HF_HUB_OFFLINE forbids a download");
        }
        // Some servers compress whatever they are asked.
        let make_client = || http::client(|builder| builder.gzip(true).redirect(Policy::none()));
        let client = self.client.get_or_init(make_client).clone()?;
        let failed = |cause| {
            let cause = http::describe(cause);
            error!(ReadFailed, "the download failed ({cause}); check the network and try again")
                .with_remedy(Remedy::Retry)
        };
        let mut url = Url::parse(get.url).map_err(|cause| error!(ModelNotFound, "this is not a URL: {cause}"))?;
        // Redirects are followed here, since the hub names the commit and the file's hash only in those.
        let (origin, mut from_hub, mut redirects) = (url.origin(), HeaderMap::new(), 0);
        let response = loop {
            let mut request = client.get(url.clone()).header(ACCEPT_ENCODING, "identity");
            if let Some(range) = get.range() {
                request = request.header(RANGE, range);
            }
            if let Some(token) = get.token.filter(|_| url.origin() == origin) {
                request = request.bearer_auth(token);
            }
            let response = request.send().await.map_err(failed)?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(next) = location.and_then(|location| url.join(location.to_str().ok()?).ok()) else {
                break response;
            };
            if redirects == MAX_REDIRECTS {
                bail!(ReadFailed, "the server redirects more than {MAX_REDIRECTS} times; check the address");
            }
            for name in ["x-repo-commit", "x-linked-etag"] {
                response.headers().get(name).map(|value| from_hub.insert(name, value.clone()));
            }
            (url, redirects) = (next, redirects + 1);
        };
        let mut headers = response.headers().clone();
        headers.extend(from_hub);
        Ok(Response {
            status: response.status().as_u16(),
            header: Box::new(move |name| Some(headers.get(name)?.to_str().ok()?.to_owned())),
            hides_headers: false,
            pieces: response.bytes_stream().map_ok(Vec::from).map_err(failed).boxed_local(),
        })
    }
}

impl Host for NativeHost {
    fn local(&self, path: &str) -> Result<Option<(Box<dyn Storage>, u64)>> {
        let file = match File::open(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            file => file.map_err(read_failed)?,
        };
        let size = file.metadata().map_err(read_failed)?.len();
        Ok(Some((Box::new(file), size)))
    }

    fn get<'a>(&'a self, request: GetRequest<'a>) -> LocalBoxFuture<'a, Result<Response>> {
        self.request(request).boxed_local()
    }

    fn scratch(&self) -> Result<Box<dyn Scratch>> {
        Ok(Box::new(tempfile::tempfile().map_err(no_room)?))
    }

    fn scratch_has_room(&self, bytes: u64) -> LocalBoxFuture<'_, bool> {
        std::future::ready(has_room(&std::env::temp_dir(), bytes)).boxed_local()
    }

    fn shelf<'a>(&'a self, id: &'a str, repository: Option<&'a str>) -> LocalBoxFuture<'a, Result<Rc<dyn Shelf>>> {
        let on_wait = move || self.notify(EngineEvent::waiting());
        async move { Ok(Rc::new(cache::DiskShelf::open(id, repository, on_wait).await?) as _) }.boxed_local()
    }

    fn grammars(&self) -> Box<dyn Grammars> {
        Box::new(NativeGrammars::default())
    }

    fn image_decoder(&self) -> Box<dyn ImageDecoder> {
        Box::new(NativeImages)
    }

    fn notify(&self, event: EngineEvent) {
        self.on_event.as_ref().inspect(|handler| (handler.0)(event));
    }
}
