//! Reads a tiny model from memory, with one of its files replaced by the fuzzer's bytes.

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use samebit::load::Loader;
use samebit::store::{GetRequest, Host, Response, Scratch, Shelf, Source, Storage};
use samebit::text::{Chat, Date, Ending};
use samebit::{EngineEvent, LoadOptions, Result};
use std::rc::Rc;

/// An input's first byte chooses one. scripts/fuzz.sh seeds the corpus in this order.
const FOLDERS: [&str; 7] = ["tiny", "gemma3", "gemma4", "gpt2", "qwen3", "smollm3", "bert"];
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/models");

struct Bytes(Vec<u8>);

impl Storage for Bytes {
    fn read(&self, offset: u64, length: usize) -> LocalBoxFuture<'_, Result<Vec<u8>>> {
        let rest = self.0.get(offset as usize..).unwrap_or_default();
        std::future::ready(Ok(rest[..length.min(rest.len())].to_vec())).boxed_local()
    }
}

struct Replacing {
    name: &'static str,
    bytes: Vec<u8>,
}

impl Host for Replacing {
    fn local(&self, location: &str) -> Result<Option<(Box<dyn Storage>, u64)>> {
        let bytes = if location.ends_with(self.name) { Some(self.bytes.clone()) } else { std::fs::read(location).ok() };
        Ok(bytes.map(|bytes| {
            // A header alone gets past the check of the file's length, so inputs can stay short.
            let size = if location.ends_with(".json") { bytes.len() as u64 } else { 1 << 26 };
            (Box::new(Bytes(bytes)) as _, size)
        }))
    }

    fn get<'a>(&'a self, request: GetRequest<'a>) -> LocalBoxFuture<'a, Result<Response>> {
        panic!("a file led to {}", request.url)
    }

    fn scratch(&self) -> Result<Box<dyn Scratch>> {
        unreachable!("no weight is read")
    }

    fn scratch_has_room(&self, _: u64) -> LocalBoxFuture<'_, bool> {
        unreachable!("no weight is read")
    }

    fn shelf<'a>(&'a self, _: &'a str, _: Option<&'a str>) -> LocalBoxFuture<'a, Result<Rc<dyn Shelf>>> {
        unreachable!("paths are not cached")
    }

    fn grammars(&self) -> Box<dyn samebit::sample::Grammars> {
        unreachable!("no request is made")
    }

    fn image_decoder(&self) -> Box<dyn samebit::store::ImageDecoder> {
        unreachable!("no request is made")
    }

    fn notify(&self, _: EngineEvent) {}
}

/// Whatever loads must also tokenize and make a prompt without a panic.
fn examine(source: Source, name: &'static str, bytes: &[u8]) {
    let host = Rc::new(Replacing { name, bytes: bytes.to_vec() });
    let loader = Loader::new(source, LoadOptions::default(), host, samebit::native::PLATFORM);
    let Ok(model) = loader.examine().now_or_never().expect("memory answers at once") else { return };
    model.tokenizer.decode(&model.tokenizer.encode_prompt("The  cat's 1234 é\u{301}\n😀<|im_end|><bos>"));
    let message = samebit::request::parse_body(br#"{"role": "user", "content": "hi"}"#).expect("it is JSON");
    let today = Date::from_unix_seconds(0);
    let chat = Chat { messages: &[message], tools: &[], kwargs: &Default::default(), today, ending: Ending::NewTurn };
    if let Ok(prompt) = model.chat.prompt(chat) {
        model.tokenizer.encode_protected(&prompt.text);
    }
}

pub fn gguf(bytes: &[u8]) {
    examine(Source::Gguf("model.gguf".to_owned()), "model.gguf", bytes);
}

pub fn in_folder(name: &'static str, input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let folder = format!("{FIXTURES}/{}/", FOLDERS[usize::from(choice) % FOLDERS.len()]);
    examine(Source::Folder(folder, String::new()), name, bytes);
}
