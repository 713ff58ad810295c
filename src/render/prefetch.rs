//! Processes a diff's files in parallel batches, on demand.

use super::FileChange;
use crate::base::error::Result;
use crate::base::parallel;
use crate::plan::ContentReader;

/// The first batch is small and sequential, since the consumer may stop early. Each later one doubles.
const MIN_BATCH_BYTES: u64 = 32 << 10;
/// Bounds memory.
const MAX_BATCH_BYTES: u64 = 4 << 20;
/// The cost of a file in addition to its size.
const FILE_OVERHEAD_BYTES: u64 = 2 << 10;

/// Yields the result of `process_file` for each of `files`, in order.
pub(super) fn map_files<'a, T: Send + 'a>(
    files: Vec<FileChange<'a>>,
    contents: &'a ContentReader,
    process_file: impl Fn(&FileChange) -> Result<T> + Send + Sync + 'a,
) -> impl Iterator<Item = Result<T>> + 'a {
    // A read error is ignored here, because `process_file` reports it.
    let estimate_bytes = |file: &FileChange| {
        let entries = file.get_differing_entries().into_iter().flatten().flatten();
        FILE_OVERHEAD_BYTES + entries.map(|entry| contents.get_size(entry).unwrap_or(0)).sum::<u64>()
    };
    let (mut files, mut target_bytes) = (files.into_iter(), MIN_BATCH_BYTES);
    let batches = std::iter::from_fn(move || {
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        while batch_bytes < target_bytes
            && let Some(file) = files.next()
        {
            batch_bytes += estimate_bytes(&file);
            batch.push(file);
        }
        let results =
            parallel::map_items(target_bytes > MIN_BATCH_BYTES, &batch, |file| Ok(process_file(file)));
        target_bytes = (target_bytes * 2).min(MAX_BATCH_BYTES);
        results.ok().filter(|results| !results.is_empty())
    });
    batches.flatten()
}
