//! `samebit run`: one answer, or a chat.

use super::load_flags::{LoadFlags, load_showing_progress};
use super::output::show;
use crate::api::Route;
use crate::engine::Engine;
use crate::error::{Result, error};
use crate::native::internal;
use crate::request::Endpoint;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Serialize;
use serde_json::{Value, json};
use std::io::IsTerminal;

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Run {
    /// owner/repo, owner/repo:Q8_0, a URL, or the path of a GGUF file or a Hugging Face folder
    model: String,
    /// Answer this and exit; without it, each line of input is a turn of one chat
    #[arg(short, long, allow_hyphen_values = true)]
    prompt: Option<String>,
    /// A system message
    #[arg(long, conflicts_with = "raw")]
    system: Option<String>,
    /// A JPEG, PNG, WebP or GIF file that goes before the first message; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with = "raw", value_parser = data_url)]
    image: Vec<String>,
    /// low makes one tile of each image
    #[arg(long, value_parser = ["auto", "low", "high"], default_value = "auto")]
    detail: String,
    /// Continue the text as it is, without the chat template
    #[arg(long)]
    raw: bool,
    /// Print the whole reply as JSON
    #[arg(long)]
    json: bool,
    /// With --json, add logprobs with this many alternatives
    #[arg(long, value_name = "N", requires = "json")]
    top_logprobs: Option<usize>,
    /// Whether a thinking model reasons first
    #[arg(long, value_parser = clap::builder::BoolishValueParser::new(), value_name = "on|off", hide_possible_values = true)]
    thinking: Option<bool>,
    /// Where the model runs
    #[arg(long, value_enum, default_value_t)]
    route: Route,
    #[command(flatten)]
    sampling: Sampling,
    #[command(flatten)]
    load: LoadFlags,
}

/// Each becomes the request field of its name.
#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Sampling", about = None, long_about = None)]
struct Sampling {
    /// 0 is the argmax [default: 1]
    #[arg(long, value_parser = finite)]
    temperature: Option<f64>,
    /// Keep this many candidates; 0 is off
    #[arg(long)]
    top_k: Option<usize>,
    /// Keep the best candidates that make up this much probability
    #[arg(long, value_parser = finite)]
    top_p: Option<f64>,
    /// Keep candidates at least this likely, relative to the best
    #[arg(long, value_parser = finite)]
    min_p: Option<f64>,
    /// The same seed gives the same answer on every route
    #[arg(long)]
    seed: Option<i64>,
    /// Lowers tokens that the answer holds
    #[arg(long, value_parser = finite)]
    presence_penalty: Option<f64>,
    /// Lowers tokens by how often the answer holds them
    #[arg(long, value_parser = finite)]
    frequency_penalty: Option<f64>,
    /// Divides the logits of recent tokens; 1 is off
    #[arg(long, value_parser = finite)]
    repeat_penalty: Option<f64>,
    /// [default: until the context is full]
    #[arg(short = 'n', long, default_value_t = u32::MAX, hide_default_value = true)]
    max_tokens: u32,
    /// End the answer before this text; may be repeated
    #[arg(long, value_name = "TEXT")]
    stop: Vec<String>,
    /// Go on past the end of the turn
    #[arg(long)]
    ignore_eos: bool,
}

/// JSON would turn NaN into null, which means the default.
fn finite(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("not a number")
}

fn data_url(path: &str) -> std::io::Result<String> {
    Ok(format!("data:application/octet-stream;base64,{}", BASE64_STANDARD.encode(std::fs::read(path)?)))
}

impl Run {
    pub async fn execute(self) -> Result<()> {
        let mut options = self.load.options(self.route);
        if !self.image.is_empty() {
            options.inputs.push("image".to_owned());
        }
        let engine = load_showing_progress(&self.model, options).await?;
        let mut history: Vec<_> = self.system.iter().map(|text| json!({ "role": "system", "content": text })).collect();
        match &self.prompt {
            Some(prompt) => self.turn(&engine, &mut history, prompt).await,
            None => self.chat(&engine, history).await,
        }
    }

    async fn chat(&self, engine: &Engine, mut history: Vec<Value>) -> Result<()> {
        let (interactive, opening) = (std::io::stdin().is_terminal(), history.len());
        if interactive {
            eprintln!("Ctrl-C stops an answer, /clear forgets the chat, and Ctrl-D leaves.");
        }
        loop {
            if interactive {
                eprint!("> ");
            }
            let line = tokio::select! {
                line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose()) => line.map_err(internal)?,
                _ = tokio::signal::ctrl_c() => return Ok(()),
            };
            let Some(line) = line.map_err(|cause| error!(InvalidRequest, "cannot read the input: {cause}"))? else {
                return Ok(());
            };
            let outcome = match line.trim_start_matches('\u{feff}') {
                blank if blank.trim().is_empty() => continue,
                "/clear" => {
                    history.truncate(opening);
                    continue;
                }
                text => tokio::select! {
                    outcome = self.turn(engine, &mut history, text) => outcome,
                    _ = tokio::signal::ctrl_c() => Err(error!(Aborted, "stopped")),
                },
            };
            match outcome {
                Err(error) if interactive => eprintln!("\n{error}"),
                outcome => outcome?,
            }
        }
    }

    /// The history grows only by a turn that was answered.
    async fn turn(&self, engine: &Engine, history: &mut Vec<Value>, text: &str) -> Result<()> {
        let mut question = json!({ "role": "user", "content": text });
        if !self.image.is_empty() && history.iter().all(|message| message["role"] == "system") {
            let part = |url| json!({ "type": "image_url", "image_url": { "url": url, "detail": self.detail } });
            question["content"] =
                self.image.iter().map(part).chain([json!({ "type": "text", "text": text })]).collect();
        }
        let mut body = serde_json::to_value(&self.sampling).map_err(internal)?;
        if let Some((adapter, _)) = self.load.adapters.first() {
            body["model"] = adapter.as_str().into();
        }
        body["stream"] = (!self.json).into();
        body["logprobs"] = self.top_logprobs.is_some().into();
        body["top_logprobs"] = self.top_logprobs.into();
        let mut completion = if self.raw {
            body["prompt"] = text.into();
            engine.create(Endpoint::Text, body)?
        } else {
            body["messages"] = history.iter().chain([&question]).cloned().collect();
            body["chat_template_kwargs"] = json!({ "enable_thinking": self.thinking });
            engine.create(Endpoint::Chat, body)?
        };

        let mut answer = String::new();
        if self.json {
            let reply = completion.whole().await?;
            answer += reply["choices"][0]["message"]["content"].as_str().unwrap_or_default();
            show(&reply)?;
        }
        let mut is_reasoning = false;
        while let chunks @ [_, ..] = &completion.next_chunks().await?[..] {
            for choice in chunks.iter().map(|chunk| &chunk["choices"][0]) {
                if let Some(reasoning) = choice["delta"]["reasoning_content"].as_str() {
                    is_reasoning = true;
                    eprint!("{reasoning}");
                }
                let text = choice["delta"]["content"].as_str().or(choice["text"].as_str()).unwrap_or_default();
                if !text.is_empty() && std::mem::take(&mut is_reasoning) {
                    eprintln!("\n");
                }
                answer += text;
                show(text)?;
            }
        }
        history.extend([question, json!({ "role": "assistant", "content": answer })]);
        show('\n')
    }
}
