//! Completes, measures, checks and collects the vaults.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::BString;
use walkdir::{DirEntry, WalkDir};

use super::cache::CACHE_DIRECTORY;
use super::replacements::REPLACEMENTS_FILE;
use super::stored::{list_object_files, list_repositories};
use super::transfer::Transfer;
use super::vault::{ObjectFile, REFLINK_MODE, Vault, build_repository_key};
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::operation::OperationContext;
use crate::model::Oid;
use crate::model::record::Record;
use crate::model::repo_path::to_display_string;
use crate::platform::{bytes_to_path, is_temp_path, remove_file, remove_recursively, stat_path_no_follow};
use crate::store::layout::VAULTS_DIRECTORY;
use crate::store::{ObjectDatabase, Store, StoreTransaction, ignore_corruption};

/// A temporary file that was modified more recently may belong to a running `copy_pending_objects`.
const MIN_ORPHAN_AGE: Duration = Duration::from_secs(600);

/// A repository for which checkpoints need object files that its vault lacks.
pub struct VaultProblem {
    pub directory: String,
    pub missing_file_count: usize,
}

/// The trees that `records` have for each Git directory.
pub(super) fn group_trees(records: &[Record]) -> BTreeMap<BString, BTreeSet<Oid>> {
    let mut trees_by_path = BTreeMap::<_, BTreeSet<_>>::new();
    for (path, tree) in records.iter().flat_map(list_repositories) {
        trees_by_path.entry(path).or_default().insert(tree);
    }
    trees_by_path
}

/// The object files that `records` need and the vaults lack, by Git directory. Omits a damaged manifest's.
fn list_missing_files(
    store: &Store,
    objects: &ObjectDatabase,
    records: &[Record],
) -> Result<Vec<(BString, Vec<ObjectFile>)>> {
    let mut missing = Vec::new();
    for (path, trees) in group_trees(records) {
        let vault = Vault::new(store, &path);
        let mut files = match ignore_corruption(list_object_files(objects, &vault, trees.iter().copied()))? {
            Some(files) => files,
            None => {
                trees.iter().flat_map(|tree| list_object_files(objects, &vault, [*tree])).flatten().collect()
            }
        };
        files.retain(|file| !file.is_available());
        if !files.is_empty() {
            missing.push((path, files));
        }
    }
    Ok(missing)
}

/// Adds to the vaults each file that a checkpoint needs, that they lack, and that the project still has.
/// Needs no lock: object files are immutable.
pub fn copy_pending_objects(store: &Store, operation: &OperationContext) -> Result<()> {
    let objects = store.open_pinned_objects()?;
    for (path, files) in list_missing_files(store, &objects, &store.read_log()?.records)? {
        let (vault, git_directory) = (Vault::new(store, &path), store.root.join(bytes_to_path(&path)));
        let mut transfer = Transfer::new(&vault, &git_directory, None, operation);
        files.iter().try_for_each(|file| transfer.store_file(file).map(drop))?;
    }
    Ok(())
}

/// The size of the object files that the last checkpoint needs and the vaults lack.
pub fn measure_pending_bytes(store: &Store) -> Result<u64> {
    let objects = store.open_pinned_objects()?;
    let mut records = store.read_log()?.records;
    records.retain(|record| record.tree.is_some() && !record.is_partial());
    let missing = list_missing_files(store, &objects, records.pop().as_slice())?;
    Ok(missing.iter().flat_map(|(_, files)| files).map(|file| file.size).sum())
}

pub fn check_vault(store: &Store, objects: &ObjectDatabase, records: &[Record]) -> Result<Vec<VaultProblem>> {
    let to_problem = |(path, files): (BString, Vec<ObjectFile>)| VaultProblem {
        directory: to_display_string(&path),
        missing_file_count: files.len(),
    };
    Ok(list_missing_files(store, objects, records)?.into_iter().map(to_problem).collect())
}

/// The disk space that only the vaults use: files that the project has dropped, and copies.
pub fn measure_vault_bytes(store: &Store) -> u64 {
    let vault_paths = list_directory(&store.get_file_path(VAULTS_DIRECTORY)).unwrap_or_default();
    if vault_paths.is_empty() {
        return 0;
    }
    let source_paths = store.read_log().map(|log| group_trees(&log.records)).unwrap_or_default();
    let mut total_bytes = 0;
    for vault_path in vault_paths {
        let source_path = source_paths.keys().find(|path| Vault::new(store, path).path == vault_path);
        let git_directory = source_path.map(|path| store.root.join(bytes_to_path(path)));
        for entry in
            WalkDir::new(&vault_path).into_iter().flatten().filter(|entry| entry.file_type().is_file())
        {
            let Ok(stat) = stat_path_no_follow(entry.path()) else { continue };
            let project_path = git_directory.as_ref().zip(entry.path().strip_prefix(&vault_path).ok());
            let is_shared = project_path
                .and_then(|(git_directory, path)| stat_path_no_follow(&git_directory.join(path)).ok())
                .is_some_and(|project_stat| project_stat.is_same_file(&stat) || stat.mode == REFLINK_MODE);
            total_bytes += if is_shared { 0 } else { stat.size };
        }
    }
    total_bytes
}

/// Removes the vault files and caches that no record in the history needs.
pub fn collect_vault_garbage(transaction: &StoreTransaction, operation: &OperationContext) -> Result<()> {
    let store = &transaction.store;
    let mut paths = list_directory(&store.get_file_path(VAULTS_DIRECTORY))?;
    paths.extend(list_directory(&store.get_file_path(CACHE_DIRECTORY))?);
    if paths.is_empty() {
        return Ok(());
    }
    let log = store.read_log()?;
    // `doctor --repair` may recover a checkpoint that needs any of the files.
    if log.damaged_lines > 0 {
        return Ok(());
    }
    let trees_by_path = group_trees(&log.records);
    let keys: BTreeSet<String> = trees_by_path.keys().map(|path| build_repository_key(path)).collect();
    let is_needed =
        |path: &PathBuf| path.file_stem().is_some_and(|key| keys.contains(&*key.to_string_lossy()));
    paths.iter().filter(|path| !is_needed(path)).try_for_each(|path| remove_recursively(path))?;
    let objects = store.open_objects();
    for (path, trees) in trees_by_path {
        operation.check_cancelled()?;
        let vault = Vault::new(store, &path);
        if let Some(files) = ignore_corruption(list_object_files(&objects, &vault, trees))? {
            remove_other_files(&vault, &files)?;
        }
    }
    Ok(())
}

fn remove_other_files(vault: &Vault, needed_files: &[ObjectFile]) -> Result<()> {
    let needed_paths: foldhash::HashSet<&Path> =
        needed_files.iter().map(|file| file.vault_path.as_path()).collect();
    let is_recent = |entry: &DirEntry| {
        let age = entry.metadata().ok().and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
        age.is_none_or(|age| age < MIN_ORPHAN_AGE)
    };
    for entry in WalkDir::new(&vault.path).min_depth(1).contents_first(true).into_iter().flatten() {
        let path = entry.path();
        if entry.file_type().is_dir() {
            // Fails unless the directory is empty.
            let _ = fs::remove_dir(path);
        } else if !(needed_paths.contains(path)
            || path.ends_with(REPLACEMENTS_FILE)
            || is_temp_path(path) && is_recent(&entry))
        {
            ignore_not_found(remove_file(path)).with_io_context("remove", path)?;
        }
    }
    Ok(())
}

fn list_directory(directory: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    Ok(ignore_not_found(paths).with_io_context("list", directory)?.unwrap_or_default())
}
