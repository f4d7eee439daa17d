//! A file on the network, read through the cache.
//!
//! It is walked once from its start, and hashed on the way. Each block comes from the cache if it is there and sound, and
//! else from the network. So resuming and repairing are one thing.

use super::download::Download;
use super::entry::Entry;
use super::{BLOCK_BYTES, Record, Storage, hex};
use crate::error::{Remedy, Result, bail, error};
use sha2::{Digest, Sha256};
use std::rc::Rc;

const BLOCK: u64 = BLOCK_BYTES as u64;
/// A resumed download repeats this much, to show that it goes on in the same file at the same place.
const OVERLAP: usize = 16 << 10;
/// Without a cache, each costs a download of all that came before.
const MAX_REWINDS: u32 = 16;

pub struct RemoteFile {
    entry: Rc<Entry>,
    download: Download,
    record: Record,
    /// Set for a file of the hub's.
    branch: Option<String>,
    /// How far the walk has come, what it has of its block, and its last bytes.
    position: u64,
    block: Vec<u8>,
    tail: Vec<u8>,
    hash: Sha256,
    rewinds: u32,
}

impl RemoteFile {
    pub(super) fn new(entry: Rc<Entry>, mut download: Download, record: Record, branch: Option<String>) -> Self {
        download.identity = record.identity.clone();
        let (block, tail, hash) = Default::default();
        Self { entry, download, record, branch, position: 0, block, tail, hash, rewinds: 0 }
    }

    /// Only if it is certain.
    pub fn size(&self) -> Option<u64> {
        self.record.size.or(self.download.identity.size)
    }

    pub fn is_whole(&self) -> bool {
        self.record.size.is_some()
    }

    /// An end before `length` is then first taken for a cut.
    pub fn expect_length(&mut self, length: u64) {
        self.download.at_least = length;
    }

    pub fn close(&mut self) {
        self.download.close();
    }

    /// The cached bytes, which are there once they have been read.
    pub fn storage(&self) -> Option<Box<dyn Storage>> {
        Some(self.entry.shelf()?.storage(&self.record))
    }

    /// Whether anything needs the bytes that are not asked for.
    fn reads_all(&self) -> bool {
        self.record.sha256.is_some() || self.entry.shelf().is_some()
    }

    /// Reads what is left, so that the file is checked and stored whole.
    pub async fn finish(&mut self) -> Result<()> {
        while self.reads_all() && !self.is_whole() {
            self.walk().await?;
        }
        self.close();
        Ok(())
    }

    /// Some bytes that include `offset`, and where they start; none at the end.
    pub async fn piece(&mut self, offset: u64) -> Result<(u64, Vec<u8>)> {
        let index = offset / BLOCK;
        loop {
            let start = self.position - self.block.len() as u64;
            if self.record.size.is_some_and(|size| offset >= size) {
                return Ok((offset, Vec::new()));
            } else if (start..self.position).contains(&offset) {
                return Ok((offset, self.block[(offset - start) as usize..].to_vec()));
            } else if offset < start || self.is_whole() {
                let block = self.entry.block(&self.record, index).await;
                match block.filter(|block| offset % BLOCK < block.len() as u64) {
                    Some(block) => return Ok((index * BLOCK, block)),
                    None => self.rewind()?,
                }
            } else if offset - self.position > 2 * BLOCK && !self.reads_all() {
                self.go_to(index * BLOCK);
            } else {
                self.walk().await?;
            }
        }
    }

    fn rewind(&mut self) -> Result<()> {
        self.rewinds += 1;
        if self.rewinds > MAX_REWINDS {
            bail!(InvalidModel, "its tensors overlap, so it cannot be read as it arrives; load it from a file");
        }
        (self.record.size, self.hash) = Default::default();
        self.go_to(0);
        Ok(())
    }

    fn go_to(&mut self, position: u64) {
        self.close();
        (self.position, self.block, self.tail) = (position, Vec::new(), Vec::new());
    }

    async fn walk(&mut self) -> Result<()> {
        let index = self.position / BLOCK;
        if self.position.is_multiple_of(BLOCK) {
            self.block.clear();
            if let Some(block) = self.entry.block(&self.record, index).await {
                self.close();
                self.take(&block);
                return if block.len() < BLOCK_BYTES { self.end(false).await } else { Ok(()) };
            }
        }
        let bytes = self.download.read(self.position, &self.tail, BLOCK_BYTES - self.block.len()).await?;
        if bytes.is_empty() {
            return self.end(true).await;
        }
        self.take(&bytes);
        if self.block.len() == BLOCK_BYTES {
            self.entry.store(&self.record, index, &self.block).await;
        }
        Ok(())
    }

    fn take(&mut self, bytes: &[u8]) {
        if self.record.sha256.is_some() {
            self.hash.update(bytes);
        }
        self.position += bytes.len() as u64;
        self.block.extend_from_slice(bytes);
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(OVERLAP)..]);
        self.tail.drain(..self.tail.len().saturating_sub(OVERLAP));
    }

    async fn end(&mut self, is_new: bool) -> Result<()> {
        let found = hex(&self.hash.finalize_reset());
        if let Some(expected) = self.record.sha256.as_ref().filter(|&expected| *expected != found) {
            let error = error!(
                ReadFailed,
                "its SHA-256 is {found}, and the hub's is {expected}; something on the way, such as a proxy, damages it"
            );
            return Err(error.with_remedy(Remedy::Refetch));
        }
        self.close();
        if is_new {
            self.entry.store(&self.record, self.position / BLOCK, &self.block).await;
        }
        (self.record.size, self.record.identity.size) = (Some(self.position), Some(self.position));
        self.entry.finish(&self.record, self.branch.as_deref()).await;
        Ok(())
    }
}
