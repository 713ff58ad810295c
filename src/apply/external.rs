//! Writes preserved paths back. Each file or missing directory is staged beside its destination, then renamed.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use walkdir::WalkDir;

use crate::api::{EntryKind, UnrestoredPath};
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::external_warning::ExternalCause;
use crate::base::operation::OperationContext;
use crate::external::{CaptureHeader, back_up_files};
use crate::model::Oid;
use crate::model::repo_path::STAGING_PREFIX;
use crate::plan::external::{
    ExternalPlan, ExternalWrite, create_unrestored_external, group_by_directory, has_real_ancestors,
};
use crate::platform::{
    Directory, FileOwner, FileStat, SyncBatch, build_private_open_options, bytes_to_path,
    create_private_directory, is_superuser, open_no_follow, path_to_bytes, read_symlink, remove_recursively,
    rename_path, set_file_mode, set_path_mode, stat_file, stat_path_no_follow,
};
use crate::store::Store;
use crate::store::layout::EXTERNAL_STAGING_FILE;

/// Durably saves the files that `plan` replaces, for the undo of the restore `record_id`.
pub fn back_up_replaced_files(
    store: &Store,
    plan: &ExternalPlan,
    record_id: Oid,
    operation: &OperationContext,
) -> Result<()> {
    if plan.writes.is_empty() {
        return Ok(());
    }
    let header = CaptureHeader {
        record_id: Some(record_id),
        restored: Some(plan.selection.clone()),
        ..Default::default()
    };
    let files: Vec<_> =
        plan.writes.iter().filter_map(|write| Some((write.entry.get_path(), write.current?))).collect();
    back_up_files(store, header, &files, operation).map(drop)
}

/// Removes the staging entries that `EXTERNAL_STAGING_FILE` lists, and then that file.
pub fn remove_staging_paths(store: &Store) -> Result<()> {
    let list_path = store.get_file_path(EXTERNAL_STAGING_FILE);
    let Some(list) = ignore_not_found(fs::read(&list_path)).with_io_context("read", &list_path)? else {
        return Ok(());
    };
    let is_staging_path =
        |path: &&Path| get_name(path).starts_with(STAGING_PREFIX.as_bytes()) && has_real_ancestors(path);
    for path in list.split(|&byte| byte == 0).map(bytes_to_path).filter(is_staging_path) {
        // A staged directory may be read-only.
        for entry in WalkDir::new(path).follow_root_links(false).into_iter().flatten() {
            if entry.file_type().is_dir() {
                let _ = set_path_mode(entry.path(), 0o700);
            }
        }
        remove_recursively(path)?;
    }
    remove_recursively(&list_path)
}

/// Returns the paths that couldn't be written. A failure here doesn't roll back the project's files.
pub fn apply_external_plan(store: &Store, plan: &ExternalPlan) -> Vec<UnrestoredPath> {
    if plan.writes.is_empty() {
        return Vec::new();
    }
    let describe_error = |write: &ExternalWrite, error: &io::Error| {
        let cause = ExternalCause::WriteFailed { message: format!("Can't write it: {error}.") };
        create_unrestored_external(&store.root, write.entry.get_path(), cause)
    };
    let result = write_entries(store, &plan.writes);
    // After a failure the list remains, and the next restore appends to it.
    let _ = remove_staging_paths(store);
    match result {
        Ok(errors) => errors.iter().map(|(write, error)| describe_error(write, error)).collect(),
        Err(error) => {
            let groups = group_by_directory(&plan.writes, |write| &write.entry);
            groups.iter().map(|group| describe_error(&group[0], &error)).collect()
        }
    }
}

/// Returns the errors that concern only one of `writes`.
fn write_entries<'a>(
    store: &Store,
    writes: &'a [ExternalWrite],
) -> io::Result<Vec<(&'a ExternalWrite, io::Error)>> {
    let staging_list = build_private_open_options()
        .append(true)
        .create(true)
        .open(store.get_file_path(EXTERNAL_STAGING_FILE))?;
    let mut writer = ExternalWriter {
        staging_list,
        sync_batch: SyncBatch::default(),
        staged: Vec::new(),
        errors: Vec::new(),
    };
    writer.stage_groups(writes);
    let ExternalWriter { sync_batch, staged, mut errors, .. } = writer;
    sync_batch.sync_all()?;
    let sync_batch = SyncBatch::default();
    for (write, staging_name) in staged {
        errors.extend(
            swap_entry(write, staging_name.as_bytes(), &sync_batch).err().map(|error| (write, error)),
        );
    }
    sync_batch.sync_all().map(|()| errors)
}

fn get_name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}

/// Opens the parent of `path`, which is created if it is missing.
fn open_parent(path: &Path) -> io::Result<Directory> {
    let parent = path.parent().filter(|_| has_real_ancestors(path));
    let parent = parent.ok_or_else(|| io::Error::other("one of its parents is no longer a directory"))?;
    if !parent.exists() {
        create_private_directory(parent).map_err(|error| io::Error::other(error.message))?;
    }
    Directory::open(parent)
}

/// A hard link has its source's mode, which may deny reading to its owner.
fn open_saved_file(path: &Path) -> io::Result<File> {
    match open_no_follow(path) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let mode = stat_path_no_follow(path)?.mode;
            set_path_mode(path, mode | 0o400)?;
            let result = open_no_follow(path);
            set_path_mode(path, mode).and(result)
        }
        result => result,
    }
}

struct ExternalWriter<'a> {
    staging_list: File,
    sync_batch: SyncBatch,
    /// Each with its staging name.
    staged: Vec<(&'a ExternalWrite, String)>,
    errors: Vec<(&'a ExternalWrite, io::Error)>,
}

impl<'a> ExternalWriter<'a> {
    fn stage_groups(&mut self, writes: &'a [ExternalWrite]) {
        for group in group_by_directory(writes, |write| &write.entry) {
            let (first, path) = (&group[0], group[0].entry.get_path());
            // The restore of the project's files may have created it.
            if first.entry.is_directory()
                && fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir())
            {
                self.stage_groups(&group[1..]);
                continue;
            }
            let staging_name = format!("{STAGING_PREFIX}{:016x}", fastrand::u64(..));
            let result = open_parent(path).and_then(|parent| {
                self.staging_list
                    .write_all(&[path_to_bytes(&path.with_file_name(&staging_name)), b"\0"].concat())?;
                // When run as root, preserve the owner of the replaced entry or of its parent.
                let owner = first.current.or_else(|| parent.stat_self().ok()).map(|stat| stat.owner);
                let owner = owner.filter(|owner| is_superuser() && *owner != FileOwner::SUPERUSER);
                self.stage_group(&parent, staging_name.as_bytes(), group, owner)
            });
            match result {
                Ok(()) => self.staged.push((first, staging_name)),
                Err(error) => self.errors.push((first, error)),
            }
        }
    }

    /// Creates the first of `group` as `name` in `parent`, with the others as its contents.
    fn stage_group(
        &mut self,
        parent: &Directory,
        name: &[u8],
        group: &'a [ExternalWrite],
        owner: Option<FileOwner>,
    ) -> io::Result<()> {
        let ExternalWrite { entry, saved_path, .. } = &group[0];
        // Errors are ignored, because some file systems don't support ownership.
        let set_owner = || owner.map(|owner| parent.set_owner(name, owner));
        match entry.kind {
            EntryKind::Link => {
                parent.create_symlink(name, &read_symlink(saved_path)?)?;
                set_owner();
                Ok(())
            }
            EntryKind::File => {
                let (mut source, mut file) = (open_saved_file(saved_path)?, parent.create_file(name)?);
                io::copy(&mut source, &mut file)?;
                if !entry.matches_stat(&stat_file(&source)?) {
                    return Err(io::Error::other("its saved copy was modified"));
                }
                set_owner();
                set_file_mode(&file, entry.mode).and_then(|()| self.sync_batch.add_file(file))
            }
            EntryKind::Directory => {
                let directory = parent.create_subdirectory(name)?;
                for child_group in group_by_directory(&group[1..], |write| &write.entry) {
                    let child_path = child_group[0].entry.get_path();
                    let relative_path = child_path.strip_prefix(entry.get_path()).unwrap_or(child_path);
                    // An intermediate directory has no entry if `rmdir` or a script removed it.
                    let mut intermediate: Option<Directory> = None;
                    for name in
                        relative_path.parent().into_iter().flatten().map(|name| name.as_encoded_bytes())
                    {
                        let parent = intermediate.as_ref().unwrap_or(&directory);
                        intermediate = Some(
                            parent.open_subdirectory(name).or_else(|_| parent.create_subdirectory(name))?,
                        );
                    }
                    let child_parent = intermediate.as_ref().unwrap_or(&directory);
                    match self.stage_group(child_parent, get_name(child_path), child_group, owner) {
                        // One unreadable file must not prevent the restore of the others.
                        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                            self.errors.push((&child_group[0], error))
                        }
                        result => result?,
                    }
                }
                set_owner();
                directory.set_mode(entry.mode).and_then(|()| self.sync_batch.add_file(directory.into_file()))
            }
        }
    }
}

/// Moves the staged entry into place, unless the destination has changed since it was backed up.
fn swap_entry(write: &ExternalWrite, staging_name: &[u8], sync_batch: &SyncBatch) -> io::Result<()> {
    let path = write.entry.get_path();
    let (parent, name) = (open_parent(path)?, get_name(path));
    let create_changed_error = || io::Error::other("it changed during the restore");
    match write.current {
        None => parent.rename_entry(staging_name, &parent, name)?,
        Some(backed_up) => {
            let is_backed_up = |stat: FileStat| {
                stat.is_same_file(&backed_up)
                    && (stat.size, stat.mtime_ns) == (backed_up.size, backed_up.mtime_ns)
            };
            if !is_backed_up(parent.stat_entry(name)?) {
                return Err(create_changed_error());
            } else if !parent.exchange_entries(staging_name, name)? {
                rename_path(&path.with_file_name(bytes_to_path(staging_name)), path)?;
            } else if !is_backed_up(parent.stat_entry(staging_name)?) {
                parent.exchange_entries(staging_name, name)?;
                return Err(create_changed_error());
            }
        }
    }
    sync_batch.add_file(parent.into_file())
}
