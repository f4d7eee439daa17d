//! Counts the work that a device is given.

use std::cell::Cell;

/// Running totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Counters {
    pub dispatches: u64,
    pub submits: u64,
    /// Buffers, bind groups and pipelines.
    pub objects_made: u64,
    pub bytes_read_back: u64,
    /// Waits for a readback. One serves all that were under way when it began, as it does in a browser.
    pub readbacks: u64,
}

#[derive(Default)]
pub(super) struct Meter {
    pub counters: Cell<Counters>,
    /// How many submits there had been when the last wait for a readback began.
    waited_through: Cell<u64>,
}

impl Meter {
    pub fn count(&self, change: impl FnOnce(&mut Counters)) {
        let mut counters = self.counters.get();
        change(&mut counters);
        self.counters.set(counters);
    }

    /// `submit` is the number, from 1, of the one that is waited for.
    pub fn count_wait(&self, submit: u64) {
        if submit > self.waited_through.get() {
            self.count(|counters| counters.readbacks += 1);
            self.waited_through.set(self.counters.get().submits);
        }
    }
}
