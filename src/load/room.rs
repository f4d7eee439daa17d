//! How much of a device a model takes: whether it fits, and how large its KV cache may grow.

use crate::api::LoadOptions;
use crate::backend::{Capacity, SEQUENCE_STATES, STEP_STATES};
use crate::error::{Result, bail, error};
use crate::exact::ATTENTION_TILE;
use crate::plan::Plan;

const DEFAULT_SEQUENCES: usize = 8;
/// Most encoders have no more positions. A longer text runs in chunks, which costs copies.
const ENCODER_BATCH: usize = 512;

/// A recurrent model keeps a prompt for each so many tiles of `cacheTokens`, if that is more than its sequences need.
const TILES_PER_KEPT_STATE: usize = 16;
const MOST_KEPT_STATES: usize = 1024;

/// Roughly what the tokenizer, a batch and the pieces of a download take.
const WORKING_BYTES: u64 = 128 << 20;

pub struct Room<'a> {
    pub plan: &'a Plan,
    pub context: usize,
    pub options: &'a LoadOptions,
    /// The most bytes that the model could have, where that is known.
    pub memory: Option<u64>,
}

impl Room<'_> {
    /// Allocation may succeed and still end the process later, when the memory is touched.
    pub fn check_memory(&self, batch: usize) -> Result<()> {
        let Some(limit) = self.memory else { return Ok(()) };
        let needed = |context| self.fixed_bytes().saturating_add(self.plan.context_bytes(context, batch));
        if needed(self.context) <= limit {
            return Ok(());
        }
        let mut shorter =
            std::iter::successors(Some(self.context), |context| Some(context / 2).filter(|&half| half >= 256));
        let advice = match shorter.find(|&context| needed(context) <= limit) {
            Some(context) => format!("a contextLength of {context} would fit"),
            None => "use a smaller model, or a smaller quantisation".to_owned(),
        };
        let (needed, limit) = (needed(self.context) >> 20, limit >> 20);
        bail!(OutOfMemory, "the model needs {needed} MiB with a full context, and at most {limit} can be had; {advice}")
    }

    /// The roomiest KV cache that fits. `batch` is the route's rows in a step, and `buffer_bytes` its largest buffer.
    pub fn capacity(&self, batch: usize, buffer_bytes: u64) -> Result<Capacity> {
        let Self { plan, context, options, .. } = *self;
        let sequences = options.max_sequences.unwrap_or(DEFAULT_SEQUENCES);
        let usual_batch = if plan.main().is_bidirectional { context.min(ENCODER_BATCH) } else { batch.max(sequences) };
        let batch = options.testing.batch.unwrap_or(usual_batch);
        let context_tiles = context.div_ceil(ATTENTION_TILE);
        let asked_tiles = options.cache_tokens.map(|tokens| context_tiles.max(tokens / ATTENTION_TILE));
        // Each sequence has its own window and that of its prompt's end, and so has a cached chat beside them.
        let all_windows = 2 * (sequences + 1);
        let choices = [(2, all_windows), (2, 4), (1, 2), (1, 1)].map(|(contexts, windows)| {
            let tiles = asked_tiles.unwrap_or(contexts * context_tiles);
            Capacity::new(batch, context, sequences).with_pages(plan, tiles, windows).with_states(STEP_STATES)
        });
        let fits = |capacity: &Capacity| {
            let bytes = self.fixed_bytes().saturating_add(plan.page_bytes(capacity.pages));
            let is_bindable = |page_bytes: u64, kind| page_bytes * capacity.pages[kind] as u64 <= buffer_bytes;
            self.memory.is_none_or(|limit| bytes <= limit)
                && plan.caches.iter().all(|cache| is_bindable(cache.padded_tile_bytes(), cache.kind()))
                && plan.states.iter().all(|state| is_bindable(state.page_bytes(), state.kind()))
        };
        let [.., smallest] = choices;
        match choices.into_iter().find(fits) {
            Some(capacity) => {
                // Beside each sequence's prompt, there is room for a shared system prompt and for an answer.
                let kept = (capacity.pages.full / TILES_PER_KEPT_STATE).clamp(sequences + 2, MOST_KEPT_STATES);
                let roomier = (STEP_STATES..=SEQUENCE_STATES * kept).map(|states| capacity.with_states(states));
                Ok(roomier.take_while(fits).last().unwrap_or(capacity))
            }
            // Whether one context fits is for `check_memory` and the back end to say.
            None if smallest.pages.full == context_tiles => Ok(smallest),
            None => {
                let mebibytes = plan.page_bytes(smallest.pages) >> 20;
                let error =
                    error!(OutOfMemory, "cacheTokens needs {mebibytes} MiB, which cannot be had here; lower it");
                Err(error.with_param("cacheTokens"))
            }
        }
    }

    fn fixed_bytes(&self) -> u64 {
        self.plan.weight_bytes().saturating_add(WORKING_BYTES)
    }
}
