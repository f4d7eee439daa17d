//! Reads ranges of a model's file, which is on this device or on the network.

use crate::error::{Error, Result, bail, error};
use crate::format::MAX_HEADER_BYTES;
use crate::store::{Fetcher, RemoteFile, Storage, is_url, without_secrets};
use std::collections::VecDeque;

const LOCAL_PIECE_BYTES: usize = 2 << 20;
/// The most that is downloaded before it is asked for. It waits in memory.
const READ_AHEAD_BYTES: u64 = 64 << 20;

enum Origin {
    Local(Box<dyn Storage>, u64),
    Remote(Box<RemoteFile>),
}

pub struct Reader {
    pub location: String,
    origin: Origin,
    /// The last piece that the origin gave.
    piece: Vec<u8>,
    piece_start: u64,
    /// Later pieces of a download in order, each with its start. An error is the last.
    ahead: VecDeque<Result<(u64, Vec<u8>)>>,
}

/// A whole file of settings or tokens.
pub async fn small_file(fetcher: &Fetcher, location: &str) -> Result<Option<Vec<u8>>> {
    let Some(mut reader) = Reader::open(fetcher, location).await? else { return Ok(None) };
    let too_large = || error!(InvalidModel, "the file is larger than the limit of {} MiB", MAX_HEADER_BYTES >> 20);
    let bytes = match reader.size() {
        Some(size) if size > MAX_HEADER_BYTES as u64 => Err(too_large()),
        _ => reader.read(0, MAX_HEADER_BYTES + 1).await,
    };
    let bytes = bytes.and_then(|bytes| if bytes.len() > MAX_HEADER_BYTES { Err(too_large()) } else { Ok(bytes) });
    let bytes = bytes.map_err(|error| reader.blame(error))?;
    if is_url(location) {
        fetcher.small_file_bytes.update(|total| total + bytes.len() as u64);
    }
    Ok(Some(bytes))
}

impl Reader {
    /// `None` means that there is no such file.
    pub async fn open(fetcher: &Fetcher, location: &str) -> Result<Option<Self>> {
        let origin = match is_url(location) {
            true => fetcher.open(location).await.map(|file| file.map(|file| Origin::Remote(Box::new(file)))),
            false => fetcher.host.local(location).map(|file| file.map(|(file, size)| Origin::Local(file, size))),
        };
        let origin = origin.map_err(|error| error.about(&without_secrets(location)))?;
        Ok(origin.map(|origin| Self {
            location: location.to_owned(),
            origin,
            piece: Vec::new(),
            piece_start: 0,
            ahead: VecDeque::new(),
        }))
    }

    pub fn remote(&mut self) -> Option<&mut RemoteFile> {
        if let Origin::Remote(file) = &mut self.origin { Some(file) } else { None }
    }

    pub fn size(&self) -> Option<u64> {
        match &self.origin {
            Origin::Local(_, size) => Some(*size),
            Origin::Remote(file) => file.size(),
        }
    }

    /// Ends the request until the next read. Browsers allow a host only six at once.
    pub fn close(&mut self) {
        self.piece = Vec::new();
        self.ahead.clear();
        self.remote().into_iter().for_each(RemoteFile::close);
    }

    /// Names this file in an error.
    pub fn blame(&self, error: Error) -> Error {
        error.about(&without_secrets(&self.location))
    }

    /// Fails early for a file that ends before `end`, if its size is known.
    pub fn expect_length(&mut self, end: u64) -> Result<()> {
        if let Some(size) = self.size().filter(|&size| size < end) {
            bail!(TruncatedFile, "the file is cut short: it has {size} of its {end} bytes; fetch it again");
        }
        self.remote().into_iter().for_each(|file| file.expect_length(end));
        Ok(())
    }

    pub async fn read_exact(&mut self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let bytes = self.read(offset, length).await?;
        if bytes.len() < length {
            return Err(cut_short(offset + length as u64));
        }
        Ok(bytes)
    }

    /// Passes over some of the bytes from `offset` to `end`, and says how many.
    pub async fn skim(&mut self, offset: u64, end: u64) -> Result<u64> {
        match self.some(offset).await?.len() as u64 {
            0 => Err(cut_short(end)),
            length => Ok(length.min(end - offset)),
        }
    }

    /// Reads what is left of a download, so that it is checked and stored whole.
    pub async fn finish(&mut self) -> Result<()> {
        if let Some(file) = self.remote() {
            file.finish().await?;
        }
        self.close();
        Ok(())
    }

    /// Returns fewer bytes only at the end of the file.
    pub async fn read(&mut self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(2 * LOCAL_PIECE_BYTES));
        while bytes.len() < length {
            match self.some(offset + bytes.len() as u64).await? {
                [] => break,
                some => bytes.extend_from_slice(&some[..some.len().min(length - bytes.len())]),
            }
        }
        Ok(bytes)
    }

    /// Downloads one more piece of what follows `offset`, for later reads. Returns whether it is worth going on.
    pub async fn read_ahead(&mut self, offset: u64) -> bool {
        let next = match self.ahead.back() {
            None if covers(self.piece_start, &self.piece, offset) => self.piece_start + self.piece.len() as u64,
            None => offset,
            Some(Ok((start, bytes))) if !bytes.is_empty() => start + bytes.len() as u64,
            Some(_) => return false,
        };
        match &mut self.origin {
            Origin::Remote(file) if !file.is_whole() && next < offset.saturating_add(READ_AHEAD_BYTES) => {
                self.ahead.push_back(file.piece(next).await);
                true
            }
            _ => false,
        }
    }

    /// As many bytes from `offset` on as come at once; none only at the end of the file.
    pub async fn some(&mut self, offset: u64) -> Result<&[u8]> {
        if !covers(self.piece_start, &self.piece, offset) {
            self.piece = Vec::new();
            (self.piece_start, self.piece) = match &mut self.origin {
                Origin::Local(_, size) if offset >= *size => return Ok(&[]),
                Origin::Local(file, _) => (offset, file.read(offset, LOCAL_PIECE_BYTES).await?),
                Origin::Remote(file) => loop {
                    match self.ahead.pop_front().transpose()? {
                        Some((start, bytes)) if covers(start, &bytes, offset) => break (start, bytes),
                        Some(_) => {}
                        None => break file.piece(offset).await?,
                    }
                },
            };
        }
        Ok(&self.piece[(offset - self.piece_start) as usize..])
    }
}

fn cut_short(end: u64) -> Error {
    error!(TruncatedFile, "the file is cut short: it ends before byte {end}; fetch it again")
}

fn covers(start: u64, piece: &[u8], offset: u64) -> bool {
    (start..start + piece.len() as u64).contains(&offset)
}
