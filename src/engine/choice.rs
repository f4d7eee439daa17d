//! One choice of an answer, as a task: from picked tokens to events.

use super::generate::Generation;
use super::guide::Guide;
use super::outbox::{Outbox, Reporter};
use crate::error::{Error, Result};
use crate::plan::{Pick, Picked};
use crate::request::{Event, FinishReason, Logprob, TokenLogprobs};
use crate::sample::{Sampler, logprob};
use crate::schedule::{Note, Task, Want};
use crate::text::{AnswerDecoder, Tokenizer};
use std::cell::RefCell;
use std::rc::Rc;

pub struct Choice {
    generation: Rc<Generation>,
    reporter: Reporter,
    /// The prompt, and the answer so far.
    tokens: Vec<u32>,
    generated: usize,
    limit: usize,
    sampler: Sampler,
    decoder: AnswerDecoder,
    guide: Option<Guide>,
    /// Set for an answer of no tokens. It ends once it knows how much of its prompt is cached, which its usage tells.
    ends_at_once: Option<FinishReason>,
    is_done: bool,
}

impl Choice {
    /// `index` counts through the choices of every prompt.
    pub fn new(generation: Rc<Generation>, index: usize, outbox: &Rc<RefCell<Outbox>>) -> Self {
        let Generation { request, model, prompts, seed, .. } = &*generation;
        let tokens = prompts[index / request.choices].clone();
        let repeat = index % request.choices;
        let mut choice = Self {
            reporter: Reporter::new(outbox, index, if repeat == 0 { tokens.len() } else { 0 }),
            generated: 0,
            limit: request.max_tokens.min(model.info().context_length - tokens.len()),
            sampler: Sampler::new(&request.sampling, *seed, repeat, model.info().vocabulary_size),
            decoder: generation.decoder(),
            guide: None,
            ends_at_once: None,
            is_done: false,
            tokens,
            generation,
        };
        if let Err(error) = choice.begin() {
            choice.fail(error);
        }
        choice
    }

    fn begin(&mut self) -> Result<()> {
        self.guide = self.generation.guide.as_ref().map(Guide::fork).transpose()?;
        self.ends_at_once = self.prepare_next()?;
        Ok(())
    }

    /// The token that ends an answer is not part of it.
    fn take(&mut self, picked: &Picked) -> Result<()> {
        let Generation { request, model, .. } = &*self.generation;
        if model.tokenizer.ends_answer(picked.token) && (!request.ignore_eos || self.guide.is_some()) {
            self.finish(Event::default(), FinishReason::Stop);
            return Ok(());
        }
        if let Some(guide) = &mut self.guide {
            guide.accept(picked.token)?;
        }
        self.tokens.push(picked.token);
        self.generated += 1;
        self.sampler.accept(picked.token);
        let offset = self.decoder.characters();
        let (delta, has_stopped) = self.decoder.push_token(&model.tokenizer, picked.token);
        let logprobs = request.sampling.logprobs.map(|_| logprobs(&model.tokenizer, picked, offset));
        let event = Event { delta, logprobs, ..Event::default() };
        let reason = if has_stopped { Some(FinishReason::Stop) } else { self.prepare_next()? };
        match reason {
            Some(reason) => self.finish(event, reason),
            None => self.reporter.send(event),
        }
        Ok(())
    }

    /// Holds the next token to the grammar. Returns why there can be no next token, if that is so.
    fn prepare_next(&mut self) -> Result<Option<FinishReason>> {
        if let Some(guide) = &mut self.guide {
            match guide.allowed()? {
                Some(allowed) => self.sampler.restrict(allowed),
                None => return Ok(Some(FinishReason::Stop)),
            }
        }
        Ok((self.generated == self.limit).then_some(FinishReason::Length))
    }

    fn finish(&mut self, mut event: Event, reason: FinishReason) {
        self.is_done = true;
        event.delta.append(&self.decoder.finish());
        let has_called = reason == FinishReason::Stop && self.decoder.has_called();
        event.finish = Some(if has_called { FinishReason::ToolCalls } else { reason });
        self.reporter.count(|totals| {
            totals.completion_tokens += self.generated;
            totals.reasoning_tokens += self.decoder.reasoning_tokens();
        });
        self.reporter.finish(event);
    }
}

impl Task for Choice {
    fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    fn wants(&self) -> Want {
        if self.is_done { Want::Nothing } else { Want::Tokens { most: self.limit - self.generated } }
    }

    fn pick(&mut self, ahead: usize) -> Option<Pick> {
        match ahead {
            0 => Some(self.sampler.pick(&self.tokens).clone()),
            _ => self.sampler.pick_ahead(&self.tokens, ahead).cloned(),
        }
    }

    fn confirms(&self, pick: &Pick) -> bool {
        self.sampler.confirms(pick)
    }

    fn accept_token(&mut self, picked: &Picked) {
        self.reporter.count(|totals| totals.decode_steps += usize::from(self.generated > 0));
        if let Err(error) = self.take(picked) {
            self.fail(error);
        }
    }

    fn note(&mut self, note: Note) {
        self.reporter.note(note, self.generated > 0);
        if let Some(reason) = self.ends_at_once.take() {
            self.finish(Event::default(), reason);
        }
    }

    fn fail(&mut self, error: Error) {
        self.is_done = true;
        self.reporter.fail(error);
    }
}

fn logprobs(tokenizer: &Tokenizer, picked: &Picked, offset: usize) -> TokenLogprobs {
    let entry = |&(id, logit): &(u32, u32)| Logprob {
        id,
        spelling: tokenizer.spelling(id).to_vec(),
        bytes: tokenizer.visible_bytes(id).to_vec(),
        value: logprob(picked, logit),
    };
    TokenLogprobs {
        offset,
        chosen: entry(&(picked.token, picked.logit)),
        top: picked.top[..picked.top_count].iter().map(entry).collect(),
    }
}
