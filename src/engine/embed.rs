//! Texts to embed or pairs to score, each as a task that pools its rows into a vector.

use super::model::Model;
use super::outbox::{Outbox, Reporter};
use crate::error::{Error, Result, bail, error};
use crate::models::{Embedding, Pooling};
use crate::request::{EmbeddingRequest, Event, Prompt};
use crate::schedule::{Note, Task, Tasks, Want};
use std::cell::RefCell;
use std::rc::Rc;

pub struct Texts {
    pub settings: Embedding,
    pub texts: Vec<Vec<u32>>,
    pub truncated: Vec<bool>,
    pub dimensions: usize,
    /// Where token type 1 begins. The pairs of a request share their first text.
    pub second_text: Option<usize>,
}

impl Texts {
    /// Tokenizes the texts, and refuses any that is too long.
    pub fn new(model: &Model, settings: Embedding, request: EmbeddingRequest) -> Result<Self> {
        let (tokenizer, most) = (&model.tokenizer, model.info().context_length);
        let prefix = tokenizer.prefixes.find(request.prompt_name.as_deref())?;
        let tokenize = |(index, input): (usize, Prompt)| {
            let (mut tokens, closing) = match input {
                Prompt::Text(text) => (tokenizer.encode_text(&[prefix, &text].concat()), tokenizer.closing()),
                Prompt::Tokens(_) if request.prompt_name.is_some() && !prefix.is_empty() => {
                    bail!(
                        InvalidRequest,
                        "input {index} is token ids, which are used as they are; leave out prompt_name"
                    )
                }
                Prompt::Tokens(tokens) => (tokens, None),
            };
            match tokens.len() + usize::from(closing.is_some()) {
                0 => bail!(InvalidRequest, "input {index} has no tokens"),
                count if count > most && !request.truncates => Err(error!(
                    ContextLengthExceeded,
                    "input {index} has {count} tokens, and the model takes {most}; shorten it, or set truncate to true"
                )
                .with_overflow(count, most)),
                count => {
                    tokens.truncate(most - usize::from(closing.is_some()));
                    Ok((tokens.into_iter().chain(closing).collect::<Vec<_>>(), count > most))
                }
            }
        };
        let texts = request.inputs.into_iter().enumerate().map(tokenize).collect::<Result<_>>();
        let (texts, truncated) = texts.map_err(|error| error.with_param("input"))?;
        Ok(Self { settings, texts, truncated, dimensions: request.dimensions, second_text: None })
    }

    pub fn into_tasks(self, outbox: Rc<RefCell<Outbox>>) -> Tasks {
        let Self { settings, texts, dimensions, second_text, .. } = self;
        Box::new(texts.into_iter().enumerate().map(move |(index, tokens)| {
            let reporter = Reporter::new(&outbox, index, tokens.len());
            let sum = vec![0.0; dimensions];
            Box::new(Text { settings, reporter, tokens, second_text, rows_seen: 0, sum }) as Box<dyn Task>
        }))
    }
}

struct Text {
    settings: Embedding,
    reporter: Reporter,
    tokens: Vec<u32>,
    second_text: Option<usize>,
    rows_seen: usize,
    /// Of those rows that the pooling counts.
    sum: Vec<f64>,
}

impl Text {
    /// IEEE 754 fixes these f64 steps, the square root too.
    fn vector(&self) -> Vec<f32> {
        let divisor = match self.settings.pooling {
            _ if self.settings.normalizes => self.sum.iter().map(|value| value * value).sum::<f64>().sqrt().max(1e-12),
            Pooling::Mean => self.tokens.len() as f64,
            _ => 1.0,
        };
        // Adding zero turns -0, which JSON would lose, into 0.
        self.sum.iter().map(|value| (value / divisor) as f32 + 0.0).collect()
    }
}

impl Task for Text {
    fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    fn second_text(&self) -> Option<usize> {
        self.second_text
    }

    fn wants(&self) -> Want {
        if self.rows_seen < self.tokens.len() { Want::Rows { from: self.rows_seen } } else { Want::Nothing }
    }

    fn accept_row(&mut self, position: usize, row: &[f32]) {
        if position < self.rows_seen {
            return;
        }
        self.rows_seen += 1;
        let is_last = self.rows_seen == self.tokens.len();
        let counts = match self.settings.pooling {
            Pooling::Mean => true,
            Pooling::First => position == 0,
            Pooling::Last => is_last,
        };
        if counts {
            self.sum.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        if is_last {
            self.reporter.finish(Event { vector: self.vector(), ..Event::default() });
        }
    }

    fn note(&mut self, note: Note) {
        self.reporter.note(note, false);
    }

    fn fail(&mut self, error: Error) {
        self.reporter.fail(error);
    }
}
