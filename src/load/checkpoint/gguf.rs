//! A GGUF file, or its parts.

use super::found::{Found, TowerFiles, not_found};
use crate::error::{Result, bail, error};
use crate::format::{gguf, safetensors};
use crate::load::reader::Reader;
use crate::models::{self, Checkpoint, tower};
use crate::store::{Fetcher, shards, without_secrets};

pub async fn read_gguf(fetcher: &Fetcher, location: &str) -> Result<Found> {
    let (mut header, mut first) = open_gguf(fetcher, location).await?;
    let (index, count) = header.part().map_err(|error| first.blame(error))?;
    let part = async |wanted: usize| {
        let location =
            shards::gguf_part(location, wanted, count).map_err(|error| error.about(&without_secrets(location)))?;
        let (header, mut reader) = open_gguf(fetcher, &location).await?;
        if header.part() != Ok((wanted, count)) {
            return Err(reader.blame(error!(InvalidModel, "this is not part {} of {count}", wanted + 1)));
        }
        reader.close();
        Ok((header, reader))
    };
    if count > 1 {
        first.close();
        if index > 0 {
            (header, first) = part(0).await?;
        }
    }
    // First, since an unknown architecture makes every later complaint beside the point.
    header.architecture().and_then(models::find).map_err(|error| first.blame(error))?;
    let mut readers = vec![first];
    for wanted in 1..count {
        let (more, reader) = part(wanted).await?;
        header.join(more).map_err(|error| reader.blame(error))?;
        readers.push(reader);
    }
    let checkpoint = Checkpoint::from_gguf(header).map_err(|error| readers[0].blame(error))?;
    let tower = fetcher.projector(location).filter(|_| tower::suits(&checkpoint.settings)).map(TowerFiles::Gguf);
    Ok(Found { checkpoint, readers, is_safetensors: false, tower })
}

pub async fn open_gguf(fetcher: &Fetcher, location: &str) -> Result<(gguf::Header, Reader)> {
    let mut reader = Reader::open(fetcher, location).await?.ok_or_else(|| not_found(location))?;
    Ok((gguf_header(&mut reader).await.map_err(|error| reader.blame(error))?, reader))
}

async fn gguf_header(reader: &mut Reader) -> Result<gguf::Header> {
    if safetensors::header_length(&reader.read(0, safetensors::PROBE_BYTES).await?).is_ok() {
        bail!(
            NotAModel,
            "a safetensors file is only part of a model; load its folder, with config.json and tokenizer.json"
        );
    }
    let (mut parser, mut offset) = (gguf::Parser::default(), 0);
    loop {
        let bytes = reader.some(offset).await?;
        if let Some(header) = parser.push(bytes)? {
            return Ok(header);
        }
        if bytes.is_empty() {
            bail!(TruncatedFile, "the file is cut short: it ends inside its header, at byte {offset}; fetch it again");
        }
        offset += bytes.len() as u64;
    }
}
