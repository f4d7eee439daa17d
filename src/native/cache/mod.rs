//! The cache on disk. A file of the hub's moves to huggingface_hub's folder once it is whole; its checksums, and all
//! else, stay in a folder of ours beside that one.

pub mod settings;
mod shared;

use super::files::{has_room, read_at, read_failed};
use crate::error::{Error, Result, error};
use crate::store::{BLOCK_BYTES, Listing, MANIFEST, Manifest, Record, Shelf, Storage, checksum};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use shared::SharedRepository;
use std::cell::{Cell, OnceCell};
use std::fs::{self, File, TryLockError};
use std::future::ready;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

/// A wait that blocked could not be cancelled.
const LOCK_POLL: Duration = Duration::from_millis(50);
/// A load from the cache holds the lock too, but not for this long.
const BRIEF_WAIT: Duration = Duration::from_millis(500);

pub struct DiskShelf {
    folder: PathBuf,
    shared: Option<SharedRepository>,
    lock: Cell<Option<File>>,
}

fn write_failed(cause: io::Error) -> Error {
    error!(ReadFailed, "cannot write to the cache ({cause}); HF_HOME says where it is")
}

fn open_to_write(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(path)
}

fn write_at(path: &Path, offset: u64, bytes: &[u8]) -> io::Result<File> {
    let mut file = open_to_write(path)?;
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes).map(|()| file)
}

/// Calls `on_wait` once, if another load holds the lock for more than a moment.
async fn acquire(lock: &File, on_wait: impl Fn()) {
    let start = Instant::now();
    let mut has_told = false;
    while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
        if !has_told && start.elapsed() > BRIEF_WAIT {
            on_wait();
            has_told = true;
        }
        tokio::time::sleep(LOCK_POLL).await;
    }
}

impl DiskShelf {
    pub async fn open(id: &str, repository: Option<&str>, on_wait: impl Fn()) -> Result<Self> {
        let home = settings::home().ok_or_else(|| error!(ReadFailed, "there is no home folder; set HF_HOME"))?;
        let entries = home.join("samebit").join("v1");
        // A cache that cannot be written can still be read.
        let lock = fs::create_dir_all(&entries).and_then(|()| open_to_write(&entries.join(format!("{id}.lock")))).ok();
        if let Some(lock) = &lock {
            acquire(lock, on_wait).await;
        }
        let shared = settings::hub_cache().zip(repository).map(|(cache, name)| SharedRepository::new(&cache, name));
        Ok(Self { folder: entries.join(id), shared, lock: Cell::new(lock) })
    }

    fn own(&self, file: &Record) -> PathBuf {
        self.folder.join(&file.id)
    }

    fn sums(&self, file: &Record) -> PathBuf {
        self.own(file).with_extension("sums")
    }

    fn shared(&self, file: &Record) -> Option<PathBuf> {
        Some(self.shared.as_ref()?.file(file.revision.as_ref()?, &file.name))
    }

    fn open_data(&self, file: &Record) -> io::Result<File> {
        File::open(self.own(file)).or_else(|cause| File::open(self.shared(file).ok_or(cause)?))
    }

    fn read_block(&self, file: &Record, index: u64) -> Option<(Vec<u8>, u64)> {
        let sum = read_at(&File::open(self.sums(file)).ok()?, 8 * index, 8).ok()?.try_into().ok()?;
        let bytes = read_at(&self.open_data(file).ok()?, index * BLOCK_BYTES as u64, BLOCK_BYTES).ok()?;
        Some((bytes, u64::from_le_bytes(sum)))
    }

    fn write_block(&self, file: &Record, index: u64, bytes: &[u8], sum: u64) -> io::Result<()> {
        let (own, offset) = (self.own(file), index * BLOCK_BYTES as u64);
        fs::create_dir_all(&self.folder)?;
        // A repair works on a copy, since other programs take whatever is in their folder for whole.
        if let Some(shared) = self.shared(file).filter(|shared| shared.exists() && !own.exists()) {
            io::copy(&mut File::open(shared)?, &mut open_to_write(&own)?)?;
        }
        let data = write_at(&own, offset, bytes)?;
        if bytes.len() < BLOCK_BYTES {
            data.set_len(offset + bytes.len() as u64)?;
        }
        write_at(&self.sums(file), 8 * index, &sum.to_le_bytes()).map(drop)
    }

    /// Returns the file's size.
    fn write_sums(&self, file: &Record) -> io::Result<u64> {
        let (data, mut sums) = (self.open_data(file)?, Vec::new());
        let size = data.metadata()?.len();
        for index in 0..=size / BLOCK_BYTES as u64 {
            sums.extend(checksum(&read_at(&data, index * BLOCK_BYTES as u64, BLOCK_BYTES)?, index).to_le_bytes());
        }
        fs::create_dir_all(&self.folder).and_then(|()| fs::write(self.sums(file), sums)).map(|()| size)
    }

    fn write_manifest(&self, manifest: &Manifest) -> io::Result<()> {
        let draft = self.folder.join(MANIFEST).with_extension("new");
        fs::create_dir_all(&self.folder)?;
        fs::write(&draft, serde_json::to_vec(manifest)?)?;
        fs::rename(draft, self.folder.join(MANIFEST))
    }
}

impl Shelf for DiskShelf {
    fn manifest(&self) -> LocalBoxFuture<'_, Option<Manifest>> {
        ready(fs::read(self.folder.join(MANIFEST)).ok().and_then(|json| serde_json::from_slice(&json).ok()))
            .boxed_local()
    }

    fn save<'a>(&'a self, manifest: &'a Manifest) -> LocalBoxFuture<'a, Result<()>> {
        ready(self.write_manifest(manifest).map_err(write_failed)).boxed_local()
    }

    fn block<'a>(&'a self, file: &'a Record, index: u64) -> LocalBoxFuture<'a, Option<(Vec<u8>, u64)>> {
        ready(self.read_block(file, index)).boxed_local()
    }

    fn store<'a>(&'a self, file: &'a Record, index: u64, bytes: &'a [u8], sum: u64) -> LocalBoxFuture<'a, Result<()>> {
        ready(self.write_block(file, index, bytes, sum).map_err(write_failed)).boxed_local()
    }

    fn storage(self: Rc<Self>, file: &Record) -> Box<dyn Storage> {
        Box::new(CachedFile { shelf: self, record: file.clone(), file: OnceCell::new() })
    }

    fn has_room(&self, bytes: u64, _be_sure: bool) -> LocalBoxFuture<'_, bool> {
        let files = self.folder.read_dir().into_iter().flatten();
        let stored: u64 = files.filter_map(|entry| Some(entry.ok()?.metadata().ok()?.len())).sum();
        ready(has_room(self.folder.parent().unwrap_or(&self.folder), bytes.saturating_sub(stored))).boxed_local()
    }

    fn clear(&self) -> LocalBoxFuture<'_, ()> {
        _ = fs::remove_dir_all(&self.folder);
        ready(()).boxed_local()
    }

    fn unlock(&self) {
        self.lock.take();
    }

    fn share(&self, file: &Record, branch: &str) -> Result<()> {
        match (&self.shared, &file.revision) {
            (Some(shared), Some(commit)) if self.own(file).exists() => {
                shared.add(&self.own(file), commit, &file.name, file.sha256.as_deref(), branch).map_err(write_failed)
            }
            _ => Ok(()),
        }
    }

    fn adopt(&self, file: &Record) -> Option<u64> {
        self.shared(file).filter(|path| SharedRepository::is_sound(path, file.sha256.as_deref()))?;
        self.write_sums(file).ok()
    }

    fn shared_listing(&self, branch: &str) -> Option<Listing> {
        self.shared.as_ref()?.listing(branch)
    }
}

/// Is opened at the first read, by when the file is whole and in its last place.
struct CachedFile {
    shelf: Rc<DiskShelf>,
    record: Record,
    file: OnceCell<Result<File>>,
}

impl Storage for CachedFile {
    fn read(&self, offset: u64, length: usize) -> LocalBoxFuture<'_, Result<Vec<u8>>> {
        match self.file.get_or_init(|| self.shelf.open_data(&self.record).map_err(read_failed)) {
            Ok(file) => Storage::read(file, offset, length),
            Err(error) => ready(Err(error.clone())).boxed_local(),
        }
    }
}
