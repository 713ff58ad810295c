//! The history file, one record per line, and the Git refs that keep its commits reachable.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use bstr::ByteSlice;

use crate::base::checksummed_line::parse_line;
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::parallel;
use crate::model::Oid;
use crate::model::record::Record;
use crate::platform::{build_private_open_options, read_exact_at, truncate_file};

const REF_PREFIX: &str = "refs/checkpoints/";
const PARALLEL_LINE_THRESHOLD: usize = 2000;
const INITIAL_TAIL_BYTES: u64 = 2048;

#[derive(Default)]
pub struct HistoryLog {
    pub records: Vec<Record>,
    pub damaged_lines: usize,
}

impl HistoryLog {
    pub fn read(path: &Path) -> Result<HistoryLog> {
        HistoryLog::parse(
            &ignore_not_found(fs::read(path)).with_io_context("read", path)?.unwrap_or_default(),
        )
    }

    pub fn parse(bytes: &[u8]) -> Result<HistoryLog> {
        let mut lines: Vec<_> = bytes.split_str("\n").collect();
        // The bytes after the last newline are an unfinished or torn write.
        lines.pop();
        lines.retain(|line| !line.is_empty());
        let parsed =
            parallel::map_items(lines.len() > PARALLEL_LINE_THRESHOLD, &lines, |line| Ok(parse_line(line)))?;
        let records: Vec<_> = parsed.into_iter().flatten().collect();
        Ok(HistoryLog { damaged_lines: lines.len() - records.len(), records })
    }
}

/// Merges `unlogged` into `logged`, whose order is authoritative. An unlogged record is positioned by its
/// `previous_seq`, or by its `time` if that is 0.
pub fn interleave_records(logged: Vec<Record>, unlogged: Vec<Record>) -> Vec<Record> {
    if unlogged.is_empty() {
        return logged;
    }
    let mut unlogged = unlogged.into_iter().peekable();
    let mut records = Vec::new();
    for record in logged {
        let is_earlier = |candidate: &Record| match candidate.previous_seq {
            0 if candidate.time == record.time => (1..record.seq).contains(&candidate.seq),
            0 => candidate.time < record.time,
            previous_seq => previous_seq < record.seq,
        };
        records.extend(std::iter::from_fn(|| unlogged.next_if(is_earlier)));
        records.push(record);
    }
    records.extend(unlogged);
    records
}

/// The last complete line that `parse` accepts. Reads from the end, so the cost is independent of file size.
fn read_last_line<T>(path: &Path, parse: impl Fn(&[u8]) -> Option<T>) -> Result<Option<T>> {
    let Some(file) = ignore_not_found(File::open(path)).with_io_context("read", path)? else {
        return Ok(None);
    };
    let size = file.metadata().with_io_context("read", path)?.len();
    let mut tail_bytes = INITIAL_TAIL_BYTES;
    loop {
        let mut tail = vec![0; tail_bytes.min(size) as usize];
        read_exact_at(&file, &mut tail, size.saturating_sub(tail_bytes)).with_io_context("read", path)?;
        let parsed = tail.rsplit_str("\n").skip(1).find_map(&parse);
        if parsed.is_some() || tail_bytes >= size {
            return Ok(parsed);
        }
        tail_bytes *= 16;
    }
}

pub fn read_last_record(path: &Path) -> Result<Option<Record>> {
    read_last_line(path, parse_line)
}

/// The `seq` of the newest ref.
pub fn read_last_ref(path: &Path) -> Result<Option<u64>> {
    read_last_line(path, |line| parse_ref(line).map(|(seq, _)| seq))
}

pub fn open_for_append(path: &Path) -> io::Result<File> {
    build_private_open_options().read(true).append(true).create(true).open(path)
}

/// Appends all of `lines` or nothing, and returns their start offset. The caller must exclude other writers.
pub fn append_lines(mut file: &File, lines: &str) -> io::Result<u64> {
    let mut size = file.metadata()?.len();
    let mut last_byte = [b'\n'];
    if size > 0 {
        read_exact_at(file, &mut last_byte, size - 1)?;
    }
    if last_byte != [b'\n'] {
        // A power failure left a partial last line. Git rejects a partial ref, so truncate it.
        let mut contents = vec![0; size as usize];
        read_exact_at(file, &mut contents, 0)?;
        size = contents.rfind_byte(b'\n').map_or(0, |end| end as u64 + 1);
        truncate_file(file, size)?;
    }
    file.write_all(lines.as_bytes()).inspect_err(|_| drop(truncate_file(file, size))).map(|()| size)
}

/// The line for `packed-refs`. Names sort in the order they are added, as Git may assume.
pub fn format_ref_line(seq: u64, commit: Oid) -> String {
    format!("{commit} {REF_PREFIX}{seq:010}-{}\n", commit.to_short_hex())
}

fn parse_ref(line: &[u8]) -> Option<(u64, Oid)> {
    let (commit, name) = line.to_str().ok()?.split_once(' ')?;
    let (seq, short_id) = name.strip_prefix(REF_PREFIX)?.split_once('-')?;
    commit.starts_with(short_id).then_some((seq.parse().ok()?, Oid::parse(commit)?))
}

/// The `seq` and commit of each valid line of `packed-refs`.
pub fn read_refs(path: &Path) -> Result<Vec<(u64, Oid)>> {
    let bytes = ignore_not_found(fs::read(path)).with_io_context("read", path)?.unwrap_or_default();
    Ok(bytes.lines().filter_map(parse_ref).collect())
}

/// The contents of `packed-refs`, with one ref for each commit.
pub fn format_packed_refs(refs: impl Iterator<Item = (u64, Oid)>) -> String {
    let mut seen = foldhash::HashSet::default();
    let mut refs: Vec<_> = refs.filter(|(_, commit)| seen.insert(*commit)).collect();
    refs.sort_unstable();
    refs.into_iter().map(|(seq, commit)| format_ref_line(seq, commit)).collect()
}

pub fn iter_refs(records: &[Record]) -> impl Iterator<Item = (u64, Oid)> {
    records.iter().filter_map(|record| Some((record.seq, record.get_commit_id()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missed_event_is_ordered_by_previous_seq_after_a_clock_change() {
        let logged = [(1, 600), (2, 20)].map(|(seq, time)| Record { seq, time, ..Record::default() });
        let missed = Record { previous_seq: 1, time: 10, ..Record::default() };
        let order: Vec<_> =
            interleave_records(logged.into(), vec![missed]).iter().map(|record| record.seq).collect();
        assert_eq!(order, [1, 0, 2]);
    }
}
