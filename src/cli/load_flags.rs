//! The load options as flags, and a load that shows its progress.

use crate::api::{
    CachePolicy, EventHandler, Info, Limits, LoadOptions, Phase, Progress, QuantizeName, Route, SamplerPlace,
};
use crate::engine::Engine;
use crate::error::Result;
use crate::load::Loaded;
use crate::native::{internal, load, loader};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Map, Value};

/// All but `--route`, which means something else to `agree`.
#[derive(clap::Args)]
#[command(next_help_heading = "Loading")]
pub struct LoadFlags {
    /// What safetensors weights become while they load
    #[arg(long, value_enum, default_value_t)]
    quantize: QuantizeName,
    /// Tokens of prompt and answer together [default: the model's, at most 4096]
    #[arg(long, value_name = "TOKENS")]
    context_length: Option<usize>,
    /// Choices or texts that run at once; 1 is one at a time, in order [default: 8]
    #[arg(long, value_name = "N")]
    max_sequences: Option<usize>,
    /// Positions that the KV cache holds in all, running and cached [default: twice the context, if that fits]
    #[arg(long, value_name = "TOKENS")]
    cache_tokens: Option<usize>,
    /// CPU threads [default: the cores, at most 8]
    #[arg(long)]
    threads: Option<usize>,
    /// The GPU limits to work within
    #[arg(long, value_enum, default_value_t)]
    limits: Limits,
    /// Force variants of the GPU's kernels, as in dot=float,tile=32; the result is the same [default: the fastest]
    #[arg(long, value_name = "LIST")]
    kernels: Option<String>,
    /// Refuse a GPU whose results are close but not exact
    #[arg(long)]
    require_exact: bool,
    /// Where tokens are drawn; the result is the same
    #[arg(long, value_enum, default_value_t)]
    sampler: SamplerPlace,
    /// Do not draft tokens from the context; the result is the same
    #[arg(long)]
    no_speculate: bool,
    /// A Jinja file that replaces the model's chat template
    #[arg(long = "chat-template-file", value_name = "FILE", value_parser = |path: &str| std::fs::read_to_string(path))]
    chat_template: Option<String>,
    /// A JSON object of fields for the requests that leave them out
    #[arg(long, value_name = "JSON", value_parser = |json: &str| serde_json::from_str::<Map<String, Value>>(json))]
    defaults: Option<Map<String, Value>>,
    /// A LoRA adapter, for the requests whose model is NAME; may be repeated. run uses the first
    #[arg(long, value_name = "NAME=SOURCE", value_parser = name_and_source)]
    pub adapters: Vec<(String, String)>,
    /// With image, load the vision tower now, and not at the first image
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    inputs: Vec<String>,
    /// A GGUF model's vision tower [default: the one in its repository or folder]
    #[arg(long, value_name = "SOURCE")]
    mmproj: Option<String>,
    /// The hub that owner/repo refers to
    #[arg(long, value_name = "URL", env = "HF_ENDPOINT")]
    hub: Option<String>,
    /// The hub's access token
    #[arg(long, env = "HF_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Whether downloads are kept; update first asks the server for newer files
    #[arg(long, value_enum, default_value_t)]
    cache: CachePolicy,
}

impl LoadFlags {
    pub fn options(&self, route: Route) -> LoadOptions {
        let &Self { context_length, threads, limits, require_exact, sampler, .. } = self;
        let (quantize, integer_encoder) = self.quantize.meaning();
        let [hub, token] = [&self.hub, &self.token].map(|text| text.clone().filter(|text| !text.is_empty()));
        LoadOptions {
            route,
            quantize,
            integer_encoder,
            context_length,
            max_sequences: self.max_sequences,
            cache_tokens: self.cache_tokens,
            threads,
            limits,
            kernels: self.kernels.clone(),
            require_exact,
            sampler,
            speculate: Some(!self.no_speculate),
            chat_template: self.chat_template.clone(),
            defaults: self.defaults.clone().unwrap_or_default(),
            adapters: self.adapters.iter().cloned().collect(),
            inputs: self.inputs.clone(),
            mmproj: self.mmproj.clone(),
            hub,
            token,
            cache: self.cache,
            on_event: Some(EventHandler::new(|event| eprintln!("{event}"))),
            ..Default::default()
        }
    }
}

fn name_and_source(text: &str) -> std::result::Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, source)| (name.to_owned(), source.to_owned())).ok_or("it takes NAME=SOURCE")
}

/// The bar shows only on a terminal, and is cleared when it is dropped.
fn progress_bar() -> Result<impl Fn(Progress) + Send + 'static> {
    let style = ProgressStyle::with_template("{msg:9} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}");
    let bar = ProgressBar::no_length().with_style(style.map_err(internal)?);
    Ok(move |progress: Progress| {
        bar.set_message(if progress.phase == Phase::Weights { "weights" } else { "preparing" });
        bar.set_length(progress.total.max(1));
        bar.set_position(progress.loaded);
    })
}

fn say_where(info: &Info) {
    eprintln!("{} on {}: {}", info.model, info.device, info.reason);
}

/// Says on standard error where the model runs.
pub async fn load_showing_progress(model: &str, options: LoadOptions) -> Result<Engine> {
    load(model, options, progress_bar()?).await.inspect(|engine| say_where(engine.info()))
}

/// The same on this thread and without a queue, for commands that drive the back end themselves.
pub async fn load_bare(model: &str, options: &LoadOptions) -> Result<Loaded> {
    loader(model, options.clone())?.load(&progress_bar()?).await.inspect(|loaded| say_where(&loaded.info))
}
