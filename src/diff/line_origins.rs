//! Traces each line of a file to the version that introduced it.

use bstr::ByteSlice;
use foldhash::HashMap;
use similar::{Algorithm, DiffOp, capture_diff_slices};

use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::git::patch::diff_cost::{count_lines, is_diff_affordable, measure_common_lines};
use crate::model::Oid;
use crate::store::ObjectDatabase;
use crate::store::objects::content::MAX_TEXT_CONTENT_BYTES;

/// Number of versions compared at a time, which bounds memory.
const BATCH_SIZE: usize = 32;
const PARALLEL_VERSION_THRESHOLD: usize = 8;

/// Consecutive lines of the new version.
enum LineRun {
    /// Equal to the old version's lines from `old_index`.
    Kept {
        old_index: usize,
        line_count: usize,
    },
    Inserted {
        line_count: usize,
    },
}

/// For each line of the last of `versions`, the index of the version that introduced it.
///
/// `versions` has blob ids, oldest first, and `None` where the file didn't exist. The first must be `None`.
/// A version over `MAX_TEXT_CONTENT_BYTES` is treated as empty.
pub fn compute_line_origins(
    objects: &ObjectDatabase,
    versions: &[Option<Oid>],
    operation: &OperationContext,
) -> Result<Vec<u32>> {
    let last_indexes: HashMap<_, _> = versions.iter().enumerate().map(|(index, id)| (*id, index)).collect();
    // A blob that recurs, as after an undo, gets its earlier origins again.
    let mut recurring_origins: HashMap<Option<Oid>, Vec<u32>> = HashMap::default();
    let mut origins = Vec::new();
    for start in (1..versions.len()).step_by(BATCH_SIZE) {
        operation.check_cancelled()?;
        let batch = &versions[start - 1..versions.len().min(start + BATCH_SIZE)];
        let use_parallel = batch.len() > PARALLEL_VERSION_THRESHOLD;
        let texts = parallel::map_items(use_parallel, batch, |id| {
            id.map_or(Ok(Vec::new()), |id| {
                Ok(objects.try_read_content(id, MAX_TEXT_CONTENT_BYTES)?.unwrap_or_default())
            })
        })?;
        let pairs: Vec<_> = texts.windows(2).collect();
        let diffs = parallel::map_items(use_parallel, &pairs, |pair| {
            operation.check_cancelled().map(|()| compute_line_runs(&pair[0], &pair[1]))
        })?;
        for (index, runs) in (start..).zip(diffs) {
            let id = versions[index];
            origins = match recurring_origins.get(&id) {
                Some(earlier_origins) => earlier_origins.clone(),
                None => apply_line_runs(&origins, &runs, index as u32),
            };
            if last_indexes[&id] > index {
                recurring_origins.insert(id, origins.clone());
            }
        }
    }
    Ok(origins)
}

fn apply_line_runs(old_origins: &[u32], runs: &[LineRun], version_index: u32) -> Vec<u32> {
    let mut origins = Vec::with_capacity(old_origins.len());
    for run in runs {
        match *run {
            LineRun::Kept { old_index, line_count } => {
                origins.extend_from_slice(&old_origins[old_index..old_index + line_count]);
            }
            LineRun::Inserted { line_count } => origins.resize(origins.len() + line_count, version_index),
        }
    }
    origins
}

fn compute_line_runs(old: &[u8], new: &[u8]) -> Vec<LineRun> {
    // Most edits are small, and comparing bytes is much faster than splitting them into lines.
    let (prefix_length, suffix_length) = measure_common_lines(old, new);
    let prefix_line_count = count_lines(&old[..prefix_length]);
    let suffix_line_count = count_lines(&old[old.len() - suffix_length..]);
    let [old, new] = [old, new].map(|text| &text[prefix_length..text.len() - suffix_length]);

    let mut runs = vec![LineRun::Kept { old_index: 0, line_count: prefix_line_count }];
    if is_diff_affordable(old, new) {
        let [old, new] = [old, new].map(|text| text.lines_with_terminator().collect::<Vec<_>>());
        runs.extend(capture_diff_slices(Algorithm::Myers, &old, &new).into_iter().map(|edit| match edit {
            DiffOp::Equal { old_index, len, .. } => {
                LineRun::Kept { old_index: prefix_line_count + old_index, line_count: len }
            }
            _ => LineRun::Inserted { line_count: edit.new_range().len() },
        }));
    } else {
        runs.push(LineRun::Inserted { line_count: count_lines(new) });
    }
    runs.push(LineRun::Kept {
        old_index: prefix_line_count + count_lines(old),
        line_count: suffix_line_count,
    });
    runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_cover_every_new_line_and_keep_only_equal_lines() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let old: Vec<u8> = (0..random.usize(..400)).map(|_| b"ab\n"[random.usize(..3)]).collect();
            let (mut new, offset) = (old.clone(), random.usize(..=old.len()));
            let inserted: Vec<u8> = (0..random.usize(..6)).map(|_| b"ac\n"[random.usize(..3)]).collect();
            new.splice(offset..old.len().min(offset + random.usize(..6)), inserted);
            let [old_lines, new_lines] =
                [&old, &new].map(|text| text.lines_with_terminator().collect::<Vec<_>>());
            let mut new_index = 0;
            for run in compute_line_runs(&old, &new) {
                new_index += match run {
                    LineRun::Kept { old_index, line_count } => {
                        assert_eq!(
                            old_lines[old_index..][..line_count],
                            new_lines[new_index..][..line_count]
                        );
                        line_count
                    }
                    LineRun::Inserted { line_count } => line_count,
                };
            }
            assert_eq!(new_index, new_lines.len());
        }
    }
}
