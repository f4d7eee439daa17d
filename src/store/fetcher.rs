//! A model's files from the network, by way of the cache.

use super::download::{Download, Network};
use super::entry::Entry;
use super::hub::{self, Repository};
use super::{Host, Listing, Record, RemoteFile, Source, choose_projector, is_url, without_query};
use crate::api::{CachePolicy, LoadOptions};
use crate::error::{Error, ErrorCode, Remedy, Result};
use crate::platform::Platform;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

/// How far a request may read past a header, where only headers are wanted.
const HEADER_WINDOW_BYTES: u64 = 2 << 20;

/// Serves one attempt at a load.
pub struct Fetcher {
    pub host: Rc<dyn Host>,
    network: Rc<Network>,
    entry: Rc<Entry>,
    repository: Option<Repository>,
    /// Why the hub's files are not known.
    listing_error: RefCell<Option<Error>>,
    /// Set if the hub has the weights only in formats that are not read.
    refusal: RefCell<Option<Error>>,
    /// Set where no weight will be read, so that weight files are asked for a window at a time.
    pub wants_headers_only: Cell<bool>,
    /// The size of the remote files of settings and tokens that have been read.
    pub small_file_bytes: Cell<u64>,
}

impl Fetcher {
    /// `pinned` is an earlier load's listing, whose revision this one has to read too.
    pub async fn new(
        source: &Source,
        options: &LoadOptions,
        host: Rc<dyn Host>,
        platform: Platform,
        pinned: Option<&Listing>,
        is_for_tower: bool,
    ) -> Self {
        let (address, network) = (source.address(options.hub()), Network::new(host.clone(), platform, options));
        let repository = Repository::of(&address, options.hub());
        let mut entry = Entry::new(host.clone(), source.label(), source.spelling(options.hub()));
        entry.is_for_tower = is_for_tower;
        if options.cache != CachePolicy::Off && is_url(&address) && !address.starts_with("blob:") {
            entry.open(&address, repository.as_ref().map(|repository| &*repository.name), pinned).await;
        }
        let fetcher = Self {
            host,
            network,
            entry: Rc::new(entry),
            repository,
            listing_error: RefCell::default(),
            refusal: RefCell::default(),
            wants_headers_only: Cell::default(),
            small_file_bytes: Cell::default(),
        };
        let updates = options.cache == CachePolicy::Update && pinned.is_none();
        match (&fetcher.repository, pinned) {
            (Some(_), Some(listing)) => fetcher.entry.set_listing(listing.clone()).await,
            (Some(repository), None) if updates || fetcher.listing().is_none_or(|listing| listing.is_local) => {
                fetcher.list(repository).await
            }
            _ => {}
        }
        if updates && fetcher.listing().is_none_or(|listing| listing.files.is_none()) {
            fetcher.drop_outdated(&address).await;
        }
        if fetcher.entry.is_complete() {
            fetcher.entry.unlock();
        }
        fetcher
    }

    async fn list(&self, repository: &Repository) {
        let listing = match repository.list(&self.network).await {
            Ok(listed) => {
                self.refusal.replace(listed.refusal);
                listed.listing
            }
            Err(error) => {
                let is_offline = !self.network.has_answered.get();
                self.listing_error.replace(Some(error));
                let known = self.listing().filter(|listing| !listing.is_local);
                known
                    .or_else(|| self.entry.shared_listing(&repository.branch).filter(|_| is_offline))
                    .unwrap_or_default()
            }
        };
        self.entry.set_listing(listing).await;
    }

    /// Empties the entry if the server has other files now. If it cannot be reached, the entry stands.
    async fn drop_outdated(&self, address: &str) {
        for record in self.entry.records() {
            let url = match &self.repository {
                Some(repository) => repository.url(&record.name, None),
                None => format!("{}{}", record.name, &address[without_query(address).len()..]),
            };
            let mut download = Download::new(self.network.clone(), url);
            match download.start().await {
                Ok(Some(_)) if download.identity.vouches_for(&record.identity) => {}
                Ok(_) => return self.entry.start_afresh().await,
                Err(_) => return,
            }
        }
        self.entry.reopen();
    }

    pub fn listing(&self) -> Option<Listing> {
        self.entry.listing()
    }

    /// The names of the repository's files, or why they are not known.
    pub fn names(&self) -> Result<Vec<String>> {
        let files = self.listing().and_then(|listing| listing.files);
        let error = || self.listing_error.borrow().clone().unwrap_or_else(hub::not_listed);
        let mut names: Vec<String> = files.ok_or_else(error)?.into_keys().collect();
        // A complete entry can open only its own files, whichever others the choice of a GGUF file would prefer.
        if self.entry.is_complete() {
            names.retain(|name| self.entry.record(name).is_some());
        }
        Ok(names)
    }

    /// The location of the repository's mmproj file for the GGUF file at `model`, if it has one.
    pub fn projector(&self, model: &str) -> Option<String> {
        let repository = self.repository.as_ref()?;
        let names: Vec<String> = self.listing()?.files?.into_keys().collect();
        Some(repository.location(choose_projector(&names, &repository.file(model)?)?))
    }

    /// An error that explains a missing file better than its name does.
    pub fn doubt(&self) -> Option<Error> {
        self.offline_error().or_else(|| self.refusal.borrow().clone())
    }

    /// Why the listing has only the files that are on this machine.
    fn offline_error(&self) -> Option<Error> {
        self.listing_error.borrow().clone().filter(|_| self.listing().is_some_and(|listing| listing.is_local))
    }

    /// `None` means that there is no such file.
    pub async fn open(&self, location: &str) -> Result<Option<RemoteFile>> {
        let listing = self.listing().unwrap_or_default();
        let on_hub = self.repository.as_ref().and_then(|repository| Some((repository, repository.file(location)?)));
        let (name, url) = match &on_hub {
            Some((repository, name)) => (name.clone(), repository.url(name, listing.revision.as_deref())),
            None => (without_query(location).to_owned(), location.to_owned()),
        };
        let (mut download, branch) = (Download::new(self.network.clone(), url), on_hub.map(|hub| hub.0.branch.clone()));
        // A commit's files cannot change, whatever the tags that its mirrors give them.
        download.is_fixed = listing.revision.is_some();
        if self.wants_headers_only.get() && !name.ends_with(".json") && !name.ends_with(".jinja") {
            download.window = Some(HEADER_WINDOW_BYTES);
        }
        if let Some(record) = self.entry.record(&name) {
            return Ok(Some(RemoteFile::new(self.entry.clone(), download, record, branch)));
        }
        let listed = listing.files.as_ref().map(|files| files.get(&name));
        if self.entry.is_complete() || listed == Some(None) {
            return Ok(None);
        }
        let id = format!("{:016x}", (self.network.platform.entropy)());
        let sha256 = listed.flatten().cloned().flatten();
        let mut record = Record { name, id, sha256, revision: listing.revision, ..Record::default() };
        if !self.entry.adopt(&mut record).await {
            let Some(hints) = download.start().await? else { return Ok(None) };
            if branch.is_some() {
                record.sha256 = record.sha256.or(hints.sha256);
                record.revision = self.entry.pin(hints.commit);
            }
            record.identity = download.identity.clone();
        }
        Ok(Some(RemoteFile::new(self.entry.clone(), download, record, branch)))
    }

    /// Gives up caching now, if files of `bytes` in all would not fit.
    pub async fn reserve(&self, bytes: u64, be_sure: bool) {
        self.entry.reserve(bytes, be_sure).await;
    }

    pub fn is_caching(&self) -> bool {
        self.entry.shelf().is_some()
    }

    /// Why the cache was wanted in vain.
    pub fn storage_failure(&self) -> Option<String> {
        self.entry.failure()
    }

    /// Whether the cache was wanted, and failed.
    pub fn gave_up_caching(&self) -> bool {
        self.entry.failure().is_some()
    }

    /// Marks the entry as a model that loads.
    pub async fn commit(&self) {
        if self.offline_error().is_none() {
            self.entry.commit().await;
        }
    }

    /// Throws away files that a load has failed on, so that they do not outlive a mended server. Returns whether
    /// fetching them again may help.
    pub async fn evict_for(&self, error: &Error) -> bool {
        use ErrorCode::*;
        let is_stale = error.remedy == Some(Remedy::Refetch);
        let is_elsewhere = matches!(
            error.code,
            ReadFailed | AccessDenied | OutOfMemory | InvalidOption | GpuFailed | GpuUnavailable | StorageFailed
        );
        if !is_stale && (is_elsewhere || self.entry.is_complete()) {
            return false;
        }
        self.entry.start_afresh().await;
        is_stale || self.entry.was_resumed
    }
}
