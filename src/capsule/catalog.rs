//! The capsules in rewind's home, which all projects share, with their labels and projects.
//!
//! Metadata has its own directory, so that a capsule stays a plain patch. A capsule works without it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::capture::{capture_patch, locate_directory};
use super::storage::{CapsuleStore, SUFFIX, extract_id, validate_name};
use crate::api::capsule::{CapsuleEntry, CapsuleListing, CapsuleSaved};
use crate::base::error::{Error, ErrorCode, IoResultExt, Result, ignore_not_found};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::git::patch::{list_created_paths, list_patch_paths};
use crate::git::repository::uncaptured::{UncapturedPaths, list_uncaptured_paths};
use crate::model::repo_path;
use crate::platform::{create_private_directory, get_time_ms, stat_path_no_follow, write_atomically};

const MAX_LABEL_BYTES: usize = 200;
const MIN_ID_PREFIX_LENGTH: usize = 4;

#[derive(Serialize, Deserialize)]
struct CapsuleMetadata {
    label: Option<String>,
    root: Option<String>,
    time: i64,
    paths: Vec<String>,
}

pub struct CapsuleCatalog {
    store: CapsuleStore,
    capsule_directory: PathBuf,
    metadata_directory: PathBuf,
}

fn list_changed_paths(patch: &[u8]) -> Result<Vec<String>> {
    let paths: BTreeSet<_> = list_patch_paths(patch)?.into_iter().collect();
    Ok(paths.iter().map(|path| repo_path::to_display_string(path)).collect())
}

impl CapsuleCatalog {
    pub fn from_home(home: &Path) -> Self {
        let capsule_directory = home.join("capsules");
        CapsuleCatalog {
            store: CapsuleStore::from_directory(&capsule_directory),
            capsule_directory,
            metadata_directory: home.join("capsule-metadata"),
        }
    }

    /// Saves the unstaged changes in and below `directory`, and lists the staged and untracked paths there.
    pub fn save_capsule(
        &self,
        directory: &Path,
        label: Option<&str>,
        operation: &OperationContext,
    ) -> Result<CapsuleSaved> {
        let label = label.map(str::trim).filter(|label| !label.is_empty()).map(String::from);
        if label.as_ref().is_some_and(|label| label.len() > MAX_LABEL_BYTES) {
            let message = format!("A capsule's label can have at most {MAX_LABEL_BYTES} bytes.");
            return Err(Error::new(ErrorCode::Usage, message, Hint::ShortenLabel));
        }
        let captured = capture_patch(directory, operation)?;
        let (work_tree, prefix) = locate_directory(directory)?;
        // The list is advisory, so an index that libgit2 rejects doesn't prevent the save.
        let UncapturedPaths { mut staged, untracked } =
            list_uncaptured_paths(&work_tree, &prefix).unwrap_or_default();
        // libgit2 reports a `git add -N` file as staged, and the patch has all of it.
        let created_paths = list_created_paths(&captured.patch)?;
        staged.retain(|path| !created_paths.contains(path));
        let root = Some(work_tree.to_string_lossy().into_owned());
        let metadata =
            CapsuleMetadata { label, root, time: get_time_ms(), paths: list_changed_paths(&captured.patch)? };
        let saved = self.store.save_capsule(captured, operation)?;
        let json = serde_json::to_vec(&metadata).map_err(Error::from_internal_failure)?;
        create_private_directory(&self.metadata_directory)
            .and_then(|()| write_atomically(&self.get_metadata_path(&saved.name), &json))
            .inspect_err(|_| drop(self.store.delete_capsule(&saved.name)))?;
        Ok(CapsuleSaved { label: metadata.label, staged, untracked, ..saved })
    }

    /// Newest first.
    pub fn list_capsules(&self) -> Result<CapsuleListing> {
        let describe_capsule = |entry: CapsuleEntry| {
            let metadata = self.read_metadata(&entry.name).unwrap_or_else(|| CapsuleMetadata {
                label: None,
                root: None,
                time: stat_path_no_follow(&self.capsule_directory.join(&entry.name))
                    .map_or(0, |stat| stat.mtime_ns / 1_000_000),
                paths: self
                    .store
                    .read_capsule(&entry.name)
                    .and_then(|patch| list_changed_paths(&patch))
                    .unwrap_or_default(),
            });
            let CapsuleMetadata { label, root, time, paths } = metadata;
            let id = Some(extract_id(&entry.name).into());
            CapsuleEntry { id, label, root, epoch_ms: Some(time), paths: Some(paths), ..entry }
        };
        Ok(CapsuleListing {
            capsules: self.store.list_capsules()?.capsules.into_iter().map(describe_capsule).collect(),
        })
    }

    pub fn read_capsule(&self, selector: &str) -> Result<Vec<u8>> {
        self.store.read_capsule(&self.resolve_name(selector)?)
    }

    pub fn delete_capsule(&self, selector: &str) -> Result<CapsuleEntry> {
        let entry = self.store.delete_capsule(&self.resolve_name(selector)?)?;
        let path = self.get_metadata_path(&entry.name);
        ignore_not_found(fs::remove_file(&path)).with_io_context("delete", &path).map(|_| entry)
    }

    /// The file name that `selector` selects: by that name, else by label, else by id prefix.
    fn resolve_name(&self, selector: &str) -> Result<String> {
        if validate_name(selector).is_ok() && self.capsule_directory.join(selector).symlink_metadata().is_ok()
        {
            return Ok(selector.into());
        }
        let names: Vec<_> =
            self.store.list_capsules()?.capsules.into_iter().map(|entry| entry.name).collect();
        let has_label = |name: &&String| {
            self.read_metadata(name).is_some_and(|metadata| metadata.label.as_deref() == Some(selector))
        };
        let mut matches: Vec<_> = names.iter().filter(has_label).collect();
        if matches.is_empty() && selector.len() >= MIN_ID_PREFIX_LENGTH {
            matches.extend(
                names
                    .iter()
                    .filter(|name| extract_id(name) != *name && extract_id(name).starts_with(selector)),
            );
        }
        match matches[..] {
            [name] => Ok(name.clone()),
            [] => {
                validate_name(&format!("{selector}{SUFFIX}")).or_else(|_| validate_name(selector))?;
                let message = format!("There is no capsule named {selector}.");
                Err(Error::new(ErrorCode::NotFound, message, Hint::SelectListedCapsule))
            }
            _ => {
                let ids: Vec<_> = matches.iter().map(|name| extract_id(name)).collect();
                let message =
                    format!("{} capsules match \"{selector}\", newest first: {}.", ids.len(), ids.join(", "));
                Err(Error::new(ErrorCode::Ambiguous, message, Hint::SelectListedCapsule))
            }
        }
    }

    fn get_metadata_path(&self, name: &str) -> PathBuf {
        self.metadata_directory.join(name).with_extension("json")
    }

    fn read_metadata(&self, name: &str) -> Option<CapsuleMetadata> {
        serde_json::from_slice(&fs::read(self.get_metadata_path(name)).ok()?).ok()
    }
}
