//! Files on disk.

use crate::error::{Error, Result, error};
use crate::store::{Scratch, Storage};
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;

/// A disk that does not tell is given its chance.
pub fn has_room(folder: &Path, bytes: u64) -> bool {
    fs4::available_space(folder).map_or(true, |free| free >= bytes)
}

/// Returns fewer bytes only at the end.
pub fn read_at(mut file: &File, offset: u64, length: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    file.seek(SeekFrom::Start(offset))?;
    file.take(length as u64).read_to_end(&mut bytes).map(|_| bytes)
}

impl Storage for File {
    fn read(&self, offset: u64, length: usize) -> LocalBoxFuture<'_, Result<Vec<u8>>> {
        std::future::ready(read_at(self, offset, length).map_err(read_failed)).boxed_local()
    }
}

impl Scratch for File {
    fn append<'a>(&'a mut self, bytes: &'a [u8]) -> LocalBoxFuture<'a, Result<()>> {
        std::future::ready(self.write_all(bytes).map_err(no_room)).boxed_local()
    }
}

pub fn no_room(cause: std::io::Error) -> Error {
    error!(OutOfMemory, "this model keeps a table in a temporary file, which failed ({cause}); free some disk space")
}

pub fn read_failed(cause: std::io::Error) -> Error {
    error!(ReadFailed, "cannot read it: {cause}")
}
