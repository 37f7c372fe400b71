//! What one call may use, how many threads and until when, and how far it has come.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use super::{Error, Result, pool};

/// The cycles of work that repay waking one more thread.
const CYCLES_PER_THREAD: usize = 30_000;
const POLL_MILLISECONDS: u64 = 50;

/// Runs a call's parallel loops and carries its cancellation.
pub struct Control<'a> {
    threads: usize,
    watch: Option<Watch<'a>>,
}

/// The stage that a long call is in, named after what it counts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub stage: &'static str,
    pub done: usize,
    /// Unknown where a stage ends by converging.
    pub total: Option<usize>,
}

type Poll<'a> = &'a (dyn Fn(Progress) -> bool + Sync);

struct Watch<'a> {
    should_stop: Poll<'a>,
    progress: Mutex<Progress>,
    started: Instant,
    next_poll: AtomicU64,
    stopped: AtomicBool,
}

impl<'a> Control<'a> {
    /// For work that runs to its end.
    pub fn new(threads: usize) -> Self {
        Self { threads, watch: None }
    }

    /// For work that ends early once `should_stop` says so. Only the calling thread asks it.
    pub fn interruptible(threads: usize, should_stop: Poll<'a>) -> Self {
        let watch = Watch {
            should_stop,
            progress: Mutex::default(),
            started: Instant::now(),
            next_poll: POLL_MILLISECONDS.into(),
            stopped: false.into(),
        };
        Self { threads, watch: Some(watch) }
    }

    /// Fails once the call is cancelled. Long loops call this every few milliseconds at most.
    pub fn check(&self) -> Result<()> {
        let Some(watch) = &self.watch else {
            return Ok(());
        };
        if !watch.stopped.load(Relaxed) && rayon::current_thread_index().is_none() {
            let now = watch.started.elapsed().as_millis() as u64;
            if now >= watch.next_poll.load(Relaxed) {
                watch.next_poll.store(now + POLL_MILLISECONDS, Relaxed);
                watch.stopped.store((watch.should_stop)(self.progress()), Relaxed);
            }
        }
        if watch.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub fn progress(&self) -> Progress {
        self.watched().map_or_else(Progress::default, |progress| *progress)
    }

    pub fn report(&self, stage: &'static str, done: usize, total: impl Into<Option<usize>>) {
        if let Some(mut progress) = self.watched() {
            *progress = Progress { stage, done, total: total.into() };
        }
    }

    /// Counts more of a stage, unless the work is only a part of another stage.
    pub fn advance(&self, stage: &'static str, count: usize) {
        if let Some(mut progress) = self.watched().filter(|progress| progress.stage == stage) {
            progress.done += count;
        }
    }

    fn watched(&self) -> Option<MutexGuard<'_, Progress>> {
        self.watch.as_ref()?.progress.lock().ok()
    }

    /// How many threads a job of about `cycles` deserves.
    pub fn threads_for(&self, cycles: usize) -> usize {
        (cycles / CYCLES_PER_THREAD).clamp(1, self.threads)
    }

    /// Runs every task, in parallel if their `cycles` together repay it.
    ///
    /// The results, or the first error, come in the order of the tasks, so a reduction over them
    /// does not depend on the number of threads.
    pub fn map<Task, Output: Send>(
        &self,
        cycles: usize,
        mut tasks: impl Iterator<Item = Task> + Send,
        run: impl Fn(Task) -> Result<Output> + Sync,
    ) -> Result<Vec<Output>> {
        self.map_any(cycles, &mut tasks, &run)
    }

    /// Compiled once for each kind of task and output, and not for each of the many callers.
    #[inline(never)]
    fn map_any<Task, Output: Send>(
        &self,
        cycles: usize,
        tasks: &mut (dyn Iterator<Item = Task> + Send),
        run: &(dyn Fn(Task) -> Result<Output> + Sync),
    ) -> Result<Vec<Output>> {
        let checked = |task| self.check().and_then(|()| run(task));
        let (fewest, most) = tasks.size_hint();
        let threads = self.threads_for(cycles).min(most.unwrap_or(usize::MAX));
        let mut outputs = Vec::with_capacity(fewest);
        if threads <= 1 {
            for task in tasks {
                outputs.push(checked(task)?);
            }
            return Ok(outputs);
        }
        let queue = Mutex::new((tasks, Vec::with_capacity(fewest)));
        let drain = || {
            let mut done: Option<(usize, Result<Output>)> = None;
            while let Ok(mut queue) = queue.lock() {
                let (tasks, results) = &mut *queue;
                if let Some((position, result)) = done.take() {
                    let has_failed = result.is_err();
                    results[position] = Some(result);
                    if has_failed {
                        return;
                    }
                }
                let (position, Some(task)) = (results.len(), tasks.next()) else { return };
                results.push(None);
                drop(queue);
                done = Some((position, checked(task)));
            }
        };
        pool::share(threads - 1, &drain, &|| drop(self.check()));
        self.check()?;
        for result in queue.into_inner().expect("no task is handed out in a panic").1 {
            outputs.push(result.expect("a helper thread panicked")?);
        }
        Ok(outputs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_and_errors_keep_the_order_of_the_tasks() {
        let control = Control::new(4);
        let squares = control.map(usize::MAX, 0..1000, |i| Ok(i * i)).unwrap();
        assert!(squares.into_iter().eq((0..1000).map(|i| i * i)));

        let fail_late = |i: i32| if i < 500 { Ok(()) } else { Err(Error::Invalid(i.to_string())) };
        assert_eq!(control.map(usize::MAX, 0..1000, fail_late).unwrap_err().to_string(), "500");
    }

    #[test]
    fn cancellation_reaches_every_thread() {
        let control = Control::interruptible(3, &|_| true);
        let endless = |_| -> Result<()> {
            loop {
                control.check()?;
            }
        };
        assert!(matches!(control.map(usize::MAX, 0..8, endless), Err(Error::Interrupted)));
    }
}
