//! The library's own thread pool.
//!
//! The calling thread always works too, so the pool holds only its helpers. Threads do not survive
//! `fork`, so a pool belongs to one process id and a child builds its own.

use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;

/// More threads than this are never started, whatever is asked for.
const MOST_THREADS: usize = 1024;
/// About what it costs to put a thread to sleep and wake it again.
const SPIN: Duration = Duration::from_micros(100);
const NAP: Duration = Duration::from_millis(10);

static POOL: ArcSwapOption<Pool> = ArcSwapOption::const_empty();
static CHOSEN_THREADS: AtomicUsize = AtomicUsize::new(0);
static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// Sets the default number of threads. `None` means every core.
pub fn set_threads(count: Option<usize>) {
    CHOSEN_THREADS.store(count.unwrap_or(0), Relaxed);
}

/// The number of threads for `n_jobs`, where -1 is the default number, -2 one fewer, and so on.
pub fn threads(n_jobs: Option<isize>) -> usize {
    let default = match CHOSEN_THREADS.load(Relaxed) {
        0 => *CORES,
        chosen => chosen,
    };
    let count = match n_jobs {
        None => default,
        Some(jobs @ 0..) => jobs.unsigned_abs(),
        Some(jobs) => default.saturating_add_signed(jobs + 1),
    };
    count.clamp(1, MOST_THREADS)
}

/// Runs `job` on this thread and on up to `helpers` others, and calls `idle` while it waits.
///
/// Only free helpers are taken, so that one call never queues behind another.
pub(super) fn share(helpers: usize, job: &(dyn Fn() + Sync), idle: &dyn Fn()) {
    let Some(pool) = Pool::with_at_least(helpers) else {
        return job();
    };
    let running = AtomicUsize::new(0);
    let caller = thread::current();
    pool.threads.in_place_scope(|scope| {
        for _ in 0..pool.reserve(helpers) {
            running.fetch_add(1, Relaxed);
            scope.spawn(|_| {
                let _shift = Shift { pool: &pool, running: &running, caller: &caller };
                job();
            });
        }
        job();
        let finished = Instant::now();
        while running.load(Acquire) > 0 {
            if finished.elapsed() < SPIN {
                std::hint::spin_loop();
            } else {
                idle();
                thread::park_timeout(NAP);
            }
        }
    });
}

struct Pool {
    process: u32,
    threads: rayon::ThreadPool,
    free: AtomicUsize,
}

impl Pool {
    /// `None` when the system grants no threads.
    fn with_at_least(helpers: usize) -> Option<Arc<Pool>> {
        let process = std::process::id();
        match POOL.load_full() {
            // Dropping a parent's pool would signal threads that do not exist here.
            Some(pool) if pool.process != process => std::mem::forget(pool),
            Some(pool) if pool.threads.current_num_threads() >= helpers => return Some(pool),
            _ => {}
        }
        let size = helpers.max(threads(None) - 1);
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(size)
            .thread_name(|index| format!("shoal-{index}"))
            .build()
            .ok()?;
        let pool = Arc::new(Pool { process, threads, free: size.into() });
        POOL.store(Some(pool.clone()));
        Some(pool)
    }

    fn reserve(&self, wanted: usize) -> usize {
        let take = |free: usize| Some(free.saturating_sub(wanted));
        self.free.fetch_update(Relaxed, Relaxed, take).map_or(0, |free| free.min(wanted))
    }
}

/// Reports the end of a helper's job, even one that panics.
struct Shift<'a> {
    pool: &'a Pool,
    running: &'a AtomicUsize,
    caller: &'a thread::Thread,
}

impl Drop for Shift<'_> {
    fn drop(&mut self) {
        self.pool.free.fetch_add(1, Relaxed);
        self.running.fetch_sub(1, Release);
        self.caller.unpark();
    }
}
