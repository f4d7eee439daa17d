//! Closes a block of reasoning that has used up `reasoning_budget_tokens`.

use crate::text::AnswerDecoder;

pub struct Budget {
    left: usize,
    /// The tag that closes the block, and how many of its tokens have been written.
    closing: Vec<u32>,
    written: usize,
}

impl Budget {
    pub fn new(tokens: usize, closing: Vec<u32>) -> Self {
        Self { left: tokens, closing, written: 0 }
    }

    /// The token that is due next, once the budget is spent.
    pub fn due(&self, decoder: &AnswerDecoder) -> Option<u32> {
        if self.left > 0 || !decoder.is_reasoning() {
            return None;
        }
        self.closing.get(self.written).copied()
    }

    /// Comes before the decoder gets the token.
    pub fn accept(&mut self, token: u32, decoder: &mut AnswerDecoder) {
        if self.due(decoder) == Some(token) {
            self.written += 1;
            decoder.drop_cut_character();
        } else if decoder.is_reasoning() {
            self.left = self.left.saturating_sub(1);
        }
    }
}
