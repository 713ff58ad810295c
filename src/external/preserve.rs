//! Creates a capture: lists the targets, writes that list, and then saves each entry.

use std::cmp::Reverse;
use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

use foldhash::HashMap;

use super::capture::{Capture, CaptureHeader, CaptureStore};
use super::entry::SavedEntry;
use super::finalize::PARALLEL_ENTRY_THRESHOLD;
use super::listing::{CoverageTest, Lister};
use super::maintenance::measure_capture_bytes;
use super::scope::CaptureScope;
use super::targets::ResolvedTarget;
use super::transfer::{SaveMethod, Transfer};
use crate::api::EntryKind;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::config::Config;
use crate::platform::{
    FileStat, SyncBatch, create_private_directory, get_disk_space, get_inode_and_birth_time, path_to_bytes,
};
use crate::shell::Effect;
use crate::store::Store;
use crate::worktree::coverage::Coverage;

/// The share of a hook's remaining time that a capture may use. The checkpoint needs the rest.
const DEADLINE_FRACTION: f32 = 0.7;
/// Limits a capture whose targets are mostly unaffected, as with `find ~ -name x -delete`.
const SPECULATIVE_TIMEOUT: Duration = Duration::from_secs(2);
/// Copies leave this much of the disk free, or a tenth of it if that is less.
const MAX_RESERVE_BYTES: u64 = 4 << 30;
/// This much may be copied into that reserve, or past `Preserver::max_bytes`.
const MIN_COPY_BYTES: u64 = 16 << 20;
/// Up to these totals, files that keep another name are copied, because a hard link would follow their later edits.
const MAX_SHARED_COPY_BYTES: u64 = 32 << 20;
const MAX_SHARED_COPY_COUNT: usize = 1000;

pub struct Preserver<'a> {
    pub scope: &'a CaptureScope,
    pub config: &'a Config,
    /// The size of all captures in the store, up to which content is copied.
    pub max_bytes: u64,
    pub is_covered: CoverageTest<'a>,
    pub operation: &'a OperationContext,
}

/// The target at `target_index` isn't preserved completely.
pub struct PreserveFailure {
    pub target_index: usize,
    pub error: Error,
}

fn describe_timeout(mut error: Error) -> Error {
    if error.code == ErrorCode::Timeout {
        error.message = "It is too large to save within hookTimeoutSeconds.".into();
    }
    error
}

impl Preserver<'_> {
    /// Returns a pending capture, unless there is nothing to preserve, and at most one failure for each target.
    /// `open_store` is called only if there is something to preserve.
    pub fn preserve_targets(
        &self,
        targets: &[ResolvedTarget],
        header: CaptureHeader,
        open_store: impl FnOnce() -> Result<Store>,
    ) -> (Option<Capture>, Vec<PreserveFailure>) {
        let now = Instant::now();
        let is_speculative = targets.iter().all(|resolved| resolved.target.effect.is_filtered());
        let hook_deadline = (self.operation.deadline)
            .map(|deadline| now + deadline.saturating_duration_since(now).mul_f32(DEADLINE_FRACTION));
        let deadline = hook_deadline
            .map(|deadline| if is_speculative { deadline.min(now + SPECULATIVE_TIMEOUT) } else { deadline });
        let limit_operation = |deadline| OperationContext { deadline, ..self.operation.clone() };

        let mut indexes_by_path: HashMap<&Path, Vec<usize>> = HashMap::default();
        for (index, resolved) in targets.iter().enumerate() {
            indexes_by_path.entry(&resolved.path).or_default().push(index);
        }
        // The errors of paths, which are then assigned to the targets that contain them.
        let mut errors = Vec::new();
        let listing_operation = limit_operation(deadline.map(|deadline| now + (deadline - now) / 2));
        let mut entries = self.list_entries(targets, &listing_operation, &mut errors);
        set_effects(&mut entries, targets, &indexes_by_path);
        let mut capture = None;
        if !entries.is_empty() {
            let result = open_store().and_then(|store| {
                let (created, _lock) = CaptureStore::new(&store).create_capture(header)?;
                let created = capture.insert(created);
                save_entries(
                    created,
                    &entries,
                    self.get_copy_limit(&store, &entries),
                    &limit_operation(deadline),
                )
            });
            errors.extend(result.unwrap_or_else(|error| {
                let is_listed = |entry: &&SavedEntry| !entry.is_directory();
                entries.iter().filter(is_listed).map(|entry| (entry.get_path(), error.clone())).collect()
            }));
        }
        let mut failures = Vec::new();
        for (path, error) in errors {
            for target_index in path.ancestors().filter_map(|path| indexes_by_path.remove(path)).flatten() {
                failures.push(PreserveFailure { target_index, error: describe_timeout(error.clone()) });
            }
        }
        (capture, failures)
    }

    /// After an error, the entries that were listed until then remain.
    fn list_entries<'t>(
        &self,
        targets: &'t [ResolvedTarget],
        operation: &OperationContext,
        errors: &mut Vec<(&'t Path, Error)>,
    ) -> Vec<SavedEntry> {
        let mut roots: Vec<&ResolvedTarget> = targets.iter().collect();
        roots.sort_by_key(|&root| (&root.path, !root.includes_descendants()));
        roots.dedup_by(|root, outer| {
            root.path == outer.path || outer.includes_descendants() && root.path.starts_with(&outer.path)
        });
        let forgotten_paths = self.scope.list_forgotten_paths();
        let mut lister = Lister {
            scope: self.scope,
            config: self.config,
            coverage: &Coverage::new(self.config, None, Vec::new()),
            forgotten_paths: forgotten_paths.as_deref().unwrap_or_default(),
            is_covered: self.is_covered,
            operation,
            entries: Vec::new(),
        };
        for siblings in roots.chunk_by(|left, right| left.path.parent() == right.path.parent()) {
            let result =
                forgotten_paths.as_ref().map_err(Error::clone).and_then(|_| lister.list_siblings(siblings));
            if let Err(error) = result {
                errors.extend(siblings.iter().map(|&root| (root.path.as_path(), error.clone())));
            }
        }
        lister.entries
    }

    fn get_copy_limit(&self, store: &Store, entries: &[SavedEntry]) -> u64 {
        let space = get_disk_space(&store.path).ok().filter(|space| space.total > 0);
        let free_bytes = space
            .as_ref()
            .map_or(u64::MAX, |space| space.free.saturating_sub(MAX_RESERVE_BYTES.min(space.total / 10)));
        let min_bytes = space.map_or(MIN_COPY_BYTES, |space| MIN_COPY_BYTES.min(space.free / 2));
        // Measuring reads every capture's header.
        let is_small = entries.iter().map(|entry| entry.size).sum::<u64>() <= min_bytes;
        let used_bytes = if is_small { 0 } else { measure_capture_bytes(store) };
        self.max_bytes.saturating_sub(used_bytes).min(free_bytes).max(min_bytes)
    }
}

/// Git never writes an object file in place.
fn is_git_object(path: &Path) -> bool {
    path.ancestors().any(|ancestor| ancestor.ends_with(".git/objects"))
}

fn set_effects(
    entries: &mut [SavedEntry],
    targets: &[ResolvedTarget],
    indexes_by_path: &HashMap<&Path, Vec<usize>>,
) {
    let is_deletion = |resolved: &ResolvedTarget| {
        matches!(
            resolved.target.effect,
            Effect::Unlink | Effect::DeleteTree | Effect::DeleteMatches | Effect::ReplaceTracked
        )
    };
    let has_only_deletions = targets.iter().all(is_deletion);
    for entry in entries {
        let path = entry.get_path();
        let birth_time = indexes_by_path.get(path).and_then(|_| get_inode_and_birth_time(path).ok());
        let effects: Vec<Effect> = (path.ancestors().take_while(|_| !has_only_deletions))
            .filter_map(|path| indexes_by_path.get(path))
            .flat_map(|indexes| indexes.iter().map(|&index| targets[index].target.effect))
            .collect();
        entry.is_overwritten = effects.contains(&Effect::Overwrite)
            || effects.contains(&Effect::OverwriteMatches) && !is_git_object(path);
        entry.is_moved = !effects.is_empty() && effects.iter().all(|effect| *effect == Effect::Move);
        let age = birth_time
            .filter(|_| entry.kind != EntryKind::Link)
            .and_then(|(_, time)| time.duration_since(UNIX_EPOCH).ok());
        entry.birth_time_ms = age.map_or(0, |age| age.as_millis() as i64);
    }
}

type MethodList<'e> = Vec<(&'e SavedEntry, SaveMethod)>;

/// The entries that get a hard link, and the others. A file that keeps another name can still be written through it.
fn choose_methods(entries: &[SavedEntry]) -> (MethodList<'_>, MethodList<'_>) {
    let is_shared = |entry: &SavedEntry| {
        entry.kind == EntryKind::File
            && (entry.is_moved || entry.has_other_links)
            && !is_git_object(entry.get_path())
    };
    let (mut mutable, linked): (Vec<_>, Vec<_>) =
        entries.iter().partition(|entry| entry.is_overwritten || is_shared(entry));
    // Recently modified files are the likeliest to be written again, and to have no other copy.
    mutable.sort_by_key(|entry| Reverse(entry.mtime_ns));
    let (mut shared_count, mut remaining_bytes) = (0, MAX_SHARED_COPY_BYTES);
    let choose_method = |entry: &SavedEntry| {
        shared_count += usize::from(!entry.is_overwritten);
        if entry.is_overwritten {
            SaveMethod::Copy
        } else if shared_count > MAX_SHARED_COPY_COUNT {
            SaveMethod::HardLink
        } else if entry.size <= remaining_bytes {
            remaining_bytes -= entry.size;
            SaveMethod::Copy
        } else {
            SaveMethod::Reflink
        }
    };
    let methods = mutable.iter().copied().zip(mutable.iter().copied().map(choose_method));
    (linked.into_iter().map(|entry| (entry, SaveMethod::HardLink)).chain(methods))
        .partition(|(_, method)| *method == SaveMethod::HardLink)
}

/// Returns the errors of individual entries. After a kill, the list shows which content is missing.
fn save_entries<'e>(
    capture: &Capture,
    entries: &'e [SavedEntry],
    max_copied_bytes: u64,
    operation: &OperationContext,
) -> Result<Vec<(&'e Path, Error)>> {
    capture.write_entries(entries)?;
    let mut last_directory = None;
    for entry in entries {
        let directory = if entry.is_directory() { Some(entry.get_path()) } else { entry.get_path().parent() };
        if std::mem::replace(&mut last_directory, directory) != directory {
            create_private_directory(&capture.get_saved_path(directory.unwrap_or(entry.get_path())))?;
        }
    }
    let (transfer, mut errors) = (Transfer::new(max_copied_bytes, operation), Vec::new());
    let (linked, copied) = choose_methods(entries);
    for (group, is_parallel) in [(&linked, linked.len() > PARALLEL_ENTRY_THRESHOLD), (&copied, false)] {
        let results = parallel::map_items(is_parallel, group, |&(entry, method)| {
            let result = transfer.save_entry(entry, &capture.get_saved_path(entry.get_path()), method);
            Ok(result.err().map(|error| Box::new((entry.get_path(), error))))
        })?;
        errors.extend(results.into_iter().flatten().map(|error| *error));
    }
    Ok(errors)
}

/// Durably copies `files`, which a restore is about to replace, to a new capture with `header`.
pub fn back_up_files(
    store: &Store,
    header: CaptureHeader,
    files: &[(&Path, FileStat)],
    operation: &OperationContext,
) -> Result<Capture> {
    let create_entry = |(path, stat): &(&Path, FileStat)| {
        SavedEntry::new(path, stat).map(|entry| SavedEntry {
            is_overwritten: true,
            after: Some((0, 0)),
            ..entry
        })
    };
    let entries: Vec<_> = files.iter().filter_map(create_entry).collect();
    let (mut capture, _lock) = CaptureStore::new(store).create_capture(header)?;
    let mut save_durably = || {
        if let Some((_, error)) = save_entries(&capture, &entries, u64::MAX, operation)?.into_iter().next() {
            return Err(error);
        }
        let sync_batch = SyncBatch::default();
        for entry in &entries {
            let saved_path = capture.get_saved_path(entry.get_path());
            if !entry.is_content_intact(&saved_path) {
                let message = format!("{} changed while it was being backed up.", entry.get_path().display());
                return Err(Error::new(ErrorCode::PlanChanged, message, Hint::ReviewNewPlan));
            }
            let paths = saved_path.ancestors().skip(usize::from(entry.kind == EntryKind::Link));
            for path in paths.take_while(|path| path_to_bytes(path).len() >= path_to_bytes(&store.path).len())
            {
                sync_batch.add_path(path).with_io_context("sync", path)?;
            }
        }
        sync_batch.sync_all().with_io_context("sync", &capture.directory)?;
        capture.replace_entries(&entries)?;
        capture.remove_marker()
    };
    match save_durably() {
        Ok(()) => Ok(capture),
        Err(error) => capture.remove_capture().and(Err(error)),
    }
}
