//! The library's own thread pool.
//!
//! The calling thread always works too, so the pool holds only its helpers. Threads do not survive
//! `fork`, so a pool belongs to one process id and a child builds its own.

use std::cell::Cell;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, RwLock};
use std::thread;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;

/// More threads than this are never started, whatever is asked for.
const MOST_THREADS: usize = 1024;
/// About what it costs to put a thread to sleep and wake it again.
const SPIN: Duration = Duration::from_micros(100);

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
/// A helper that is asleep or busy when `job` ends here is not waited for, and never runs it. So
/// one call does not queue behind another, as it would in a Rayon scope.
#[expect(unsafe_code)]
pub(super) fn share(helpers: usize, job: &Job<'_>, idle: &dyn Fn()) {
    let Some(pool) = Pool::with_at_least(helpers) else {
        return job();
    };
    // SAFETY: helpers use the reference only while they hold the read lock. Before this function
    // returns or unwinds, `Offer::drop` takes the write lock and removes the reference.
    let lent = unsafe { std::mem::transmute::<&Job<'_>, &'static Job<'static>>(job) };
    let offer = Offer { job: Arc::new(RwLock::new(Some(lent))), idle };
    for _ in 0..helpers {
        let offered = offer.job.clone();
        pool.threads.spawn(move || {
            if let Ok(Some(job)) = offered.try_read().as_deref() {
                job();
            }
            linger();
        });
    }
    job();
}

type Job<'a> = dyn Fn() + Sync + 'a;

/// A job that helpers may join until this is dropped.
struct Offer<'a> {
    job: Arc<RwLock<Option<&'static Job<'static>>>>,
    idle: &'a dyn Fn(),
}

impl Drop for Offer<'_> {
    fn drop(&mut self) {
        let since = Instant::now();
        // Only a writer's panic could poison the lock, and this is the only writer.
        while self.job.try_write().map(|mut job| *job = None).is_err() {
            if since.elapsed() < 10 * SPIN {
                relax();
            } else {
                // The helpers must end before any unwinding does, even if this panics.
                let _ = std::panic::catch_unwind(AssertUnwindSafe(self.idle));
                thread::sleep(SPIN);
            }
        }
    }
}

/// Passes a moment, and lets another thread have the core if one is waiting for it.
fn relax() {
    (0..16).for_each(|_| std::hint::spin_loop());
    thread::yield_now();
}

/// Keeps a helper awake for a while, as the next loop of a call usually follows at once.
fn linger() {
    thread_local!(static IS_LINGERING: Cell<bool> = const { Cell::new(false) });
    if IS_LINGERING.replace(true) {
        return;
    }
    let mut last_job = Instant::now();
    while last_job.elapsed() < SPIN {
        match rayon::yield_now() {
            Some(rayon::Yield::Executed) => last_job = Instant::now(),
            _ => relax(),
        }
    }
    IS_LINGERING.set(false);
}

struct Pool {
    process: u32,
    threads: rayon::ThreadPool,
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
            // The caller finds the lost result, and panics in its own thread.
            .panic_handler(drop)
            .build()
            .ok()?;
        let pool = Arc::new(Pool { process, threads });
        POOL.store(Some(pool.clone()));
        Some(pool)
    }
}
