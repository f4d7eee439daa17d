//! One request's vectors, made one batch at a time. Each text runs alone, so its bits do not depend on the others.

use super::Model;
use crate::error::{Result, bail, error};
use crate::format::{Embedding, Pooling};
use crate::request::{EmbeddingRequest, Event, Prompt, Totals};
use crate::schedule::Session;

pub struct Embedder {
    settings: Embedding,
    texts: Vec<Vec<u32>>,
    dimensions: usize,
    /// Which text is next, how many of its tokens have run, and the sum of those rows that count.
    index: usize,
    position: usize,
    sum: Vec<f64>,
}

impl Embedder {
    /// Tokenizes the texts, and refuses any that is too long.
    pub fn new(model: &Model, settings: Embedding, request: EmbeddingRequest) -> Result<Self> {
        let (tokenizer, most) = (&model.tokenizer, model.info().context_length);
        let tokenize = |(index, input): (usize, Prompt)| {
            let (mut tokens, closing) = match input {
                Prompt::Text(text) => (tokenizer.encode_text(&text), tokenizer.closing()),
                Prompt::Tokens(tokens) => (tokens, None),
            };
            match tokens.len() + usize::from(closing.is_some()) {
                0 => bail!(InvalidRequest, "input {index} has no tokens"),
                count if count > most && !request.truncates => Err(error!(
                    ContextLengthExceeded,
                    "input {index} has {count} tokens, and the model takes {most}; shorten it, or set truncate to true"
                )),
                _ => {
                    tokens.truncate(most - usize::from(closing.is_some()));
                    Ok(tokens.into_iter().chain(closing).collect())
                }
            }
        };
        let texts = request.inputs.into_iter().enumerate().map(tokenize).collect::<Result<_>>();
        let (texts, dimensions) = (texts.map_err(|error| error.with_param("input"))?, request.dimensions);
        Ok(Self { settings, texts, dimensions, index: 0, position: 0, sum: vec![0.0; dimensions] })
    }

    /// Yields an event at the end of each text. The event with totals is the last.
    pub async fn step(&mut self, session: &mut Session) -> Result<Option<Event>> {
        let tokens = &self.texts[self.index];
        let (start, rows) = session.features(tokens, self.position).await?;
        // After a lost GPU, rows that have been counted come again.
        for (position, row) in (start..).zip(&rows).skip(self.position - start) {
            let counts = match self.settings.pooling {
                Pooling::Mean => true,
                Pooling::First => position == 0,
                Pooling::Last => position + 1 == tokens.len(),
            };
            self.sum.iter_mut().zip(row).filter(|_| counts).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        self.position = self.position.max(start + rows.len());
        if self.position < tokens.len() {
            return Ok(None);
        }

        // IEEE 754 fixes these f64 steps, the square root too.
        let sum = std::mem::replace(&mut self.sum, vec![0.0; self.dimensions]);
        let divisor = match self.settings.pooling {
            _ if self.settings.normalizes => sum.iter().map(|value| value * value).sum::<f64>().sqrt().max(1e-12),
            Pooling::Mean => tokens.len() as f64,
            _ => 1.0,
        };
        // Adding zero turns -0, which JSON would lose, into 0.
        let vector = sum.iter().map(|value| (value / divisor) as f32 + 0.0).collect();
        (self.index, self.position) = (self.index + 1, 0);
        let totals = || Totals { prompt_tokens: self.texts.iter().map(Vec::len).sum(), ..Totals::default() };
        Ok(Some(Event { vector, totals: (self.index == self.texts.len()).then(totals), ..Event::default() }))
    }
}
