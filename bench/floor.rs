//! The lower bound on a checkpoint's time: one `stat` for each name in a precomputed list, on all cores.
//!
//! The argument is a file of NUL-separated entries: each directory path, which ends in `/`, followed by its file names.

use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::fs::{AtFlags, Mode, OFlags, open, statat};

/// Maximum number of names in one batch. A larger directory is split across threads.
const BATCH_SIZE: usize = 512;

fn main() -> anyhow::Result<()> {
    let name_list = std::fs::read(
        std::env::args_os().nth(1).ok_or_else(|| anyhow::anyhow!("usage: floor NAME_LIST_FILE"))?,
    )?;
    let entries: Vec<_> = name_list.split(|&byte| byte == 0).collect();
    let directories = entries.chunk_by(|_, next| !next.ends_with(b"/"));
    let batches: Vec<_> = directories
        .flat_map(|directory| directory[1..].chunks(BATCH_SIZE).map(|names| (directory[0], names)))
        .collect();
    let next_batch_index = AtomicUsize::new(0);
    let stat_batches = || -> rustix::io::Result<()> {
        while let Some((directory, names)) = batches.get(next_batch_index.fetch_add(1, Ordering::Relaxed)) {
            let directory = open(*directory, OFlags::DIRECTORY, Mode::empty())?;
            names
                .iter()
                .try_for_each(|name| statat(&directory, *name, AtFlags::SYMLINK_NOFOLLOW).map(drop))?;
        }
        Ok(())
    };
    let extra_thread_count =
        if entries.len() > BATCH_SIZE { std::thread::available_parallelism()?.get() - 1 } else { 0 };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..extra_thread_count).map(|_| scope.spawn(stat_batches)).collect();
        stat_batches()?;
        threads.into_iter().try_for_each(|thread| Ok(thread.join().expect("worker thread panicked")?))
    })
}
