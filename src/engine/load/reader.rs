//! Reads ranges of a file through one stream, which is opened again only for a jump.

use super::source::without_query;
use crate::engine::host::{Files, Opened, Storage};
use crate::error::{Error, Result, bail, error};
use crate::format::MAX_HEADER_BYTES;
use futures_util::StreamExt;

/// Reading past this many unwanted bytes is cheaper than a new request.
const MAX_SKIP: u64 = 4 << 20;

/// Opens files, and gives the token to the hub alone.
#[derive(Clone, Copy)]
pub struct Opener<'a> {
    pub files: &'a dyn Files,
    pub hub: &'a str,
    pub token: Option<&'a str>,
}

impl<'a> Opener<'a> {
    async fn stream(&self, location: &str, offset: u64) -> Result<Option<Opened>> {
        let token = self.token.filter(|_| location.strip_prefix(self.hub).is_some_and(|path| path.starts_with('/')));
        self.files.open(location, offset, token).await
    }

    pub async fn open(&self, location: &str) -> Result<Option<Reader<'a>>> {
        let stream = self.stream(location, 0).await.map_err(|error| error.about(without_query(location)))?;
        Ok(stream.map(|stream| Reader {
            opener: *self,
            location: location.to_owned(),
            size: stream.size,
            head: Vec::new(),
            piece: Vec::new(),
            piece_start: stream.start,
            stream: Some(stream),
        }))
    }

    /// A whole file of settings or tokens.
    pub async fn small_file(&self, location: &str) -> Result<Option<Vec<u8>>> {
        let Some(mut reader) = self.open(location).await? else { return Ok(None) };
        let bytes = reader.read(0, MAX_HEADER_BYTES + 1).await.map_err(|error| reader.blame(error))?;
        if bytes.len() > MAX_HEADER_BYTES {
            return Err(reader.blame(error!(
                InvalidModel,
                "the file is larger than the limit of {} MiB",
                MAX_HEADER_BYTES >> 20
            )));
        }
        Ok(Some(bytes))
    }
}

pub struct Reader<'a> {
    opener: Opener<'a>,
    location: String,
    size: Option<u64>,
    /// The start of the file, which is read more than once to tell what the file is.
    head: Vec<u8>,
    stream: Option<Opened>,
    /// The last piece that the stream gave.
    piece: Vec<u8>,
    piece_start: u64,
}

impl<'a> Reader<'a> {
    pub fn files(&self) -> &'a dyn Files {
        self.opener.files
    }

    pub fn in_place(&self) -> Result<Option<Box<dyn Storage>>> {
        self.files().in_place(&self.location)
    }

    /// Ends the request until the next read. Browsers allow a host only six at once.
    pub fn close(&mut self) {
        (self.stream, self.piece) = (None, Vec::new());
    }

    /// Names this file in an error.
    pub fn blame(&self, error: Error) -> Error {
        error.about(without_query(&self.location))
    }

    /// The first `length` bytes, or all of a shorter file.
    pub async fn head(&mut self, length: usize) -> Result<&[u8]> {
        let known = self.head.len();
        let more = self.read(known as u64, length.saturating_sub(known)).await?;
        self.head.extend(more);
        Ok(&self.head[..length.min(self.head.len())])
    }

    /// Fails early for a file that ends before `end`, if its size is known.
    pub async fn expect_length(&mut self, end: u64) -> Result<()> {
        if let Some(size) = self.size.filter(|&size| size < end)
            && self.read(end - 1, 1).await?.is_empty()
        {
            bail!(TruncatedFile, "the file is cut short: it has {size} of its {end} bytes; fetch it again");
        }
        Ok(())
    }

    pub async fn read_exact(&mut self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let bytes = self.read(offset, length).await?;
        if bytes.len() < length {
            bail!(
                TruncatedFile,
                "the file is cut short: it ends before byte {}; fetch it again",
                offset + length as u64
            );
        }
        Ok(bytes)
    }

    /// Returns fewer bytes only at the end of the file.
    async fn read(&mut self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(MAX_SKIP as usize));
        while bytes.len() < length {
            match self.some(offset + bytes.len() as u64).await? {
                [] => break,
                some => bytes.extend_from_slice(&some[..some.len().min(length - bytes.len())]),
            }
        }
        Ok(bytes)
    }

    /// As many bytes from `offset` on as come at once; none only at the end of the file.
    pub async fn some(&mut self, offset: u64) -> Result<&[u8]> {
        if offset < self.head.len() as u64 {
            return Ok(from(&self.head, offset));
        }
        let is_near = (self.piece_start..=self.piece_start + self.piece.len() as u64 + MAX_SKIP).contains(&offset);
        let stream = match self.stream.take().filter(|_| is_near) {
            Some(stream) => stream,
            None => {
                let reopened = self.opener.stream(&self.location, offset).await?;
                let stream = reopened.ok_or_else(|| error!(ReadFailed, "the file vanished while it was being read"))?;
                (self.piece, self.piece_start) = (Vec::new(), stream.start);
                stream
            }
        };
        let stream = self.stream.insert(stream);
        while offset - self.piece_start >= self.piece.len() as u64 {
            let Some(piece) = stream.pieces.next().await else {
                // An ended stream may not be asked again.
                stream.pieces = futures_util::stream::empty().boxed_local();
                break;
            };
            self.piece_start += std::mem::replace(&mut self.piece, piece?).len() as u64;
        }
        Ok(from(&self.piece, offset - self.piece_start))
    }
}

fn from(bytes: &[u8], offset: u64) -> &[u8] {
    &bytes[offset.min(bytes.len() as u64) as usize..]
}
