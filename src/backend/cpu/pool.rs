//! Threads that share out one job at a time. A token needs hundreds of jobs, so idle workers spin before they sleep.
//!
//! A job never waits for a worker to turn up, so workers may start late, or be slow to wake.
#![allow(unsafe_code)]

use crate::error::Result;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, RwLock, TryLockError};
use std::thread::{self, Thread};

/// Whether this build can have more than one thread.
pub const HAS_THREADS: bool = cfg!(any(not(target_arch = "wasm32"), target_feature = "atomics"));

const SPINS_BEFORE_YIELD: u32 = 200;
/// Enough to bridge the gap between two tokens. Wasm can neither pause nor yield, so its spins are far shorter.
const SPINS_BEFORE_SLEEP: u32 = if cfg!(target_arch = "wasm32") { 400_000 } else { 2000 };

type Job<'a> = &'a (dyn Fn() + Sync + 'a);

#[derive(Default)]
struct Shared {
    /// Workers hold the read lock for as long as they use the job.
    job: RwLock<Option<Job<'static>>>,
    jobs_started: AtomicUsize,
    workers: RwLock<Vec<Thread>>,
    stopping: AtomicBool,
    panicked: AtomicBool,
}

pub struct Pool {
    shared: Arc<Shared>,
    threads: usize,
}

/// Wasm cannot start a thread, so a pool leaves its places here for the workers that JS starts.
#[cfg(target_arch = "wasm32")]
static VACANCIES: Mutex<Vec<Arc<Shared>>> = Mutex::new(Vec::new());

/// Works for a pool that has a place open, until that pool is dropped.
#[cfg(target_arch = "wasm32")]
pub fn join_pool() {
    let vacancy = VACANCIES.lock().unwrap_or_else(PoisonError::into_inner).pop();
    vacancy.iter().for_each(|shared| shared.work());
}

/// A trap does not unwind, so its thread never lets go of the job.
static TRAPPED: AtomicBool = AtomicBool::new(false);

/// Makes the thread that waits for a trapped one trap too, instead of waiting for ever.
#[cfg(target_arch = "wasm32")]
pub fn report_trap() {
    TRAPPED.store(true, SeqCst);
}

#[cfg(target_arch = "wasm32")]
fn start_worker(shared: Arc<Shared>) -> std::io::Result<()> {
    VACANCIES.lock().unwrap_or_else(PoisonError::into_inner).push(shared);
    Ok(())
}

#[cfg(not(target_arch = "wasm32"))]
fn start_worker(shared: Arc<Shared>) -> std::io::Result<()> {
    thread::Builder::new().name("samebit-cpu".into()).spawn(move || shared.work()).map(drop)
}

impl Pool {
    /// The calling thread counts as one of `threads`.
    pub fn new(threads: usize) -> Result<Self> {
        let pool = Self { shared: Arc::default(), threads };
        let started = (1..threads).try_for_each(|_| start_worker(pool.shared.clone()));
        started.map_err(|cause| crate::error::error!(OutOfMemory, "cannot start {threads} threads: {cause}"))?;
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.threads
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
        if self.threads == 1 || items.len() <= size {
            return run(0, items);
        }
        let (threads, rest, any) = (self.threads, Mutex::new((0, items)), AtomicBool::new(false));
        // Shares shrink as the job goes on: long runs of memory at first, and all threads end together.
        let next = || {
            let (first, items) = &mut *rest.lock().ok()?;
            let chunks = items.len().div_ceil(size).div_ceil(2 * threads);
            let share = items.split_off_mut(..items.len().min(chunks * size)).filter(|share| !share.is_empty())?;
            Some((std::mem::replace(first, *first + chunks), share))
        };
        self.run(&|| {
            while let Some((first, share)) = next() {
                if run(first, share) {
                    any.store(true, SeqCst);
                }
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
        self.shared.wake();
        job();
        drop(withdraw);
        assert!(!self.shared.panicked.load(SeqCst), "a CPU worker panicked");
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
        self.shared.wake();
    }
}

impl Shared {
    fn wake(&self) {
        self.workers.read().unwrap_or_else(PoisonError::into_inner).iter().for_each(Thread::unpark);
    }

    fn set_job(&self, job: Option<Job<'static>>) {
        let mut spins = 0u32;
        loop {
            match self.job.try_write() {
                Ok(mut slot) => return *slot = job,
                Err(TryLockError::Poisoned(slot)) => return *slot.into_inner() = job,
                Err(TryLockError::WouldBlock) => relax(spins),
            }
            assert!(!TRAPPED.load(SeqCst), "a CPU worker trapped");
            spins = spins.saturating_add(1);
        }
    }

    fn work(&self) {
        self.workers.write().unwrap_or_else(PoisonError::into_inner).push(thread::current());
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
