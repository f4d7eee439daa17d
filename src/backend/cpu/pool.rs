//! Threads that share out one job at a time. A token needs hundreds of jobs, so a thread spins before it sleeps.
//!
//! A job never waits for a worker to turn up, and a worker that loses its core holds back only the chunk that it is in.
#![allow(unsafe_code)]

use super::headcount::Headcount;
use super::spin::Spin;
use crate::error::Result;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock, RwLock, TryLockError};
use std::thread::{self, Thread};
use std::time::Duration;

/// Whether this build can have more than one thread.
pub const HAS_THREADS: bool = cfg!(any(not(target_arch = "wasm32"), target_feature = "atomics"));

/// A caller that sleeps looks for a trapped worker this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(20);

/// It takes the index of the seat that runs it.
type Job<'a> = &'a (dyn Fn(usize) + Sync + 'a);

/// A thread's place in the pool; the caller has the first. Each has cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Seat {
    /// The next chunk of this seat's share of the job.
    next_chunk: AtomicUsize,
    /// Counts the jobs that this seat has been called to.
    calls: AtomicUsize,
    is_asleep: AtomicBool,
    thread: OnceLock<Thread>,
}

struct Shared {
    /// Workers hold the read lock for as long as they use the job.
    job: RwLock<Option<Job<'static>>>,
    seats: Vec<Seat>,
    /// Whether the last wake-up came in mid-step, where a worker has had no good reason to fall asleep.
    is_mid_step: AtomicBool,
    /// How long the first worker has slept in mid-step, in microseconds. The caller has then had no core.
    overslept: AtomicU32,
    /// In milliseconds. Each thread's may have an origin of its own.
    clock: fn() -> f64,
    stopping: AtomicBool,
    panicked: AtomicBool,
}

/// Clones take turns at the same workers, from the same thread.
pub struct Pool {
    shared: Arc<Shared>,
    workers: Rc<Workers>,
    headcount: Headcount,
    has_paused: bool,
}

/// Dropping it ends them.
struct Workers(Arc<Shared>);

/// Wasm cannot start a thread, so a pool leaves its seats here for the workers that JS starts.
#[cfg(target_arch = "wasm32")]
static VACANCIES: std::sync::Mutex<Vec<(Arc<Shared>, usize)>> = std::sync::Mutex::new(Vec::new());

/// Works for a pool that has a seat open, until that pool is dropped.
#[cfg(target_arch = "wasm32")]
pub fn join_pool() {
    let vacancy = VACANCIES.lock().unwrap_or_else(std::sync::PoisonError::into_inner).pop();
    if let Some((shared, seat)) = vacancy {
        shared.work(seat);
    }
}

/// A trap does not unwind, so its thread never lets go of the job.
static TRAPPED: AtomicBool = AtomicBool::new(false);

/// Makes the thread that waits for a trapped one trap too, instead of waiting for ever.
#[cfg(target_arch = "wasm32")]
pub fn report_trap() {
    TRAPPED.store(true, SeqCst);
}

#[cfg(target_arch = "wasm32")]
fn start_worker(shared: Arc<Shared>, seat: usize) -> std::io::Result<()> {
    VACANCIES.lock().unwrap_or_else(std::sync::PoisonError::into_inner).push((shared, seat));
    Ok(())
}

#[cfg(not(target_arch = "wasm32"))]
fn start_worker(shared: Arc<Shared>, seat: usize) -> std::io::Result<()> {
    thread::Builder::new().name("samebit-cpu".into()).spawn(move || shared.work(seat)).map(drop)
}

/// A slice whose chunks go to different threads.
struct Chunks<T> {
    start: *mut T,
    length: usize,
    size: usize,
}

// SAFETY: all that a shared `Chunks` allows is to send each chunk to one thread.
unsafe impl<T: Send> Sync for Chunks<T> {}

impl<T> Chunks<T> {
    /// # Safety
    /// The slice must be borrowed for `'a`, and have a chunk `index`, which is taken only once.
    unsafe fn take<'a>(&self, index: usize) -> &'a mut [T] {
        let first = index * self.size;
        // SAFETY: the chunk lies within the slice, and nothing else refers to it.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(first), self.size.min(self.length - first)) }
    }
}

impl Pool {
    /// The calling thread counts as one of `threads`, and has to be the one that runs the jobs.
    pub fn new(threads: usize, clock: fn() -> f64) -> Result<Self> {
        let seats: Vec<Seat> = (0..threads).map(|_| Seat::default()).collect();
        seats[0].thread.get_or_init(thread::current);
        let shared = Shared {
            job: RwLock::default(),
            seats,
            is_mid_step: false.into(),
            overslept: 0.into(),
            clock,
            stopping: false.into(),
            panicked: false.into(),
        };
        let pool = Self::of(Rc::new(Workers(Arc::new(shared))));
        // The last vacancy is filled first, and the first seats rest last.
        let started = (1..threads).rev().try_for_each(|seat| start_worker(pool.shared.clone(), seat));
        started.map_err(|cause| crate::error::error!(OutOfMemory, "cannot start {threads} threads: {cause}"))?;
        Ok(pool)
    }

    fn of(workers: Rc<Workers>) -> Self {
        let shared = workers.0.clone();
        Self { headcount: Headcount::new(shared.seats.len() - 1), shared, workers, has_paused: true }
    }

    /// The threads that take part in jobs at present.
    pub fn threads(&mut self) -> usize {
        let workers = self.headcount.active(self.shared.clock);
        self.has_paused |= workers == 0;
        1 + workers
    }

    /// Ends a step: the next job may be long in coming.
    pub fn pause(&mut self) {
        self.has_paused = true;
    }

    /// Calls `work` with each chunk of `items` and its index. Returns whether any call returned true.
    ///
    /// Each thread goes through a share of its own, which is one run of memory, and then helps with the others'.
    pub fn for_each_chunk<T: Send>(
        &mut self,
        items: &mut [T],
        size: usize,
        work: impl Fn(usize, &mut [T]) -> bool + Sync,
    ) -> bool {
        // Through a reference, the work is compiled once for both ways.
        let work: &(dyn Fn(usize, &mut [T]) -> bool + Sync) = &work;
        let count = items.len().div_ceil(size);
        let threads = if HAS_THREADS && count > 1 { self.threads().min(count) } else { 1 };
        if threads == 1 {
            return items.chunks_mut(size).enumerate().fold(false, |any, (index, chunk)| work(index, chunk) | any);
        }
        let chunks = Chunks { start: items.as_mut_ptr(), length: items.len(), size };
        // SAFETY: `items` stays borrowed until `for_each_index` returns, which gives each index below `count` once.
        self.for_each_index(count, threads, &|index| work(index, unsafe { chunks.take(index) }))
    }

    /// As [`Self::for_each_chunk`], for two buffers with equally many chunks. Each comes with the size of its chunks.
    pub fn for_each_chunk_of_both<T: Send>(
        &mut self,
        (first, first_size): (&mut [T], usize),
        (second, size): (&mut [T], usize),
        work: impl Fn(usize, &mut [T], &mut [T]) -> bool + Sync,
    ) -> bool {
        assert_eq!(first.len().div_ceil(first_size), second.len().div_ceil(size));
        let chunks = Chunks { start: second.as_mut_ptr(), length: second.len(), size };
        // SAFETY: `second` stays borrowed until this returns, and each index of its chunks comes once.
        self.for_each_chunk(first, first_size, |index, chunk| work(index, chunk, unsafe { chunks.take(index) }))
    }

    fn for_each_index(&mut self, count: usize, threads: usize, work: &(dyn Fn(usize) -> bool + Sync)) -> bool {
        let Self { shared, headcount, has_paused, .. } = self;
        let seats = &shared.seats[..threads];
        let share_start = |seat: usize| (count * seat).div_ceil(threads);
        for (index, seat) in seats.iter().enumerate() {
            seat.next_chunk.store(share_start(index), SeqCst);
        }
        let any = AtomicBool::new(false);
        let job = |own: usize| {
            for owner in (own..own + threads).map(|seat| seat % threads) {
                let end = share_start(owner + 1);
                let indices = std::iter::repeat_with(|| seats[owner].next_chunk.fetch_add(1, SeqCst));
                for index in indices.take_while(|&index| index < end) {
                    if work(index) {
                        any.store(true, SeqCst);
                    }
                }
            }
        };
        let mut caller =
            Caller { shared, headcount, is_mid_step: !std::mem::take(has_paused), start: (shared.clock)() };
        caller.note_oversleep();
        // SAFETY: only the lifetime changes. Workers use the job under the read lock alone, and dropping `caller` takes
        // the write lock and removes the job before this function returns or unwinds.
        caller.set_job(Some(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(&job) }));
        for seat in &seats[1..] {
            caller.call(seat);
        }
        job(0);
        drop(caller);
        assert!(!shared.panicked.load(SeqCst), "a CPU worker panicked");
        any.into_inner()
    }
}

impl Clone for Pool {
    fn clone(&self) -> Self {
        Self::of(self.workers.clone())
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.0.stopping.store(true, SeqCst);
        self.0.seats[1..].iter().for_each(Seat::wake);
    }
}

/// The caller's side of one job, which ends when this is dropped.
struct Caller<'a> {
    shared: &'a Shared,
    headcount: &'a mut Headcount,
    is_mid_step: bool,
    start: f64,
}

impl Caller<'_> {
    fn now(&self) -> f64 {
        (self.shared.clock)()
    }

    fn note_oversleep(&mut self) {
        if self.shared.overslept.load(SeqCst) > 0 {
            let now = self.now();
            self.headcount.note_wait(now - f64::from(self.shared.overslept.swap(0, SeqCst)) / 1000.0, now);
        }
    }

    fn call(&mut self, seat: &Seat) {
        seat.calls.fetch_add(1, SeqCst);
        if seat.is_asleep.load(SeqCst) {
            self.shared.is_mid_step.store(self.is_mid_step, SeqCst);
            // On a busy machine, the worker may wake on this very core.
            let start = self.now();
            seat.wake();
            self.headcount.note_wait(start, self.now());
        }
    }

    /// Waits for the workers to let go of the job that there is.
    fn set_job(&mut self, job: Option<Job<'static>>) {
        let seat = &self.shared.seats[0];
        let mut spin = Spin::default();
        let mut slot = loop {
            match self.shared.job.try_write() {
                Ok(slot) => break slot,
                Err(TryLockError::Poisoned(slot)) => break slot.into_inner(),
                Err(TryLockError::WouldBlock) => {}
            }
            if !spin.turn(self.shared.clock) && seat.is_asleep.swap(true, SeqCst) {
                // Sleeping frees a core for the worker. The lock has been tried since the flag was raised.
                assert!(!TRAPPED.load(SeqCst), "a CPU worker trapped");
                thread::park_timeout(LONGEST_SLEEP);
            }
        };
        *slot = job;
        if let Some(since) = spin.since {
            seat.is_asleep.store(false, SeqCst);
            // A worker's last chunk may take as long as all of the caller's did, with no core lost.
            let due = since + (since - self.start);
            let now = self.now();
            if now > due {
                self.headcount.note_wait(due, now);
            }
        }
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        self.set_job(None);
    }
}

impl Seat {
    fn wake(&self) {
        if self.is_asleep.load(SeqCst)
            && self.is_asleep.swap(false, SeqCst)
            && let Some(thread) = self.thread.get()
        {
            thread.unpark();
        }
    }
}

impl Shared {
    /// Only the first worker reports, since it is called to every job. The caller's last chunk may take as long as the
    /// worker has `worked` on the job, with no core lost.
    fn sleep(&self, index: usize, worked: f64) {
        let start = (self.clock)();
        thread::park();
        if index == 1 && self.is_mid_step.swap(false, SeqCst) {
            self.overslept.store((((self.clock)() - start - worked) * 1000.0) as u32, SeqCst);
        }
    }

    fn work(&self, index: usize) {
        let seat = &self.seats[index];
        seat.thread.get_or_init(thread::current);
        let mut answered = 0;
        let mut spin = Spin::default();
        let mut called_at = 0.0;
        while !self.stopping.load(SeqCst) {
            let calls = seat.calls.load(SeqCst);
            if calls != answered {
                answered = calls;
                spin = Spin::default();
                called_at = (self.clock)();
                seat.is_asleep.store(false, SeqCst);
                if let Ok(slot) = self.job.try_read()
                    && let Some(job) = *slot
                    && std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| job(index))).is_err()
                {
                    self.panicked.store(true, SeqCst);
                }
                self.seats[0].wake();
            } else if !spin.turn(self.clock) && seat.is_asleep.swap(true, SeqCst) {
                // The calls have been looked at since the flag was raised, so a later one sees the flag.
                self.sleep(index, spin.since.map_or(0.0, |since| since - called_at));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc;

    #[test]
    fn each_chunk_is_worked_on_once_by_any_number_of_threads() {
        for threads in [1, 2, 5] {
            let mut pool = Pool::new(threads, || 0.0).unwrap();
            for length in 0..200 {
                let mut items = vec![0; length];
                let any = pool.for_each_chunk(&mut items, 3, |index, chunk| {
                    chunk.iter_mut().for_each(|item| *item += index + 1);
                    index == 7
                });
                assert_eq!(items, (0..length).map(|item| item / 3 + 1).collect::<Vec<_>>());
                assert_eq!(any, length > 21);
            }
        }
    }

    #[test]
    fn a_worker_that_stops_holds_back_one_chunk_and_is_then_rested() {
        static HAS_RESUMED: AtomicBool = AtomicBool::new(false);
        let mut pool = Pool::new(2, || if HAS_RESUMED.load(SeqCst) { 1000.0 } else { 0.0 }).unwrap();
        let caller = thread::current().id();
        let (stuck, is_stuck) = mpsc::sync_channel(1);
        let is_stuck = std::sync::Mutex::new(is_stuck);
        let done = AtomicUsize::new(0);
        let shared = pool.shared.clone();
        pool.for_each_chunk(&mut [0; 100], 1, |index, _| {
            if thread::current().id() != caller {
                stuck.send(()).unwrap();
                while !shared.seats[0].is_asleep.load(SeqCst) {
                    thread::yield_now();
                }
                assert_eq!(done.load(SeqCst), 99);
                HAS_RESUMED.store(true, SeqCst);
            } else if index == 0 {
                is_stuck.lock().unwrap().recv().unwrap();
            }
            done.fetch_add(1, SeqCst);
            false
        });
        assert_eq!((done.into_inner(), pool.threads()), (100, 1));
    }
}
