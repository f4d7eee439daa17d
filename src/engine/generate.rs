//! One request's answers, made one short step at a time.

use super::Model;
use super::guide::Guide;
use crate::error::{Result, bail};
use crate::exact::random;
use crate::plan::Picked;
use crate::request::{Event, FinishReason, Input, Logprob, Prompt, Request, TokenLogprobs, Totals};
use crate::sample::{Sampler, logprob};
use crate::schedule::Session;
use crate::text::{AnswerDecoder, CallParser, Date, Thinking, Tokenizer, too_long};
use std::sync::Arc;

pub struct Generation {
    model: Arc<Model>,
    request: Request,
    prompts: Vec<Vec<u32>>,
    thinking: Thinking,
    guide: Option<Guide>,
    seed: u64,
    /// Counts through the choices of every prompt.
    choice: usize,
    answer: Option<Answer>,
    totals: Totals,
}

struct Answer {
    /// The prompt, and the answer so far.
    tokens: Vec<u32>,
    generated: usize,
    limit: usize,
    sampler: Sampler,
    decoder: AnswerDecoder,
}

impl Generation {
    /// Makes the prompts, and refuses any that cannot be answered.
    pub fn new(model: Arc<Model>, request: Request) -> Result<Self> {
        let field = if matches!(request.input, Input::Chat { .. }) { "messages" } else { "prompt" };
        let (prompts, thinking) = prompts(&model, &request).map_err(|error| error.with_param(field))?;
        let constraint = &request.constraint;
        let guide =
            |thinking| Guide::new(&model, &constraint.grammar(thinking, model.chat.call_syntax)?, constraint.field());
        // A format that nothing fits would otherwise show only after the reasoning. With tools, a call always fits.
        let is_format_alone = !constraint.is_empty() && constraint.tools.is_empty();
        if is_format_alone && matches!(thinking, Thinking::Possible(_) | Thinking::Opened(_)) {
            guide(Thinking::Never)?;
        }
        let guide = (!constraint.is_empty()).then(|| guide(thinking)).transpose()?;
        let seed = request.sampling.seed.unwrap_or_else(model.platform.entropy);
        Ok(Self { model, request, prompts, thinking, guide, seed, choice: 0, answer: None, totals: Totals::default() })
    }

    /// The same on every route, and another in each turn of a conversation.
    pub fn key(&self) -> u64 {
        self.prompts[0].iter().fold(self.request.sampling.seed.unwrap_or(0), |key, &token| random(key, token.into()))
    }

    fn decoder(&self) -> AnswerDecoder {
        let (constraint, chat) = (&self.request.constraint, &self.model.chat);
        let decoder = AnswerDecoder::new(&self.request.stops, self.thinking);
        let calls = || CallParser::new(chat.call_syntax, chat.call_syntax.is_tagged && constraint.allows_free_text());
        if self.guide.is_some() {
            decoder.guided(chat.markers(), (!constraint.tools.is_empty()).then(calls))
        } else {
            decoder
        }
    }

    /// Holds the next token to the grammar, or ends an answer that can have no more.
    fn restrict(&mut self, answer: &mut Answer, event: &mut Event) -> Result<()> {
        if let Some(guide) = self.guide.as_mut().filter(|_| event.finish.is_none()) {
            match guide.allowed()? {
                Some(allowed) => answer.sampler.restrict(allowed),
                None => event.finish = Some(FinishReason::Stop),
            }
        }
        Ok(())
    }

    fn begin_answer(&mut self, session: &mut Session) -> Answer {
        let (request, info) = (&self.request, self.model.info());
        let (tokens, repeat) = (self.prompts[self.choice / request.choices].clone(), self.choice % request.choices);
        if repeat == 0 {
            if !request.cache_prompt {
                session.forget();
            }
            self.totals.prompt_tokens += tokens.len();
            self.totals.cached_tokens += session.reusable(&tokens);
        }
        Answer {
            generated: 0,
            limit: request.max_tokens.min(info.context_length - tokens.len()),
            sampler: Sampler::new(&request.sampling, self.seed, repeat, info.vocabulary_size),
            decoder: self.decoder(),
            tokens,
        }
    }

    /// One batch of prefill, which yields nothing, or one token. The event with totals is the last.
    pub async fn step(&mut self, session: &mut Session) -> Result<Option<Event>> {
        let is_new = self.answer.is_none();
        let mut answer = self.answer.take().unwrap_or_else(|| self.begin_answer(session));
        let mut event = Event { choice: self.choice, ..Event::default() };
        if is_new {
            self.guide.as_mut().filter(|_| self.choice > 0).map(Guide::restart).transpose()?;
            self.restrict(&mut answer, &mut event)?;
        }
        if event.finish.is_none() && answer.generated < answer.limit {
            let picked = match self.compute(&mut answer, session).await {
                Ok(Some(picked)) => picked,
                // After an error too, since the answer may go on with another session.
                unfinished => {
                    self.answer = Some(answer);
                    return unfinished.map(|_| None);
                }
            };
            self.accept(&mut answer, &picked, &mut event)?;
            self.restrict(&mut answer, &mut event)?;
        }
        event.finish = event.finish.or((answer.generated == answer.limit).then_some(FinishReason::Length));
        if event.finish.is_none() {
            self.answer = Some(answer);
            return Ok(Some(event));
        }

        event.delta.append(&answer.decoder.finish());
        if event.finish == Some(FinishReason::Stop) && answer.decoder.has_called() {
            event.finish = Some(FinishReason::ToolCalls);
        }
        self.totals.completion_tokens += answer.generated;
        self.totals.reasoning_tokens += answer.decoder.reasoning_tokens();
        self.choice += 1;
        event.totals = (self.choice == self.prompts.len() * self.request.choices).then_some(self.totals);
        Ok(Some(event))
    }

    async fn compute(&mut self, answer: &mut Answer, session: &mut Session) -> Result<Option<Picked>> {
        let clock = self.model.platform.milliseconds;
        let start = clock();
        let picked = session.advance(&answer.tokens, &mut answer.sampler, answer.limit - answer.generated).await?;
        self.totals.drafts.iter_mut().zip(session.take_drafts()).for_each(|(total, more)| *total += more);
        if answer.generated == 0 {
            self.totals.prompt_ms += clock() - start;
        } else {
            self.totals.decode_ms += clock() - start;
            self.totals.decode_steps += usize::from(picked.is_some());
        }
        Ok(picked)
    }

    /// The token that ends an answer is not part of it.
    fn accept(&mut self, answer: &mut Answer, picked: &Picked, event: &mut Event) -> Result<()> {
        let tokenizer = &self.model.tokenizer;
        if tokenizer.ends_answer(picked.token) && (!self.request.ignore_eos || self.guide.is_some()) {
            event.finish = Some(FinishReason::Stop);
            return Ok(());
        }
        self.guide.as_mut().map(|guide| guide.accept(picked.token)).transpose()?;
        answer.tokens.push(picked.token);
        answer.generated += 1;
        answer.sampler.accept(picked.token);
        let offset = answer.decoder.characters();
        let (delta, stopped) = answer.decoder.push_token(tokenizer, picked.token);
        event.delta.append(&delta);
        event.finish = stopped.then_some(FinishReason::Stop);
        event.logprobs = self.request.sampling.logprobs.map(|_| logprobs(tokenizer, picked, offset));
        Ok(())
    }
}

/// Also returns what the prompt leaves open about reasoning.
fn prompts(model: &Model, request: &Request) -> Result<(Vec<Vec<u32>>, Thinking)> {
    let (tokenizer, context) = (&model.tokenizer, model.info().context_length);
    let checked = |tokens: Vec<u32>| match tokens.len() {
        0 => bail!(InvalidRequest, "the prompt has no tokens; the model needs at least one to continue"),
        length if length >= context => Err(too_long(&length, context)),
        _ => Ok(tokens),
    };
    let encoded = |text: &str, encode: fn(&Tokenizer, &str) -> Vec<u32>| {
        tokenizer.check_size(text, context)?;
        checked(encode(tokenizer, text))
    };
    match &request.input {
        Input::Chat { messages, template_kwargs, today } => {
            let today = today.unwrap_or_else(|| Date::from_unix_seconds((model.platform.unix_seconds)()));
            let tools: Vec<_> = request.constraint.tools.iter().map(|tool| tool.declaration.clone()).collect();
            let prompt = model.chat.prompt(messages, &tools, template_kwargs, today)?;
            Ok((vec![encoded(&prompt.text, Tokenizer::encode_protected)?], prompt.thinking))
        }
        Input::Prompts(prompts) => {
            let prompts = prompts.iter().map(|prompt| match prompt {
                Prompt::Text(text) => encoded(text, Tokenizer::encode_prompt),
                Prompt::Tokens(tokens) => checked(tokens.clone()),
            });
            Ok((prompts.collect::<Result<_>>()?, Thinking::Never))
        }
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
