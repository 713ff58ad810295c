//! The thread pools of scans and restores. Each starts on first use, so small operations create no thread.

use std::sync::OnceLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::error::Result;

/// More threads only contend for the kernel's locks.
const MAX_THREADS: usize = 8;
/// With work stealing, one recursive walk can run on top of another's stack. Untouched pages use no memory.
const STACK_BYTES: usize = 32 << 20;

/// Blocking I/O benefits from more threads than there are cores.
const IO_THREAD_COUNT: usize = 8;
const PARALLEL_IO_THRESHOLD: usize = 6;

/// A private pool, so that a host's own use of rayon is unaffected. `None` on one core, or if threads can't start.
fn create_pool(get_thread_count: fn(usize) -> usize) -> Option<ThreadPool> {
    let core_count =
        std::thread::available_parallelism().ok().map(usize::from).filter(|&core_count| core_count > 1)?;
    ThreadPoolBuilder::new().num_threads(get_thread_count(core_count)).stack_size(STACK_BYTES).build().ok()
}

fn get_cpu_pool() -> Option<&'static ThreadPool> {
    static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();
    POOL.get_or_init(|| create_pool(|core_count| core_count.min(MAX_THREADS))).as_ref()
}

fn get_io_pool() -> Option<&'static ThreadPool> {
    static POOL: OnceLock<Option<ThreadPool>> = OnceLock::new();
    POOL.get_or_init(|| create_pool(|_| IO_THREAD_COUNT)).as_ref()
}

/// Maps `items` in order, on several threads if `use_parallel`. Stops at the first error.
pub fn map_items<'a, T: Sync, U: Send>(
    use_parallel: bool,
    items: &'a [T],
    task: impl Fn(&'a T) -> Result<U> + Sync + Send,
) -> Result<Vec<U>> {
    match (use_parallel && items.len() > 1).then(get_cpu_pool).flatten() {
        Some(pool) => pool.install(|| items.par_iter().map(task).collect()),
        None => items.iter().map(task).collect(),
    }
}

/// Runs a blocking I/O `task`, such as a sync or an unlink, on `items` concurrently.
pub fn for_each_blocking_io<T: Sync, E: Send>(
    items: &[T],
    task: impl Fn(&T) -> std::result::Result<(), E> + Sync + Send,
) -> std::result::Result<(), E> {
    match (items.len() > PARALLEL_IO_THRESHOLD).then(get_io_pool).flatten() {
        Some(pool) => pool.install(|| items.par_iter().try_for_each(task)),
        None => items.iter().try_for_each(task),
    }
}

/// Like `map_items`, but mutates `items`.
pub fn for_each_mut<T: Send>(
    use_parallel: bool,
    items: &mut [T],
    task: impl Fn(&mut T) -> Result<()> + Sync + Send,
) -> Result<()> {
    match (use_parallel && items.len() > 1).then(get_cpu_pool).flatten() {
        Some(pool) => pool.install(|| items.par_iter_mut().try_for_each(task)),
        None => items.iter_mut().try_for_each(task),
    }
}
