//! Reads all of a model but its weights, and refuses one that cannot run.

use super::adapter_file::AdapterFile;
use super::adapters::{Adapters, misfit};
use super::blueprint::Blueprint;
use super::digest::Digest;
use super::files::Files;
use super::reader::Reader;
use super::{Loader, checkpoint, weights};
use crate::error::{Result, bail, error};
use crate::models::{self, Checkpoint};
use crate::plan::{Builder, Ending};
use crate::store::Fetcher;
use crate::text::{ChatFormat, Tokenizer};
use std::rc::Rc;

/// Models are trained on far longer contexts than a device has memory for.
const DEFAULT_CONTEXT: usize = 4096;

/// A model that is known to run.
pub struct Examined {
    pub blueprint: Blueprint,
    pub tokenizer: Tokenizer,
    pub chat: ChatFormat,
}

impl Loader {
    /// Reads all but the weights.
    pub async fn examine(&self) -> Result<Examined> {
        let adapters = self.read_adapters(true).await?;
        self.fetching(None, async |fetcher| Ok(Examined::new(self, fetcher, &adapters).await?.0)).await
    }
}

pub fn no_tower(model: &str) -> String {
    format!("{model} takes no images; SmolVLM, Gemma 4 E2B and LFM2-VL do, from a folder or with an mmproj file")
}

impl Examined {
    /// Also returns the weight files, which are open.
    pub(super) async fn new(
        loader: &Loader,
        fetcher: &Fetcher,
        adapters: &Rc<Vec<AdapterFile>>,
    ) -> Result<(Self, Vec<Reader>)> {
        let options = &loader.options;
        let found = checkpoint::find(fetcher, &loader.source, options.hub()).await?;
        let checkpoint::Found { checkpoint: Checkpoint { mut settings, tensors, mut vocabulary }, mut readers, .. } =
            found;
        let context = options.context_length.unwrap_or(settings.natural_context().min(DEFAULT_CONTEXT));
        settings.set_context(context);

        let quantize = if found.is_safetensors { options.quantize.format() } else { None };
        let builder = Builder::new(&tensors, settings.norm_epsilon, quantize, options.integer_encoder);
        let plan = builder.and_then(|builder| models::find(settings.architecture)?.record(builder, &settings));
        let mut plan = plan.map_err(|error| readers[0].blame(error))?;
        let adapters = Adapters::fit(adapters.clone(), &settings, &mut plan).map_err(misfit)?;
        let plan = Rc::new(plan.find_tails().arrange_encoder().share_values());
        let files = Files::new(&mut readers, &tensors)?;
        let tensors = weights::needed(tensors, &plan)?;

        if let Some(template) = &options.chat_template {
            vocabulary.chat_template = Some(template.trim_start_matches('\u{feff}').to_owned());
        }
        // Jinja reads CRLF as a line feed, and so must the digest.
        vocabulary.chat_template = vocabulary.chat_template.map(|template| template.replace("\r\n", "\n"));
        if settings.reranks() && vocabulary.pair.is_none() {
            bail!(
                UnsupportedTokenizer,
                "the tokenizer joins a query and a document in neither BERT's nor RoBERTa's way"
            );
        }
        let header_digest = Digest::of_header(&settings, &vocabulary, &plan);
        let (tokenizer, chat) = ChatFormat::with_tokenizer(vocabulary)?;
        if options.chat_template.is_some()
            && let Some(problem) = chat.problem()
        {
            return Err(error!(InvalidOption, "chatTemplate: {}", problem.message).with_param("chatTemplate"));
        }
        let (vocabulary_size, rows) = (tokenizer.vocabulary_size(), plan.vocabulary);
        if vocabulary_size > rows {
            bail!(InvalidModel, "the tokenizer has {vocabulary_size} tokens, but the model has rows for only {rows}");
        }
        if settings.embedding.is_some() && plan.main().ending != Ending::Rows {
            bail!(UnsupportedArchitecture, "embeddings from {} models are not supported", settings.architecture);
        }
        if let Some(most) = plan.max_context().or(settings.max_context()).filter(|&most| most < context) {
            let error = error!(InvalidOption, "contextLength is {context}, but this model has only {most} positions");
            return Err(error.with_param("contextLength"));
        }
        if let Some(tokens) = options.cache_tokens.filter(|&tokens| tokens < context) {
            let error = error!(InvalidOption, "cacheTokens is {tokens}, but it must hold the context of {context}");
            return Err(error.with_param("cacheTokens"));
        }
        let label = loader.source.label();
        let tower = found.tower;
        let sees = tower.is_some() || loader.projector.is_some() && models::tower::suits(&settings);
        if !sees && (options.wants_tower() || options.mmproj.is_some()) {
            return Err(error!(InvalidOption, "{}", no_tower(&label)).with_param("inputs"));
        }
        let inputs: &[_] = if sees { &["text", "image"] } else { &["text"] };
        let blueprint = Blueprint {
            settings,
            plan,
            tensors,
            files,
            context,
            adapters,
            tower,
            inputs,
            label,
            vocabulary_size,
            header_digest,
        };
        Ok((Self { blueprint, tokenizer, chat }, readers))
    }
}
