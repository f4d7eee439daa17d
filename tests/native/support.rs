use samebit::backend::Target;
use samebit::backend::cpu::Instructions;
use samebit::backend::gpu::{Adapter, DeviceOptions};
use samebit::format::gguf;
use samebit::vocabulary::{self, TextFiles, Vocabulary};
use samebit::{Endpoint, Engine, Error, ErrorCode, LoadOptions, Route};
use serde_json::{Value, json};
use std::path::Path;
use std::time::{Duration, Instant};

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
pub const ROUTES: [Route; 2] = [Route::Cpu, Route::Gpu];
pub const CPU: Target = Target::cpu(Instructions::Best, 1);

/// The tiny models' tokens.
pub const END_OF_TURN: u32 = 2;
pub const THINK: u32 = 350;
pub const END_THINK: u32 = 351;

/// `quick` in `make test`, and `full` in `make test-full`.
pub fn rounds(quick: usize, full: usize) -> usize {
    if std::env::var_os("SAMEBIT_FULL").is_some() { full } else { quick }
}

/// Waits on the engine's own progress. The deadline only turns a hang into a failure.
pub async fn until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        tokio::task::yield_now().await;
        std::thread::sleep(Duration::from_micros(50));
    }
}

pub fn cached(reply: &Value) -> u64 {
    reply["usage"]["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap()
}

pub fn fixture(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(format!("{ROOT}/tests/fixtures/{name}")).unwrap()).unwrap()
}

pub fn model(name: &str) -> String {
    format!("{ROOT}/tests/fixtures/models/{name}")
}

/// `make test` downloads these.
pub fn downloaded(name: &str) -> String {
    format!("{ROOT}/.tools/models/{name}")
}

pub fn real_model() -> String {
    downloaded("HuggingFaceTB/SmolLM2-135M-Instruct")
}

pub fn gguf_vocabulary(path: &str) -> Vocabulary {
    vocabulary::from_gguf(gguf::Parser::default().push(&std::fs::read(path).unwrap()).unwrap().unwrap()).unwrap()
}

/// From a tokenizer.json alone.
pub fn folder_vocabulary(path: &str) -> Vocabulary {
    let files = TextFiles { tokenizer: std::fs::read(path).unwrap(), ..TextFiles::default() };
    vocabulary::from_folder(&files, &Default::default(), usize::MAX).unwrap()
}

pub async fn refusal(path: &str) -> Error {
    samebit::load(path, options(Route::Cpu, |_| {}), |_| {}).await.err().unwrap_or_else(|| panic!("{path} loaded"))
}

pub async fn assert_refused(folder: Folder, code: ErrorCode, cause: &str) {
    let error = refusal(folder.path()).await;
    assert!(error.code == code && error.message.contains(cause), "expected {code:?} about {cause}, got {error}");
}

pub fn options(route: Route, change: impl FnOnce(&mut LoadOptions)) -> LoadOptions {
    let mut options = LoadOptions::default();
    (options.route, options.threads) = (route, Some(1));
    change(&mut options);
    options
}

pub async fn load(path: &str, route: Route, change: impl FnOnce(&mut LoadOptions)) -> Engine {
    samebit::load(path, options(route, change), |_| {}).await.unwrap()
}

pub async fn tiny(route: Route) -> Engine {
    load(&model("tiny"), route, |_| {}).await
}

pub async fn gpu(options: DeviceOptions) -> Target {
    Target::Gpu(Adapter::find().await.unwrap().open(options).await.unwrap())
}

/// `base` with the fields of `more`.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// A short greedy request with logprobs, valid on both endpoints.
pub fn ask(text: &str, more: Value) -> Value {
    let messages = json!([{ "role": "user", "content": text }]);
    let base = json!({ "messages": messages, "prompt": text, "temperature": 0, "max_tokens": 8, "ignore_eos": true, "logprobs": true });
    with(base, more)
}

pub async fn complete(engine: &Engine, endpoint: Endpoint, body: Value) -> samebit::Result<Value> {
    engine.create(endpoint, body)?.whole().await
}

pub async fn chat(engine: &Engine, body: Value) -> Value {
    complete(engine, Endpoint::Chat, body).await.unwrap()
}

pub async fn chunks(engine: &Engine, endpoint: Endpoint, body: Value) -> Vec<Value> {
    let (mut completion, mut all) =
        (engine.create(endpoint, with(body, json!({ "stream": true }))).unwrap(), Vec::new());
    while let more @ [_, ..] = &completion.next_chunks().await.unwrap()[..] {
        all.extend_from_slice(more);
    }
    all
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

/// The first choice's logprobs entries.
pub fn entries(reply: &Value) -> &[Value] {
    list(&reply["choices"][0]["logprobs"]["content"])
}

pub fn ids(reply: &Value) -> Vec<u32> {
    entries(reply).iter().map(|entry| entry["id"].as_u64().unwrap() as u32).collect()
}

pub fn from_hex(text: &Value) -> Vec<u8> {
    let digits = text.as_str().unwrap();
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

/// A copy of a model, to be damaged.
pub struct Folder(pub tempfile::TempDir);

impl Folder {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn tiny() -> Self {
        Self::of("tiny")
    }

    pub fn overflowing_at_token_5() -> Self {
        // The head is tied, so the huge row also overflows a logit, unless the final norm hides that column.
        Self::tiny()
            .edit_tensor("model.embed_tokens.weight", |values| values[5 * 64] = 0x537fu16.to_le_bytes())
            .edit_tensor("model.layers.0.input_layernorm.weight", |values| values[0] = 0x4080u16.to_le_bytes())
            .edit_tensor("model.norm.weight", |values| values[0] = [0, 0])
    }

    pub fn with_copy(self, fixture: &str, name: &str) -> Self {
        self.edit(name, |bytes| *bytes = std::fs::read(model(fixture)).unwrap())
    }

    pub fn of(name: &str) -> Self {
        Self::empty().under(name)
    }

    /// Lays a fixture's files over these.
    pub fn under(self, name: &str) -> Self {
        fn copy(from: &Path, to: &Path) {
            std::fs::create_dir_all(to).unwrap();
            for entry in from.read_dir().unwrap().map(Result::unwrap) {
                let (from, to) = (entry.path(), to.join(entry.file_name()));
                if from.is_dir() { copy(&from, &to) } else { _ = std::fs::copy(from, to).unwrap() }
            }
        }
        copy(model(name).as_ref(), self.0.path());
        self
    }

    pub fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }

    pub fn edit(self, name: &str, change: impl FnOnce(&mut Vec<u8>)) -> Self {
        let path = self.0.path().join(name);
        let mut bytes = std::fs::read(&path).unwrap_or_default();
        change(&mut bytes);
        std::fs::write(path, bytes).unwrap();
        self
    }

    pub fn write(self, name: &str, text: &str) -> Self {
        self.edit(name, |bytes| *bytes = text.into())
    }

    pub fn edit_json(self, name: &str, change: impl FnOnce(&mut Value)) -> Self {
        self.edit(name, |bytes| {
            let mut json = serde_json::from_slice(bytes).unwrap();
            change(&mut json);
            *bytes = json.to_string().into();
        })
    }

    pub fn without(self, name: &str) -> Self {
        std::fs::remove_file(self.0.path().join(name)).unwrap();
        self
    }

    /// Changes the BF16 values of one tensor.
    pub fn edit_tensor(self, name: &str, change: impl FnOnce(&mut [[u8; 2]])) -> Self {
        self.edit("model.safetensors", |bytes| {
            let data = 8 + u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
            let header: Value = serde_json::from_slice(&bytes[8..data]).unwrap();
            let [start, end] = [0, 1].map(|side| data + header[name]["data_offsets"][side].as_u64().unwrap() as usize);
            change(bytes[start..end].as_chunks_mut().0);
        })
    }
}
