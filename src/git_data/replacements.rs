//! Records which files stand in for those that compaction removed from a vault. Manifests are never rewritten.

use std::fs;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::manifest::{ManifestEntry, is_valid_object_name};
use super::vault::{ObjectFile, Vault};
use crate::base::checksummed_line::{encode_line, parse_line};
use crate::base::error::{Error, IoResultExt, Result, ignore_not_found};
use crate::model::repo_path::{RepoPathBuf, is_valid_component, join_path};
use crate::platform::write_atomically;

/// In a vault.
pub const REPLACEMENTS_FILE: &str = "replacements";

/// The files of one pack, the `.pack` file first, or one other object file.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileGroup {
    /// Relative to the Git directory.
    pub directory: RepoPathBuf,
    pub entries: Vec<ManifestEntry>,
}

impl FileGroup {
    pub fn compute_key(&self) -> u64 {
        let hash_entry = |seed: u64, entry: &ManifestEntry| {
            xxh3_64_with_seed(&join_path(&self.directory, entry.name.as_bytes()), seed ^ entry.size)
        };
        self.entries.iter().fold(0, hash_entry)
    }

    pub fn locate_files(&self, vault: &Vault) -> Vec<ObjectFile> {
        vault.locate_files(&self.directory, &self.entries)
    }

    pub fn is_available(&self, vault: &Vault) -> bool {
        self.locate_files(vault).iter().all(ObjectFile::is_available)
    }

    fn has_valid_paths(&self) -> bool {
        !self.entries.is_empty()
            && self.directory.split_str("/").all(is_valid_component)
            && self.entries.iter().all(|entry| is_valid_object_name(entry.name.as_bytes()))
    }
}

/// Together, `groups` contain every object of each group in `replaced_keys`.
#[derive(Serialize, Deserialize)]
pub struct Replacement {
    pub replaced_keys: Vec<u64>,
    pub groups: Vec<FileGroup>,
}

/// Oldest first.
pub fn read_replacements(vault: &Vault) -> Result<Vec<Replacement>> {
    let path = vault.path.join(REPLACEMENTS_FILE);
    let Some(bytes) = ignore_not_found(fs::read(&path)).with_io_context("read", &path)? else {
        return Ok(Vec::new());
    };
    parse_line::<Vec<Replacement>>(bytes.trim_ascii_end())
        .filter(|replacements| {
            replacements.iter().flat_map(|replacement| &replacement.groups).all(FileGroup::has_valid_paths)
        })
        .ok_or_else(|| Error::from_corruption(format_args!("{} is malformed", path.display())))
}

pub fn write_replacements(vault: &Vault, replacements: &[Replacement]) -> Result<()> {
    let json = serde_json::to_string(replacements).expect("replacements serialize infallibly");
    write_atomically(&vault.path.join(REPLACEMENTS_FILE), encode_line(&json).as_bytes())
}

#[derive(Default)]
pub struct ResolvedGroups {
    /// Without duplicates. Includes the groups that are neither available nor replaced.
    pub groups: Vec<FileGroup>,
    /// The keys of the groups that were replaced.
    pub replaced_keys: foldhash::HashSet<u64>,
}

/// Substitutes the replacement for each of `groups` that `vault` lacks, recursively.
pub fn resolve_groups(vault: &Vault, groups: Vec<FileGroup>) -> Result<ResolvedGroups> {
    let (available, mut pending): (Vec<_>, Vec<_>) =
        groups.into_iter().partition(|group| group.is_available(vault));
    let mut resolved = ResolvedGroups { groups: available, ..ResolvedGroups::default() };
    if pending.is_empty() {
        return Ok(resolved);
    }
    let replacements = read_replacements(vault)?;
    let indexes_by_key: foldhash::HashMap<u64, usize> = (replacements.iter().enumerate())
        .flat_map(|(index, replacement)| replacement.replaced_keys.iter().map(move |key| (*key, index)))
        .collect();
    let mut visited_keys: foldhash::HashSet<u64> =
        resolved.groups.iter().map(FileGroup::compute_key).collect();
    // A group that a replacement names existed then, so only a later replacement can stand in for it.
    let mut pending: Vec<(FileGroup, usize)> = pending.drain(..).map(|group| (group, 0)).collect();
    while let Some((group, min_index)) = pending.pop() {
        let key = group.compute_key();
        match indexes_by_key.get(&key).filter(|index| **index >= min_index && !group.is_available(vault)) {
            Some(&index) if resolved.replaced_keys.insert(key) => {
                pending.extend(replacements[index].groups.iter().map(|group| (group.clone(), index + 1)));
            }
            None if visited_keys.insert(key) => resolved.groups.push(group),
            _ => {}
        }
    }
    Ok(resolved)
}
