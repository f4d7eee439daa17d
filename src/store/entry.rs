//! One model in the cache. Caching is best effort: when storage fails, the load goes on without it.

use super::hash::sha256_of;
use super::hub::is_inside;
use super::{BLOCK_BYTES, Host, Listing, Manifest, Record, Shelf, checksum, is_hash};
use crate::api::EngineEvent;
use crate::error::Result;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

const FORMAT: u32 = 1;

pub fn entry_id(address: &str) -> String {
    sha256_of(address.as_bytes())[..32].to_owned()
}

pub struct Entry {
    host: Rc<dyn Host>,
    shelf: RefCell<Option<Rc<dyn Shelf>>>,
    manifest: RefCell<Manifest>,
    /// Why storage was given up.
    failure: OnceCell<String>,
    /// Whether an earlier load left something.
    pub was_resumed: bool,
    /// The load is of the model's vision tower, which must leave a complete entry as good as it found it.
    pub is_for_tower: bool,
}

impl Entry {
    /// Until it is opened, it stores nothing.
    pub fn new(host: Rc<dyn Host>, model: String, source: String) -> Self {
        // A URL may hold a secret. Only JS lists its entries, so no other host writes it down.
        let source = cfg!(target_arch = "wasm32").then_some(source);
        let manifest = RefCell::new(Manifest { version: FORMAT, model, source, ..Manifest::default() });
        Self {
            host,
            shelf: RefCell::default(),
            manifest,
            failure: OnceCell::new(),
            was_resumed: false,
            is_for_tower: false,
        }
    }

    pub async fn open(&mut self, address: &str, repository: Option<&str>, pinned: Option<&Listing>) {
        let shelf = match self.host.shelf(&entry_id(address), repository).await {
            Ok(shelf) => shelf,
            Err(error) => return self.give_up(&error.message).await,
        };
        // These become paths.
        let is_sound = |file: &Record| {
            is_hash(&file.id, 16)
                && file.revision.as_ref().is_none_or(|commit| is_hash(commit, 40) && is_inside(&file.name))
        };
        match shelf.manifest().await.filter(|found| found.version == FORMAT && found.files.iter().all(is_sound)) {
            // Another load has updated the entry, which is not this one's to undo.
            Some(found) if pinned.is_some_and(|pinned| found.listing.as_ref() != Some(pinned)) => {
                return shelf.unlock();
            }
            Some(found) => (self.manifest, self.was_resumed) = (RefCell::new(found), true),
            None => shelf.clear().await,
        }
        self.shelf = RefCell::new(Some(shelf));
    }

    pub fn shelf(&self) -> Option<Rc<dyn Shelf>> {
        self.shelf.borrow().clone()
    }

    pub fn unlock(&self) {
        self.shelf().inspect(|shelf| shelf.unlock());
    }

    /// Whether the entry has all that this load reads.
    pub fn is_complete(&self) -> bool {
        let manifest = self.manifest.borrow();
        manifest.complete && (manifest.has_tower || !self.is_for_tower)
    }

    fn holds_model(&self) -> bool {
        self.manifest.borrow().complete
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.get().cloned()
    }

    /// Lets files that were absent be looked for again.
    pub fn reopen(&self) {
        let mut manifest = self.manifest.borrow_mut();
        manifest.complete = false;
        manifest.has_tower = false;
    }

    pub fn listing(&self) -> Option<Listing> {
        self.manifest.borrow().listing.clone()
    }

    pub fn shared_listing(&self, branch: &str) -> Option<Listing> {
        self.shelf()?.shared_listing(branch)
    }

    /// Files of another revision are dropped.
    pub async fn set_listing(&self, listing: Listing) {
        if self.listing().is_some_and(|old| old.revision != listing.revision) {
            self.start_afresh().await;
        }
        self.manifest.borrow_mut().listing = Some(listing);
    }

    /// A hub that lists nothing may still name the commit of the first file.
    pub fn pin(&self, commit: Option<String>) -> Option<String> {
        let mut manifest = self.manifest.borrow_mut();
        let listing = manifest.listing.get_or_insert_default();
        listing.revision = listing.revision.take().or(commit);
        listing.revision.clone()
    }

    pub fn records(&self) -> Vec<Record> {
        self.manifest.borrow().files.clone()
    }

    pub fn record(&self, name: &str) -> Option<Record> {
        self.manifest.borrow().files.iter().find(|file| file.name == name).cloned()
    }

    /// Whether another program has left the file whole.
    pub async fn adopt(&self, record: &mut Record) -> bool {
        record.size = self.shelf().and_then(|shelf| shelf.adopt(record));
        if record.size.is_some() {
            self.note(record).await;
        }
        record.size.is_some()
    }

    /// `None` if it is absent or damaged.
    pub async fn block(&self, record: &Record, index: u64) -> Option<Vec<u8>> {
        let (bytes, sum) = self.shelf()?.block(record, index).await?;
        (bytes.len() <= BLOCK_BYTES && checksum(&bytes, index) == sum).then_some(bytes)
    }

    pub async fn store(&self, record: &Record, index: u64, bytes: &[u8]) {
        if bytes.len() == BLOCK_BYTES && self.record(&record.name).is_none() {
            self.note(record).await;
        }
        if let Some(shelf) = self.shelf() {
            self.go_on_after(shelf.store(record, index, bytes, checksum(bytes, index)).await).await;
        }
    }

    /// `branch` is set for a file of the hub's.
    pub async fn finish(&self, record: &Record, branch: Option<&str>) {
        self.note(record).await;
        if let (Some(shelf), Some(branch)) = (self.shelf(), branch) {
            self.go_on_after(shelf.share(record, branch)).await;
        }
    }

    async fn note(&self, record: &Record) {
        // A repair changes nothing here, and runs without the lock.
        if let Some(shelf) = self.shelf().filter(|_| !self.is_complete()) {
            self.manifest.borrow_mut().files.retain(|file| file.name != record.name);
            self.manifest.borrow_mut().files.push(record.clone());
            let manifest = self.manifest.borrow().clone();
            self.go_on_after(shelf.save(&manifest).await).await;
        }
    }

    pub async fn reserve(&self, bytes: u64, be_sure: bool) {
        if let Some(shelf) = self.shelf().filter(|_| bytes > 0)
            && !shelf.has_room(bytes, be_sure).await
        {
            self.give_up(&format!("storage has no room for its {} MiB", bytes.div_ceil(1 << 20))).await;
        }
    }

    pub async fn commit(&self) {
        if let Some(shelf) = self.shelf().filter(|_| !self.is_complete()) {
            let mut manifest = self.manifest.borrow().clone();
            manifest.files.retain(|file| file.size.is_some());
            *if self.is_for_tower { &mut manifest.has_tower } else { &mut manifest.complete } = true;
            // The files stay, since a stored table may be among them. The next load has only this left to do.
            if let Err(error) = shelf.save(&manifest).await {
                self.warn(&error.message);
            }
        }
        self.unlock();
    }

    pub async fn start_afresh(&self) {
        if self.is_for_tower && self.holds_model() {
            return self.drop_unfinished().await;
        }
        self.manifest.replace_with(|old| Manifest {
            version: FORMAT,
            model: old.model.clone(),
            source: old.source.clone(),
            ..Manifest::default()
        });
        if let Some(shelf) = self.shelf() {
            shelf.clear().await;
        }
    }

    async fn drop_unfinished(&self) {
        self.manifest.borrow_mut().files.retain(|file| file.size.is_some());
        let manifest = self.manifest.borrow().clone();
        if let Some(shelf) = self.shelf().filter(|_| !self.is_complete()) {
            // A record that stays costs the next load one more attempt.
            _ = shelf.save(&manifest).await;
        }
    }

    async fn go_on_after(&self, written: Result<()>) {
        if let Err(error) = written {
            self.give_up(&error.message).await;
        }
    }

    /// A complete entry whose repair failed is still worth reading.
    async fn give_up(&self, cause: &str) {
        self.warn(cause);
        if !self.holds_model() {
            self.manifest.borrow_mut().files.clear();
            if let Some(shelf) = self.shelf.take() {
                shelf.clear().await;
                shelf.unlock();
            }
        }
    }

    fn warn(&self, cause: &str) {
        if self.failure.set(cause.to_owned()).is_ok() {
            let message = format!("the model is not being cached, and will be downloaded again: {cause}");
            self.host.notify(EngineEvent::NotCached { message });
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.unlock();
    }
}
