//! Pairs the deletions and additions of one change list into renames, for display.
//!
//! Unlike `renames`, which locates the file that a revert edits, this compares lines with their whitespace.

use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use super::renames::pair_equal_files;
use crate::api::{Change, ChangeKind, Entry, EntryKind};

const EMPTY_BLOB_ID: &str = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";
/// With more unpaired files than this, only exact renames are detected, since each candidate must be read.
const MAX_INEXACT_CANDIDATES: usize = 64;
/// Larger files match only by blob id.
const MAX_INEXACT_BYTES: u64 = 256 << 10;
/// An inexact rename must share more than this percentage of its distinct lines.
const SIMILARITY_THRESHOLD_PERCENT: usize = 50;

/// An added or deleted entry, with its `index` in the change list.
struct Candidate<'a> {
    index: usize,
    entry: &'a Entry,
}

/// Maps the index of each addition in `changes` that is a rename to the index of its deletion.
///
/// `read_limited(entry, max_bytes)` returns `None` for an entry that is unavailable or exceeds `max_bytes`.
pub fn find_rename_sources(
    changes: &[Change],
    read_limited: impl Fn(&Entry, u64) -> Option<Vec<u8>>,
) -> HashMap<usize, usize> {
    let [mut deletions, mut additions] =
        [ChangeKind::Delete, ChangeKind::Add].map(|kind| iter_candidates(changes, kind).collect::<Vec<_>>());
    let [old_keys, new_keys] = [&deletions, &additions].map(|candidates| {
        let keys = candidates
            .iter()
            .map(|&Candidate { index, entry }| (changes[index].path.as_bytes(), (&entry.id, entry.kind)));
        keys.collect::<Vec<_>>()
    });
    let pairs = pair_equal_files(&old_keys, &new_keys, |_| false).into_iter();
    let mut sources: HashMap<_, _> =
        pairs.map(|(old_index, index)| (additions[index].index, deletions[old_index].index)).collect();
    let paired_indexes: HashSet<_> =
        sources.iter().flat_map(|(addition, deletion)| [*addition, *deletion]).collect();
    for candidates in [&mut deletions, &mut additions] {
        candidates.retain(|candidate| !paired_indexes.contains(&candidate.index));
    }
    let candidate_count = deletions.len() + additions.len();
    if !deletions.is_empty() && !additions.is_empty() && candidate_count <= MAX_INEXACT_CANDIDATES {
        sources.extend(find_inexact_renames(&deletions, &additions, read_limited));
    }
    sources
}

/// The changes of `kind` that have a non-empty blob.
fn iter_candidates(changes: &[Change], kind: ChangeKind) -> impl Iterator<Item = Candidate<'_>> {
    changes.iter().enumerate().filter(move |(_, change)| change.effect == kind).filter_map(
        |(index, change)| {
            let entry = change.before.as_ref().or(change.after.as_ref())?;
            (entry.id.as_deref()? != EMPTY_BLOB_ID).then_some(Candidate { index, entry })
        },
    )
}

/// Returns `(addition index, deletion index)` pairs, chosen greedily by descending similarity.
fn find_inexact_renames(
    deletions: &[Candidate],
    additions: &[Candidate],
    read_limited: impl Fn(&Entry, u64) -> Option<Vec<u8>>,
) -> Vec<(usize, usize)> {
    let hash_lines = |&Candidate { index, entry }: &Candidate| {
        let bytes = (entry.kind == EntryKind::File).then(|| read_limited(entry, MAX_INEXACT_BYTES))??;
        Some((index, bytes.lines().map(xxh3_64).collect::<HashSet<u64>>()))
    };
    let deletions: Vec<_> = deletions.iter().filter_map(hash_lines).collect();
    let mut matches = Vec::new();
    for (addition, new_lines) in additions.iter().filter_map(hash_lines) {
        for (deletion, old_lines) in &deletions {
            let line_count = old_lines.len().max(new_lines.len()).max(1);
            let percent = old_lines.intersection(&new_lines).count() * 100 / line_count;
            if percent > SIMILARITY_THRESHOLD_PERCENT {
                matches.push((std::cmp::Reverse(percent), addition, *deletion));
            }
        }
    }
    matches.sort_unstable();
    let mut paired = HashSet::default();
    let pairs = matches.into_iter().map(|(_, addition, deletion)| (addition, deletion));
    pairs
        .filter(|&(addition, deletion)| {
            !paired.contains(&deletion) && paired.insert(addition) && paired.insert(deletion)
        })
        .collect()
}
