//! One choice of an answer, as a task: from picked tokens to events.

use super::budget::Budget;
use super::echo::Echo;
use super::generate::Generation;
use super::guide::Guide;
use super::mask;
use super::outbox::{Outbox, Reporter};
use crate::error::{Error, Result, error};
use crate::plan::{AdapterId, Pick, Picked};
use crate::request::{Event, FinishReason, Input, Logprob, TokenLogprobs};
use crate::sample::{Sampler, logprob};
use crate::schedule::{Note, Task, Want};
use crate::text::{AnswerDecoder, Delta, Tokenizer};
use std::cell::RefCell;
use std::rc::Rc;

pub struct Choice {
    generation: Rc<Generation>,
    reporter: Reporter,
    /// Among the generation's.
    prompt: usize,
    /// The prompt, and the answer so far. A prompt whose logprobs are wanted comes a token at a time, as an answer does.
    tokens: Vec<u32>,
    echo: Option<Echo>,
    generated: usize,
    limit: usize,
    sampler: Sampler,
    decoder: AnswerDecoder,
    guide: Option<Guide>,
    budget: Option<Budget>,
    /// Set for an answer of no tokens. It ends once it knows how much of its prompt is cached, which its usage tells.
    ends_at_once: Option<FinishReason>,
    is_done: bool,
}

impl Choice {
    /// `index` counts through the choices of every prompt.
    pub fn new(generation: Rc<Generation>, index: usize, outbox: &Rc<RefCell<Outbox>>) -> Self {
        let Generation { request, model, prompts, seed, .. } = &*generation;
        let prompt = index / request.choices;
        let tokens = prompts[prompt].clone();
        let repeat = index % request.choices;
        let echo = match &request.input {
            Input::Prompts(given) if request.echo => Some(Echo::new(&given[prompt], &tokens, &model.tokenizer)),
            _ => None,
        };
        let mut choice = Self {
            reporter: Reporter::new(outbox, index, if repeat == 0 { tokens.len() } else { 0 }),
            prompt,
            echo,
            generated: 0,
            limit: request.max_tokens.min(model.info().context_length - tokens.len()),
            sampler: Sampler::new(&request.sampling, *seed, repeat, model.info().vocabulary_size),
            decoder: generation.decoder(),
            guide: None,
            budget: generation.budget(),
            ends_at_once: None,
            is_done: false,
            tokens,
            generation,
        };
        if let Err(error) = choice.begin(index) {
            choice.fail(error);
        }
        choice
    }

    fn begin(&mut self, index: usize) -> Result<()> {
        self.guide = self.generation.guide.as_ref().map(Guide::fork).transpose()?;
        if let Some(echo) = &self.echo {
            let mut event =
                Event { delta: Delta { content: echo.text.clone(), ..Delta::default() }, ..Event::default() };
            if self.generation.request.sampling.logprobs.is_some() {
                self.tokens.truncate(1);
                event.logprobs = Some(unscored(&self.generation.model.tokenizer, self.tokens[0], 0));
            }
            self.reporter.send(event);
        }
        self.ends_at_once = self.prepare_next()?;
        // A prompt that is being scored is computed again, and so is the answer after it.
        if self.ends_at_once.is_none() && self.known_ahead().is_empty() {
            self.resume(self.generation.clone().resumed(index))?;
        }
        Ok(())
    }

    /// Takes the tokens that another engine has picked. They are then computed as a prompt is, many in a step.
    fn resume(&mut self, tokens: &[u32]) -> Result<()> {
        for &token in tokens {
            let (event, has_stopped) = self.extend_answer(token, None)?;
            if has_stopped || self.generated == tokens.len().min(self.limit) {
                return self.report(event, has_stopped);
            }
            self.reporter.send(event);
        }
        Ok(())
    }

    fn take(&mut self, picked: &Picked) -> Result<()> {
        let (event, has_stopped) = match &self.echo {
            Some(echo) if !self.known_ahead().is_empty() => {
                let logprobs = logprobs(&self.generation.model.tokenizer, picked, echo.offsets[self.tokens.len()]);
                self.tokens.push(picked.token);
                (Event { logprobs: Some(logprobs), ..Event::default() }, false)
            }
            _ => self.extend_answer(picked.token, Some(picked))?,
        };
        self.report(event, has_stopped)
    }

    /// Sends a token's event, as the last one if no token can follow.
    fn report(&mut self, event: Event, has_stopped: bool) -> Result<()> {
        let reason = if has_stopped { Some(FinishReason::Stop) } else { self.prepare_next()? };
        match reason {
            Some(reason) => self.finish(event, reason),
            None => self.reporter.send(event),
        }
        Ok(())
    }

    /// Also returns whether the token has ended the answer. One that is an end itself is no part of it, unless asked for.
    fn extend_answer(&mut self, token: u32, picked: Option<&Picked>) -> Result<(Event, bool)> {
        let Generation { request, model, .. } = &*self.generation;
        let is_end = self.generation.ends_answer(token);
        if is_end && !request.text.keeps_stop {
            return Ok((Event::default(), true));
        }
        if !is_end && let Some(guide) = &mut self.guide {
            guide.accept(token)?;
        }
        if let Some(budget) = &mut self.budget {
            budget.accept(token, &mut self.decoder);
        }
        self.tokens.push(token);
        self.generated += 1;
        self.sampler.accept(token);
        let offset = self.echo.as_ref().map_or(0, |echo| echo.characters) + self.decoder.characters();
        let (delta, has_stopped) = self.decoder.push_token(&model.tokenizer, token);
        let logprobs = request.sampling.logprobs.map(|_| match picked {
            Some(picked) => logprobs(&model.tokenizer, picked, offset),
            None => unscored(&model.tokenizer, token, offset),
        });
        Ok((Event { token: Some(token), delta, logprobs, ..Event::default() }, is_end || has_stopped))
    }

    /// Masks the next token. Returns why there can be none, if that is so.
    fn prepare_next(&mut self) -> Result<Option<FinishReason>> {
        let generation = &*self.generation;
        if let Some(&next) = self.known_ahead().first() {
            self.sampler.restrict(mask::of(&[next], generation.model.info().vocabulary_size));
            return Ok(None);
        }
        let by_grammar = match self.guide.as_mut().map(Guide::allowed).transpose()? {
            Some(None) => return Ok(Some(FinishReason::Stop)),
            allowed => allowed.flatten().unwrap_or_default(),
        };
        if self.generated == self.limit {
            return Ok(Some(FinishReason::Length));
        }
        // A grammar allows no tag in the middle of a character, so the tag then waits for that character's end.
        let due = self.budget.as_ref().and_then(|budget| budget.due(&self.decoder));
        if let Some(token) = due.filter(|&token| mask::allows(&by_grammar, token)) {
            self.sampler.restrict(mask::of(&[token], generation.model.info().vocabulary_size));
            return Ok(None);
        }
        let mut allowed = mask::intersection(by_grammar, &generation.allowed);
        if mask::allows_nothing(&allowed) {
            let error = error!(InvalidRequest, "allowed_token_ids has no token with which the format can go on");
            return Err(error.with_param("allowed_token_ids"));
        }
        if self.generated < generation.request.text.min_tokens {
            let going_on = mask::intersection(allowed.clone(), &generation.not_ending);
            if !mask::allows_nothing(&going_on) {
                allowed = going_on;
            }
        }
        self.sampler.restrict(allowed);
        Ok(None)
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

    fn known_ahead(&self) -> &[u32] {
        self.generation.prompts[self.prompt].get(self.tokens.len()..).unwrap_or_default()
    }

    fn image_row(&self, position: usize) -> &[f32] {
        self.generation.image_row(position)
    }

    fn adapter(&self) -> Option<AdapterId> {
        self.generation.adapter
    }

    fn wants(&self) -> Want {
        if self.is_done {
            return Want::Nothing;
        }
        Want::Tokens { most: self.known_ahead().len() + self.limit - self.generated }
    }

    fn pick(&mut self, ahead: usize) -> Option<Pick> {
        match ahead {
            0 => Some(self.sampler.pick(&self.tokens).clone()),
            _ if !self.known_ahead().is_empty() => None,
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

fn entry(tokenizer: &Tokenizer, id: u32, value: Option<f32>) -> Logprob {
    Logprob { id, spelling: tokenizer.spelling(id).to_vec(), bytes: tokenizer.visible_bytes(id).to_vec(), value }
}

/// For a token that this engine has not predicted.
fn unscored(tokenizer: &Tokenizer, token: u32, offset: usize) -> TokenLogprobs {
    TokenLogprobs { offset, chosen: entry(tokenizer, token, None), top: Vec::new() }
}

fn logprobs(tokenizer: &Tokenizer, picked: &Picked, offset: usize) -> TokenLogprobs {
    let entry = |&(id, logit): &(u32, u32)| entry(tokenizer, id, Some(logprob(picked, logit)));
    TokenLogprobs {
        offset,
        chosen: entry(&(picked.token, picked.logit)),
        top: picked.top[..picked.top_count].iter().map(entry).collect(),
    }
}
