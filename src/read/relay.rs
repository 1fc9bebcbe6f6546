//! Parallel tasks that pass a value along in order.

use parking_lot::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use rayon::prelude::*;

use crate::error::{Error, Result};

/// One task's link in a chain. Dropping it without passing makes the rest of the chain give up.
pub struct Relay<T> {
    arrived: Option<T>,
    from: Receiver<T>,
    to: SyncSender<T>,
}

/// An endless chain whose first link has already received `first`.
pub fn chain<T>(first: T) -> impl Iterator<Item = Relay<T>> {
    let (mut arrived, mut previous) = (Some(first), sync_channel(1).1);
    std::iter::repeat_with(move || {
        let (to, next) = sync_channel(1);
        Relay { arrived: arrived.take(), from: std::mem::replace(&mut previous, next), to }
    })
}

impl<T> Relay<T> {
    /// Whether `wait` would return at once.
    pub fn has_arrived(&mut self) -> bool {
        self.arrived = self.arrived.take().or_else(|| self.from.try_recv().ok());
        self.arrived.is_some()
    }

    pub fn wait(&mut self) -> Result<T> {
        self.arrived.take().or_else(|| self.from.recv().ok()).ok_or(Error::Interrupted)
    }

    pub fn pass(self, value: T) {
        // The last link has no receiver.
        let _ = self.to.send(value);
    }
}

/// Runs tasks on the current pool, starting them in order, and returns their results in order.
///
/// A thread takes a task only when it is free, so the task that it waits for is always running. For that
/// to hold, `work` must not call into rayon. It also bounds memory to one task per thread.
pub fn run_in_order<T, R: Send>(
    tasks: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let workers = rayon::current_num_threads().min(tasks.size_hint().1.unwrap_or(usize::MAX));
    let queue = Mutex::new(Some(tasks.enumerate()));
    let lock = || queue.lock();
    let next = || lock().as_mut()?.next();
    let run = |(index, task)| (index, work(task).inspect_err(|_| *lock() = None));
    let mut results: Vec<_> =
        (0..workers).into_par_iter().with_max_len(1).flat_map_iter(|_| std::iter::from_fn(next).map(run)).collect();
    // The earliest error is the cause; later ones only follow from it.
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
