//! How many of a pool's workers take part in its jobs.
//!
//! On a busy machine, the caller spends more time waiting for a worker that has lost its core than the worker saves.
//! Then one worker rests. It is tried again after a while, since the other load may have gone.

/// The waiting that is forgiven after a quiet time, in milliseconds.
const MOST_CREDIT: f64 = 20.0;
/// The waiting that is forgiven after a change, and so about what a try costs while the machine stays busy.
/// With much less, the hiccups of an idle virtual machine fail one try after another.
const TRIAL_CREDIT: f64 = 6.0;
/// A worker rests once the waits pass this share of the time at work.
const FORGIVEN_SHARE: f64 = 0.35;
/// The first rest is short, since its cause may have been a single hiccup. Each try that fails makes the next longer.
const SHORTEST_REST_MS: f64 = 20.0;
const REST_GROWTH: f64 = 4.0;
const LONGEST_REST_MS: f64 = 800.0;

pub struct Headcount {
    workers: usize,
    active: usize,
    /// The waiting that would still be forgiven.
    credit: f64,
    credited_until: f64,
    rest_ms: f64,
    recall_at: f64,
}

impl Headcount {
    pub fn new(workers: usize) -> Self {
        Self {
            workers,
            active: workers,
            credit: MOST_CREDIT,
            credited_until: 0.0,
            rest_ms: SHORTEST_REST_MS,
            recall_at: 0.0,
        }
    }

    /// The workers for the next job. The clock is read only while some rest.
    pub fn active(&mut self, clock: impl Fn() -> f64) -> usize {
        if self.active < self.workers {
            // Time that has passed since, as between two requests, counts as quiet.
            if clock() >= self.recall_at {
                self.change_to(self.active + 1, self.recall_at);
            }
        }
        self.active
    }

    /// Workers have held the caller up from `start` to `end`.
    pub fn note_wait(&mut self, start: f64, end: f64) {
        self.credit += (start - self.credited_until) * FORGIVEN_SHARE;
        if self.credit >= MOST_CREDIT {
            self.credit = MOST_CREDIT;
            self.rest_ms = SHORTEST_REST_MS;
        }
        self.credit -= end - start;
        self.credited_until = end;
        if self.credit < 0.0 {
            self.change_to(self.active.saturating_sub(1), end);
            self.rest_ms = (REST_GROWTH * self.rest_ms).min(LONGEST_REST_MS);
        }
    }

    fn change_to(&mut self, active: usize, now: f64) {
        self.active = active;
        self.credit = TRIAL_CREDIT;
        self.credited_until = now;
        self.recall_at = now + self.rest_ms;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Jobs of 0.1 ms of the caller's own work, each with a wait if workers take part. Gives the share of the time
    /// that was spent waiting, and the workers of the last job.
    fn simulate(headcount: &mut Headcount, now: &mut f64, wait: impl Fn(usize, usize) -> f64) -> (f64, usize) {
        let (start, mut waited, mut active) = (*now, 0.0, 0);
        for job in 0..20_000 {
            active = headcount.active(|| *now);
            *now += 0.1;
            let wait = wait(job, active);
            if active > 0 && wait > 0.0 {
                headcount.note_wait(*now, *now + wait);
                *now += wait;
                waited += wait;
            }
        }
        (waited / (*now - start), active)
    }

    #[test]
    fn short_waits_and_rare_long_ones_cost_no_worker() {
        let mut headcount = Headcount::new(3);
        simulate(&mut headcount, &mut 0.0, |job, active| {
            assert_eq!(active, 3);
            if job % 1000 == 999 { 8.0 } else { 0.005 }
        });
    }

    #[test]
    fn a_pause_after_a_busy_time_makes_the_pool_forgiving_again() {
        let (mut headcount, mut now) = (Headcount::new(1), 0.0);
        simulate(&mut headcount, &mut now, |_, _| 3.0);
        now += 2.0 * LONGEST_REST_MS;
        simulate(&mut headcount, &mut now, |job, active| {
            assert_eq!(active, 1);
            if job == 0 { 8.0 } else { 0.0 }
        });
    }

    #[test]
    fn a_worker_that_keeps_holding_jobs_up_rests_and_comes_back_when_that_ends() {
        for workers in [1, 7] {
            let (mut headcount, mut now) = (Headcount::new(workers), 0.0);
            let (waiting, _) = simulate(&mut headcount, &mut now, |_, active| {
                assert!(active + 1 >= workers);
                if active == workers { 3.0 } else { 0.0 }
            });
            assert!(waiting < 0.05, "{waiting}");
            assert_eq!(simulate(&mut headcount, &mut now, |_, _| 0.0).1, workers);
        }
    }
}
