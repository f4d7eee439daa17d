//! Finds stop strings in text that arrives in pieces.

use std::ops::Range;

/// How much of the end of `text` could be the start of `pattern`.
pub fn partial_match(text: &str, pattern: &str) -> usize {
    let longest = text.len().min(pattern.len().saturating_sub(1));
    (1..=longest).rev().find(|&length| text.as_bytes().ends_with(&pattern.as_bytes()[..length])).unwrap_or(0)
}

pub struct StopFilter {
    stops: Vec<String>,
    /// Whether the stop string that ends the text is part of it.
    pub keeps_stop: bool,
    /// Text that may yet turn out to start a stop string.
    held: String,
    /// The parts of `held` that spell control tokens, which can match but are not shown.
    hidden: Vec<Range<usize>>,
}

impl StopFilter {
    pub fn new(stops: &[String]) -> Self {
        Self { stops: stops.to_vec(), keeps_stop: false, held: String::new(), hidden: Vec::new() }
    }

    /// Returns the text that is now safe to show, and whether a stop string ended it.
    pub fn push(&mut self, text: &str) -> (String, bool) {
        self.held += text;
        let matches = self.stops.iter().filter_map(|stop| Some((self.held.find(stop)?, stop.len())));
        if let Some((start, length)) = matches.min() {
            let shown = self.release(if self.keeps_stop { start + length } else { start });
            self.finish();
            return (shown, true);
        }
        let doubtful = self.stops.iter().map(|stop| partial_match(&self.held, stop)).max().unwrap_or(0);
        (self.release(self.held.len() - doubtful), false)
    }

    /// Takes note of a control token, if a stop string spells it. The next [`Self::push`] looks for the match.
    pub fn push_hidden(&mut self, spelling: &str) {
        if !spelling.is_empty() && self.stops.iter().any(|stop| stop.contains(spelling)) {
            self.hidden.push(self.held.len()..self.held.len() + spelling.len());
            self.held += spelling;
        }
    }

    pub fn finish(&mut self) -> String {
        self.release(self.held.len())
    }

    /// Takes the first `end` bytes out of `held`, and returns those that are shown.
    fn release(&mut self, end: usize) -> String {
        let is_shown = |at: &usize| !self.hidden.iter().any(|range| range.contains(at));
        let shown = self.held[..end].char_indices().filter(|(at, _)| is_shown(at)).map(|(_, letter)| letter).collect();
        self.held.drain(..end);
        self.hidden.retain_mut(|range| {
            *range = range.start.saturating_sub(end)..range.end.saturating_sub(end);
            range.end > 0
        });
        shown
    }
}
