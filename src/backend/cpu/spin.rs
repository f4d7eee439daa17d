//! A busy wait that knows when to give up and sleep.

/// Enough to bridge the gap between two jobs, in prefill too. Any more would be taken from whoever else wants the core.
const LONGEST_MS: f64 = 0.5;
/// A few microseconds' worth. Wasm has no pause instruction, so its turns are far shorter.
const TURNS_BETWEEN_READINGS: u32 = if cfg!(target_arch = "wasm32") { 2048 } else { 256 };
/// Ends the wait where the clock is coarse, or stands still.
const MOST_READINGS: u32 = 300;

#[derive(Default)]
pub struct Spin {
    turns: u32,
    /// The first reading of the clock. A short wait makes none.
    pub since: Option<f64>,
    is_over: bool,
}

impl Spin {
    /// Takes one turn, unless it is time to sleep.
    pub fn turn(&mut self, clock: fn() -> f64) -> bool {
        if self.is_over {
            return false;
        }
        std::hint::spin_loop();
        self.turns += 1;
        if self.turns.is_multiple_of(TURNS_BETWEEN_READINGS) {
            let now = clock();
            let is_late = now - *self.since.get_or_insert(now) >= LONGEST_MS;
            self.is_over = is_late || self.turns >= MOST_READINGS * TURNS_BETWEEN_READINGS;
        }
        true
    }
}
