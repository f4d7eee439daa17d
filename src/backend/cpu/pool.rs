//! Threads that share out one job at a time. A token needs hundreds of jobs, so idle workers spin before they sleep.
#![allow(unsafe_code)]

use crate::error::{Result, error};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock, TryLockError};
use std::thread::{self, JoinHandle};

const SPINS_BEFORE_YIELD: u32 = 200;
const SPINS_BEFORE_SLEEP: u32 = 2000;
/// Jobs are cut finer than the thread count, so that one slow core does not hold up the rest.
const SHARES_PER_THREAD: usize = 4;

type Job<'a> = &'a (dyn Fn() + Sync + 'a);

#[derive(Default)]
struct Shared {
    /// Workers hold the read lock for as long as they use the job.
    job: RwLock<Option<Job<'static>>>,
    jobs_started: AtomicUsize,
    stopping: AtomicBool,
    panicked: AtomicBool,
}

pub struct Pool {
    shared: Arc<Shared>,
    workers: Vec<JoinHandle<()>>,
}

impl Pool {
    /// The calling thread counts as one of `threads`.
    pub fn new(threads: usize) -> Result<Self> {
        let mut pool = Self { shared: Arc::default(), workers: Vec::new() };
        for _ in 1..threads {
            let shared = pool.shared.clone();
            let worker = thread::Builder::new().name("samebit-cpu".into()).spawn(move || shared.work());
            pool.workers.push(worker.map_err(|cause| error!(OutOfMemory, "cannot start {threads} threads: {cause}"))?);
        }
        Ok(pool)
    }

    /// Calls `work` with each chunk of `items` and its index. Returns whether any call returned true.
    pub fn for_each_chunk<T: Send>(
        &mut self,
        items: &mut [T],
        size: usize,
        work: impl Fn(usize, &mut [T]) -> bool + Sync,
    ) -> bool {
        let run = |first: usize, share: &mut [T]| {
            share.chunks_mut(size).enumerate().fold(false, |any, (index, chunk)| work(first + index, chunk) | any)
        };
        let chunks = items.len().div_ceil(size);
        if self.workers.is_empty() || chunks < 2 {
            return run(0, items);
        }
        let per_share = chunks.div_ceil((self.workers.len() + 1) * SHARES_PER_THREAD);
        let (shares, any) = (Mutex::new(items.chunks_mut(size * per_share).enumerate()), AtomicBool::new(false));
        let next = || shares.lock().ok()?.next();
        self.run(&|| {
            while let Some((index, share)) = next() {
                any.fetch_or(run(index * per_share, share), SeqCst);
            }
        });
        any.into_inner()
    }

    fn run(&mut self, job: Job<'_>) {
        struct Withdraw<'a>(&'a Shared);
        impl Drop for Withdraw<'_> {
            fn drop(&mut self) {
                self.0.set_job(None);
            }
        }
        let withdraw = Withdraw(&self.shared);
        // SAFETY: only the lifetime changes. Workers use the job under the read lock alone, and `withdraw` takes the
        // write lock and removes the job before this function returns or unwinds.
        self.shared.set_job(Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) }));
        self.shared.jobs_started.fetch_add(1, SeqCst);
        self.workers.iter().for_each(|worker| worker.thread().unpark());
        job();
        drop(withdraw);
        assert!(!self.shared.panicked.load(SeqCst), "a CPU worker panicked");
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            // Workers catch their panics, and `run` has reported them.
            let _ = worker.join();
        }
    }
}

impl Shared {
    fn set_job(&self, job: Option<Job<'static>>) {
        let mut spins = 0u32;
        loop {
            match self.job.try_write() {
                Ok(mut slot) => return *slot = job,
                Err(TryLockError::Poisoned(slot)) => return *slot.into_inner() = job,
                Err(TryLockError::WouldBlock) => relax(spins),
            }
            spins = spins.saturating_add(1);
        }
    }

    fn work(&self) {
        let (mut seen, mut spins) = (0, 0);
        while !self.stopping.load(SeqCst) {
            let started = self.jobs_started.load(SeqCst);
            if started != seen {
                (seen, spins) = (started, 0);
                if let Ok(slot) = self.job.try_read()
                    && let Some(job) = *slot
                    && std::panic::catch_unwind(std::panic::AssertUnwindSafe(job)).is_err()
                {
                    self.panicked.store(true, SeqCst);
                }
            } else if spins < SPINS_BEFORE_SLEEP {
                relax(spins);
                spins += 1;
            } else {
                thread::park();
            }
        }
    }
}

fn relax(spins: u32) {
    if spins < SPINS_BEFORE_YIELD { std::hint::spin_loop() } else { thread::yield_now() }
}
