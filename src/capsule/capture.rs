//! Compares the index with the files, and writes the difference as a patch.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use bstr::{BStr, ByteSlice};
use git2::{ObjectFormat, ObjectType, Oid};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::CapturedPatch;
use crate::api::capsule::CapsuleSkipped;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::git::patch::binary::{MAX_INFLATED_BYTES, create_inflation_limit_error};
use crate::git::patch::reverse::reverse_patch;
use crate::git::patch::{
    FileState, MAX_PATCH_BYTES, PatchFileKind, create_size_limit_error, hash_blob, quote, write,
};
use crate::git::repository::attributes::{Attributes, CheckinFilters};
use crate::git::repository::eol::{self, EolConversion};
use crate::git::repository::index::{self, IndexEntry};
use crate::git::repository::status::{self, DirtyCandidate};
use crate::git::repository::{Repository, find_work_tree};
use crate::platform::{
    FileType, bytes_to_path, canonicalize_path, is_executable, open_no_follow, to_slash_path,
};
use crate::worktree::spelling::resolve_spelling;

/// Older versions of Pi Harness stored capsules in this directory of the workspace.
const LEGACY_CAPSULE_DIRECTORY: &[u8] = b".pi-harness/capsules/";
const PARALLEL_FILE_THRESHOLD: usize = 16;
const MAX_LFS_POINTER_BYTES: usize = 1024;

/// The work tree that contains `directory`, and the path of `directory` in it: empty, or with a trailing slash.
pub(super) fn locate_directory(directory: &Path) -> Result<(PathBuf, Vec<u8>)> {
    let directory = canonicalize_path(directory).with_io_context("open", directory)?;
    let work_tree = find_work_tree(&directory)?;
    let prefix = directory.strip_prefix(work_tree).map_err(Error::from_internal_failure)?.join("");
    Ok((work_tree.into(), to_slash_path(&prefix).to_vec()))
}

/// Captures the unstaged changes to tracked files in and below `directory`. Fails if there are none.
pub fn capture_patch(directory: &Path, operation: &OperationContext) -> Result<CapturedPatch> {
    operation.check_cancelled()?;
    let (work_tree, prefix) = locate_directory(directory)?;
    let work_tree = work_tree.as_path();
    let repository = Repository::open(work_tree)?;
    let index = repository.read_index_file()?.ok_or_else(|| create_empty_capsule_error(Vec::new()))?;
    let mut entries =
        index::parse_index(&index.bytes, hash_blob(b"", repository.get_object_format()).as_bytes().len())?;
    let attributes = Attributes::new(work_tree, &entries);
    entries.retain(|entry| {
        entry
            .path
            .strip_prefix(&prefix[..])
            .is_some_and(|relative_path| !relative_path.starts_with(LEGACY_CAPSULE_DIRECTORY))
    });

    let mut captured = CapturedPatch { patch: Vec::new(), skipped: Vec::new() };
    let unmerged = entries.iter().filter(|entry| entry.is_unmerged());
    captured.skipped.extend(
        unmerged.map(|entry| create_skipped_entry(entry, "it has an unresolved merge conflict".into())),
    );
    captured.skipped.dedup_by(|left, right| left.path == right.path);

    let comparator = EntryComparator::new(work_tree, repository, attributes);
    let compare = |candidate| operation.check_cancelled().and_then(|()| comparator.compare_entry(candidate));
    let candidates = status::find_dirty_candidates(work_tree, &entries, index.mtime_ns, operation)?;
    for comparison in parallel::map_items(candidates.len() > PARALLEL_FILE_THRESHOLD, &candidates, compare)? {
        match comparison {
            Comparison::Unchanged => {}
            Comparison::Patch(section) => captured.patch.extend(section),
            Comparison::Skipped(file) => captured.skipped.push(file),
        }
    }
    if captured.patch.is_empty() { Err(create_empty_capsule_error(captured.skipped)) } else { Ok(captured) }
}

fn create_empty_capsule_error(skipped: Vec<CapsuleSkipped>) -> Error {
    let message = match skipped.first() {
        None => "There are no unstaged changes to tracked files to capture.".into(),
        Some(file) => {
            format!("A capsule can contain none of the changed files; for {}, {}.", file.path, file.reason)
        }
    };
    Error::new(ErrorCode::Capsule, message, Hint::SaveUncapturedFiles)
        .with_paths(skipped.into_iter().map(|file| file.path).collect())
}

fn create_skipped_entry(entry: &IndexEntry, reason: String) -> CapsuleSkipped {
    CapsuleSkipped { path: entry.path.as_bstr().to_string(), reason }
}

enum Comparison {
    Unchanged,
    Patch(Vec<u8>),
    Skipped(CapsuleSkipped),
}

struct EntryComparator<'a> {
    work_tree: &'a Path,
    repository: Mutex<Repository>,
    attributes: Mutex<Attributes>,
    format: ObjectFormat,
    trusts_executable_bit: bool,
    has_symlinks: bool,
    patch_bytes: AtomicUsize,
    restored_bytes: AtomicUsize,
}

impl<'a> EntryComparator<'a> {
    fn new(work_tree: &'a Path, repository: Repository, attributes: Attributes) -> Self {
        EntryComparator {
            work_tree,
            format: repository.get_object_format(),
            trusts_executable_bit: repository.config.trusts_executable_bit,
            has_symlinks: repository.config.has_symlinks,
            repository: Mutex::new(repository),
            attributes: Mutex::new(attributes),
            patch_bytes: AtomicUsize::new(0),
            restored_bytes: AtomicUsize::new(0),
        }
    }

    fn compare_entry(&self, candidate: &DirtyCandidate) -> Result<Comparison> {
        let (entry, path) = (candidate.entry, candidate.entry.path.as_bstr());
        quote::validate_path(path)?;
        let file = self.work_tree.join(bytes_to_path(path));
        let old_kind = match entry.mode {
            0o120000 if self.has_symlinks => PatchFileKind::Link,
            0o100755 => PatchFileKind::Executable,
            _ => PatchFileKind::Plain,
        };
        let new_kind = match candidate.stat.map(|stat| (stat.kind, is_executable(stat.mode))) {
            None | Some((FileType::Directory, _)) => None,
            Some((FileType::Symlink, _)) => Some(PatchFileKind::Link),
            Some((FileType::File, executable)) => Some(match executable {
                _ if !self.trusts_executable_bit && old_kind != PatchFileKind::Link => old_kind,
                false => PatchFileKind::Plain,
                true => PatchFileKind::Executable,
            }),
            Some(_) => {
                return Ok(Comparison::Skipped(create_skipped_entry(
                    entry,
                    "it is now a socket, FIFO or device".into(),
                )));
            }
        };
        let size = candidate.stat.map_or(0, |stat| stat.size);
        let read_current = || new_kind.map(|kind| read_file(&file, kind, size)).transpose();
        if entry.is_intent_to_add() {
            return self.build_patch(path, None, read_current()?);
        }

        let is_still_regular_file =
            old_kind != PatchFileKind::Link && new_kind.is_some_and(|kind| kind != PatchFileKind::Link);
        let build_mode_patch = || {
            let create_empty_state = |kind| FileState { kind, bytes: Vec::new() };
            self.build_patch(path, Some(create_empty_state(old_kind)), new_kind.map(create_empty_state))
        };
        if is_still_regular_file && self.hash_file(&file, size)? == entry.get_id() {
            return build_mode_patch();
        }
        let CheckinFilters { filter, conversion } = match old_kind {
            PatchFileKind::Link => CheckinFilters::default(),
            _ => self.attributes.lock().get_filters(path, &self.repository.lock())?,
        };
        if let Some(filter) = filter {
            if is_still_regular_file && (candidate.stat_matches || self.is_lfs_object(entry, &file, size)?) {
                return build_mode_patch();
            }
            return Ok(Comparison::Skipped(create_skipped_entry(
                entry,
                format!("Git stores it through {filter}"),
            )));
        }

        if self.repository.lock().get_blob_size(entry.get_id(), path)? > MAX_INFLATED_BYTES {
            return Err(create_inflation_limit_error().with_paths(vec![path.to_string()]));
        }
        let (mut old, new) = (self.repository.lock().read_blob(entry.get_id(), path)?, read_current()?);
        let current = new.as_ref().filter(|_| is_still_regular_file).map_or(&[][..], |file| &file.bytes);
        if old_kind != PatchFileKind::Link
            && (entry.get_disk_size() != Some(old.len()) || current.contains_str("\r\n"))
        {
            let conversion =
                conversion.or_else(|| EolConversion::infer_from_size(entry.get_disk_size(), &old, current));
            if let Some(conversion) = conversion.filter(|conversion| conversion.is_applicable(&old, current))
            {
                if is_still_regular_file && eol::to_lf(current) == old {
                    return build_mode_patch();
                }
                old = conversion.to_worktree_form(old, entry.get_disk_size(), current);
            }
        }
        self.build_patch(path, Some(FileState { kind: old_kind, bytes: old }), new)
    }

    fn hash_file(&self, file: &Path, size: u64) -> Result<Oid> {
        if size <= MAX_PATCH_BYTES as u64 {
            return Ok(hash_blob(&read_file(file, PatchFileKind::Plain, size)?.bytes, self.format));
        }
        let id = Oid::hash_file_ext(ObjectType::Blob, file, self.format);
        id.map_err(|error| std::io::Error::other(error.message())).with_io_context("read", file)
    }

    /// Whether the blob of `entry` is a Git LFS pointer to the content of `file`.
    fn is_lfs_object(&self, entry: &IndexEntry, file: &Path, size: u64) -> Result<bool> {
        let (id, path) = (entry.get_id(), entry.path.as_bstr());
        if self.repository.lock().get_blob_size(id, path)? > MAX_LFS_POINTER_BYTES {
            return Ok(false);
        }
        let pointer = self.repository.lock().read_blob(id, path)?;
        if !pointer.contains_str(format!("\nsize {size}\n")) {
            return Ok(false);
        }
        let (mut content, mut digest, mut chunk) = (open_file(file)?, Sha256::new(), vec![0; 1 << 16]);
        while let length @ 1.. = content.read(&mut chunk).with_io_context("read", file)? {
            digest.update(&chunk[..length]);
        }
        Ok(pointer.contains_str(format!("\noid sha256:{}\n", hex::encode(digest.finalize()))))
    }

    /// Writes the patch from `old` to `new`, and verifies that reversing it produces `old`.
    fn build_patch(
        &self,
        path: &BStr,
        old: Option<FileState>,
        mut new: Option<FileState>,
    ) -> Result<Comparison> {
        if old == new {
            return Ok(Comparison::Unchanged);
        }
        // A restore looks the path up in a scan, which has the spelling on disk and not the index's.
        let path = resolve_spelling(self.work_tree, path);
        let path = path.as_bstr();
        let versions = [&old, &new].map(|version| {
            version.as_ref().map(|file| (file, hash_blob(&file.bytes, self.format).to_string()))
        });
        let [old_version, new_version] = versions.each_ref().map(|version| {
            version.as_ref().map(|(file, id)| write::FileVersion {
                path,
                kind: file.kind,
                id,
                bytes: &file.bytes,
            })
        });
        let section = write::write_file_patch(old_version, new_version, &write::is_binary)?;
        let add_to_total = |counter: &AtomicUsize, size| counter.fetch_add(size, Ordering::Relaxed) + size;
        if add_to_total(&self.patch_bytes, section.len()) > MAX_PATCH_BYTES {
            return Err(create_size_limit_error());
        }
        if add_to_total(&self.restored_bytes, old.as_ref().map_or(0, |old| old.bytes.len()))
            > MAX_INFLATED_BYTES
        {
            return Err(create_inflation_limit_error());
        }
        match reverse_patch(&section, &mut |_| Ok(new.take()))?.as_slice() {
            [(_, reversed)] if *reversed == old => Ok(Comparison::Patch(section)),
            _ => Err(Error::from_internal_failure(format_args!("the patch for {path:?} doesn't reverse"))),
        }
    }
}

fn open_file(file: &Path) -> Result<fs::File> {
    open_no_follow(file).with_io_context("read", file)
}

fn read_file(file: &Path, kind: PatchFileKind, size: u64) -> Result<FileState> {
    if kind == PatchFileKind::Link {
        return Ok(FileState {
            kind,
            bytes: to_slash_path(&fs::read_link(file).with_io_context("read", file)?).to_vec(),
        });
    }
    if size > MAX_INFLATED_BYTES as u64 {
        return Err(create_inflation_limit_error());
    }
    let mut bytes = Vec::with_capacity(size as usize);
    open_file(file)?.read_to_end(&mut bytes).with_io_context("read", file)?;
    Ok(FileState { kind, bytes })
}
