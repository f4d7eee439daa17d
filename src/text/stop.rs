//! Finds stop strings in text that arrives in pieces.

/// How much of the end of `text` could be the start of `pattern`.
pub fn partial_match(text: &str, pattern: &str) -> usize {
    let longest = text.len().min(pattern.len().saturating_sub(1));
    (1..=longest).rev().find(|&length| text.as_bytes().ends_with(&pattern.as_bytes()[..length])).unwrap_or(0)
}

pub struct StopFilter {
    stops: Vec<String>,
    /// Text that may yet turn out to start a stop string.
    held: String,
}

impl StopFilter {
    pub fn new(stops: &[String]) -> Self {
        Self { stops: stops.to_vec(), held: String::new() }
    }

    /// Returns the text that is now safe to show, and whether a stop string ended it.
    pub fn push(&mut self, text: &str) -> (String, bool) {
        self.held += text;
        if let Some(start) = self.stops.iter().filter_map(|stop| self.held.find(stop)).min() {
            self.held.truncate(start);
            return (self.finish(), true);
        }
        let doubtful = self.stops.iter().map(|stop| partial_match(&self.held, stop)).max().unwrap_or(0);
        (self.held.drain(..self.held.len() - doubtful).collect(), false)
    }

    pub fn finish(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}
