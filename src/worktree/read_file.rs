//! Reads one file or symlink that another process may be writing.

use std::fs::File;
use std::io;

use crate::base::error::{Error, Result, ignore_not_found};
use crate::base::skip_reason::SkipReason;
use crate::model::chunk_list::CHUNKING_THRESHOLD_BYTES;
use crate::model::{Node, ObjectKind, ObjectWriter, Oid, SkippedEntry, repo_path};
use crate::platform::{Directory, FileStat, FileType, bytes_to_path, is_resource_exhausted, stat_file};
use crate::store::objects::content::FileContent;

const MAX_READ_ATTEMPTS: usize = 3;

pub struct FileSnapshot {
    pub node: Node,
    /// The stat that the content is known to belong to. `None` if it changed during every attempt.
    pub stable_stat: Option<FileStat>,
}

/// Returns the node for a `path` that couldn't be read. Running out of descriptors or memory is unrelated
/// to `path`, so that `error` is returned and fails the scan.
pub fn create_unreadable_node(path: &[u8], stat: Option<&FileStat>, error: io::Error) -> Result<Node> {
    if is_resource_exhausted(&error) {
        return Err(Error::from_io("read", bytes_to_path(path), error));
    }
    Ok(stat.map_or(Node::Skipped(SkippedEntry::new(SkipReason::Unreadable, false)), |stat| {
        create_skipped_node(SkipReason::Unreadable, stat)
    }))
}

pub fn create_skipped_node(reason: SkipReason, stat: &FileStat) -> Node {
    Node::Skipped(SkippedEntry {
        reason,
        is_directory: stat.kind == FileType::Directory,
        size: stat.size,
        mtime_ns: stat.mtime_ns,
    })
}

/// Stores the file at `path`, whose parent is `directory` and whose last known metadata is `stat`. Returns
/// `None` if it no longer exists. Content whose id is `stored_id` isn't passed to `object_writer` again.
pub fn snapshot_file(
    location: (&Directory, &[u8]),
    stat: FileStat,
    max_bytes: u64,
    stored_id: Option<Oid>,
    object_writer: &dyn ObjectWriter,
) -> Result<Option<FileSnapshot>> {
    snapshot_file_with_callback(location, stat, max_bytes, stored_id, object_writer, |_, _| {})
}

/// Like `snapshot_file`, and calls `before_read` with the open file before each attempt to read it.
pub fn snapshot_file_with_callback(
    (directory, path): (&Directory, &[u8]),
    mut stat: FileStat,
    max_bytes: u64,
    stored_id: Option<Oid>,
    object_writer: &dyn ObjectWriter,
    mut before_read: impl FnMut(&File, &FileStat),
) -> Result<Option<FileSnapshot>> {
    let name = repo_path::split_parent(path).1;
    let to_snapshot = |node| Ok(Some(FileSnapshot { node, stable_stat: None }));
    for attempt in 1..=MAX_READ_ATTEMPTS {
        let read_result = match stat.kind {
            FileType::File if stat.size > max_bytes => {
                return to_snapshot(create_skipped_node(SkipReason::Oversize, &stat));
            }
            FileType::File => directory.open_file(name).and_then(|file| {
                before_read(&file, &stat);
                let content = FileContent::read_from(file, stat.size)?;
                let final_stat = stat_file(content.as_file())?;
                Ok((Content::File(content), final_stat))
            }),
            FileType::Symlink => {
                directory.read_symlink(name).map(|target| (Content::SymlinkTarget(target), stat))
            }
            FileType::Special => {
                return to_snapshot(Node::Skipped(SkippedEntry::new(SkipReason::Special, false)));
            }
            FileType::Directory => break,
        };
        let error = match read_result {
            Ok((content, final_stat)) => {
                let stable_stat =
                    (final_stat.compute_fingerprint() == stat.compute_fingerprint()).then_some(stat);
                // A file that changes continuously, such as a log, is stored as the last attempt read it.
                if (stable_stat.is_some()
                    || attempt == MAX_READ_ATTEMPTS && final_stat.kind == FileType::File)
                    && let Some(node) = content.write_to(path, &stat, stored_id, object_writer)?
                {
                    // Chunked content is read while it is written, so `final_stat` precedes the read.
                    let is_unmodified = |stat: &FileStat| {
                        stat.size <= CHUNKING_THRESHOLD_BYTES
                            || directory.stat_entry(name).is_ok_and(|current| {
                                current.compute_fingerprint() == stat.compute_fingerprint()
                            })
                    };
                    let stable_stat = stable_stat.filter(is_unmodified);
                    if stable_stat.is_some() || attempt == MAX_READ_ATTEMPTS {
                        return Ok(Some(FileSnapshot { node, stable_stat }));
                    }
                }
                None
            }
            Err(error) => Some(error),
        };
        match (ignore_not_found(directory.stat_entry(name)), error) {
            (Ok(None), _) => return Ok(None),
            (Ok(Some(current_stat)), Some(error))
                if current_stat.compute_fingerprint() == stat.compute_fingerprint() =>
            {
                return to_snapshot(create_unreadable_node(path, Some(&current_stat), error)?);
            }
            (Ok(Some(current_stat)), _) => stat = current_stat,
            (Err(error), _) => return to_snapshot(create_unreadable_node(path, Some(&stat), error)?),
        }
    }
    to_snapshot(create_skipped_node(SkipReason::Unreadable, &stat))
}

enum Content {
    SymlinkTarget(Vec<u8>),
    File(FileContent),
}

impl Content {
    /// Returns `None` if the file was truncated after it was read.
    fn write_to(
        self,
        path: &[u8],
        stat: &FileStat,
        stored_id: Option<Oid>,
        object_writer: &dyn ObjectWriter,
    ) -> Result<Option<Node>> {
        Ok(match self {
            Content::SymlinkTarget(target) => {
                Some(Node::Link(object_writer.hash_and_write(ObjectKind::Blob, &target)?))
            }
            Content::File(content) => {
                content.write_to(object_writer, path, stored_id)?.map(|id| Node::File { id, mode: stat.mode })
            }
        })
    }
}
