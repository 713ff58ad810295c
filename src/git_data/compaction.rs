//! After a repack, the vault alone holds the old packs and loose objects. Compaction replaces them with the
//! repository's new packs, which it shares with the project, and with the objects that those lack.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read};
use std::path::Path;

use bstr::BString;
use git2::Odb;

use super::maintenance::group_trees;
use super::manifest::ManifestEntry;
use super::replacements::{FileGroup, Replacement, read_replacements, resolve_groups, write_replacements};
use super::stored::{list_file_groups, list_repositories};
use super::vault::{ObjectFile, REFLINK_MODE, Vault, sync_object_files};
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::operation::OperationContext;
use crate::git::pack::reader::Pack;
use crate::git::pack::zlib::deflate_buffer;
use crate::model::Oid;
use crate::model::repo_path::{RepoPathBuf, join_path, split_parent};
use crate::platform::{
    bytes_to_path, open_no_follow, persist_unsynced, remove_file, rename_path, stat_path_no_follow,
    sync_file, write_temp_file,
};
use crate::store::{DiskReserve, MaintenanceLock, Store, ignore_corruption};

/// A pack is kept whole if the objects that only it has exceed this, or half of its size.
const MAX_EXTRACTED_BYTES: u64 = 128 << 20;
/// The disk space that a loose object takes is a multiple of this.
const BLOCK_BYTES: u64 = 4096;
const COMPARISON_BYTES: usize = 1 << 20;

/// Takes the write lock only to remove files.
pub fn compact_vaults(store: &Store, _lock: &MaintenanceLock, operation: &OperationContext) -> Result<()> {
    let (objects, records) = (store.open_objects(), store.read_log()?.records);
    for (path, trees) in group_trees(&records) {
        let vault = Vault::new(store, &path);
        let newest_tree = records.iter().rev().flat_map(list_repositories).find(|(other, _)| *other == path);
        let list_groups = || {
            let current = list_file_groups(&objects, newest_tree.map(|(_, tree)| tree))?;
            Ok((current, resolve_groups(&vault, list_file_groups(&objects, trees)?)?))
        };
        let Some((current, needed)) = ignore_corruption(list_groups())? else { continue };
        let git_directory = store.root.join(bytes_to_path(&path));
        for file in current.iter().filter(|group| is_pack(group)).flat_map(|group| group.locate_files(&vault))
        {
            // On failure, the vault keeps its own copy.
            let _ = relink_file(&git_directory.join(bytes_to_path(&file.path)), &file.vault_path);
        }
        let current_keys: BTreeSet<u64> = current.iter().map(FileGroup::compute_key).collect();
        // Another group may have the same pack with other companion files.
        let mut dropped = needed.groups;
        let shared_paths = list_shared_paths(&dropped);
        dropped.retain(|group| {
            !current_keys.contains(&group.compute_key())
                && !shared_paths.contains(&get_first_path(group))
                && group.is_available(&vault)
        });
        let compactor = Compactor { store, vault: &vault, operation };
        let mut new_replacements = Vec::new();
        let pack_directories: BTreeSet<&[u8]> =
            current.iter().filter(|group| is_pack(group)).map(|group| &*group.directory).collect();
        for pack_directory in pack_directories {
            new_replacements.extend(compactor.plan_replacements(pack_directory, &current, &dropped)?);
        }
        if !new_replacements.is_empty() {
            compactor.commit_replacements(new_replacements, &needed.replaced_keys, &dropped, &path)?;
        }
    }
    Ok(())
}

/// A repack can rewrite a pack with the same name and bytes, which leaves the vault the old inode.
fn relink_file(project_path: &Path, vault_path: &Path) -> io::Result<()> {
    let (project_stat, vault_stat) = (stat_path_no_follow(project_path)?, stat_path_no_follow(vault_path)?);
    if project_stat.is_same_file(&vault_stat)
        || project_stat.size != vault_stat.size
        || vault_stat.mode == REFLINK_MODE
    {
        return Ok(());
    }
    // `collect_vault_garbage` removes this file if the process is killed.
    let link_path = vault_path.with_extension("link");
    fs::hard_link(project_path, &link_path)?;
    match has_same_content(&link_path, vault_path) {
        Ok(true) => open_no_follow(&link_path)
            .and_then(|file| sync_file(&file))
            .and_then(|()| rename_path(&link_path, vault_path)),
        _ => remove_file(&link_path),
    }
}

fn has_same_content(left: &Path, right: &Path) -> io::Result<bool> {
    let [left, right] = [open_no_follow(left)?, open_no_follow(right)?];
    let read_block = |file: &fs::File| {
        let mut block = Vec::with_capacity(COMPARISON_BYTES);
        file.take(COMPARISON_BYTES as u64).read_to_end(&mut block).map(|_| block)
    };
    loop {
        let (left_block, right_block) = (read_block(&left)?, read_block(&right)?);
        if left_block != right_block || left_block.is_empty() {
            return Ok(left_block == right_block);
        }
    }
}

fn get_first_path(group: &FileGroup) -> BString {
    join_path(&group.directory, group.entries[0].name.as_bytes())
}

/// The first paths that more than one of `groups` has.
fn list_shared_paths(groups: &[FileGroup]) -> BTreeSet<BString> {
    let mut paths = BTreeSet::new();
    groups.iter().map(get_first_path).filter(|path| !paths.insert(path.clone())).collect()
}

fn is_pack(group: &FileGroup) -> bool {
    group.entries[0].name.ends_with(".pack")
}

/// A partial clone may omit what its promisor packs reference, so their objects can't change packs.
fn is_promisor_pack(group: &FileGroup) -> bool {
    group.entries.iter().any(|entry| entry.name.ends_with(".promisor"))
}

struct Compactor<'a> {
    store: &'a Store,
    vault: &'a Vault,
    operation: &'a OperationContext,
}

impl Compactor<'_> {
    /// `None` for a promisor pack and for a SHA-256 pack, whose name has 64 digits.
    fn open_pack(&self, group: &FileGroup) -> Option<Pack> {
        let is_supported = !is_promisor_pack(group) && group.entries[0].name.len() < 64;
        let files = Some(group)
            .filter(|group| is_supported && group.is_available(self.vault))?
            .locate_files(self.vault);
        Pack::open(&files[0].vault_path).ok()?
    }

    /// The replacements for those of `dropped` that belong to the same object directory as `pack_directory`.
    fn plan_replacements(
        &self,
        pack_directory: &[u8],
        current: &[FileGroup],
        dropped: &[FileGroup],
    ) -> Result<Vec<Replacement>> {
        let object_directory = split_parent(pack_directory).0;
        let dropped: Vec<_> =
            dropped.iter().filter(|group| split_parent(&group.directory).0 == object_directory).collect();
        let (current_groups, current_packs): (Vec<_>, Vec<_>) = (current.iter())
            .filter(|group| *group.directory == *pack_directory && is_pack(group))
            .filter_map(|group| Some((group.clone(), self.open_pack(group)?)))
            .unzip();
        let find_pack = |id: Oid| current_packs.iter().position(|pack| pack.find_offset(id).is_some());
        let mut replacements = Vec::new();
        let mut loose_keys_by_pack = vec![Vec::new(); current_packs.len()];
        let mut used_indexes = BTreeSet::new();
        for group in dropped {
            self.operation.check_cancelled()?;
            if !is_pack(group) {
                let digits = [split_parent(&group.directory).1, group.entries[0].name.as_bytes()].concat();
                let id =
                    hex::decode(digits).ok().and_then(|bytes| Some(Oid::from_bytes(bytes.try_into().ok()?)));
                if let Some(index) = id.and_then(find_pack) {
                    loose_keys_by_pack[index].push(group.compute_key());
                    used_indexes.insert(index);
                }
                continue;
            }
            let Some(pack) = self.open_pack(group) else { continue };
            let mut indexes = BTreeSet::new();
            let unique_ids: Vec<Oid> = pack
                .iter_ids()
                .filter(|id| find_pack(*id).map(|index| indexes.insert(index)).is_none())
                .collect();
            let max_bytes = MAX_EXTRACTED_BYTES.min(pack.get_size() / 2);
            if unique_ids.len() as u64 * BLOCK_BYTES > max_bytes || !pack.is_intact() {
                continue;
            }
            if let Some(mut groups) = self.extract_objects(object_directory, &unique_ids, max_bytes)? {
                groups.extend(indexes.iter().map(|index| current_groups[*index].clone()));
                replacements.push(Replacement { replaced_keys: vec![group.compute_key()], groups });
                used_indexes.extend(indexes);
            }
        }
        for (replaced_keys, group) in loose_keys_by_pack.into_iter().zip(current_groups) {
            replacements.extend(
                (!replaced_keys.is_empty()).then(|| Replacement { replaced_keys, groups: vec![group] }),
            );
        }
        let are_packs_intact = used_indexes.iter().all(|index| current_packs[*index].is_intact());
        Ok(if are_packs_intact { replacements } else { Vec::new() })
    }

    /// Writes `ids` to the vault as loose objects. `None` if they exceed `max_bytes` or can't be read.
    fn extract_objects(
        &self,
        object_directory: &[u8],
        ids: &[Oid],
        max_bytes: u64,
    ) -> Result<Option<Vec<FileGroup>>> {
        let directory = self.vault.path.join(bytes_to_path(object_directory));
        let Some(loose_objects) = encode_loose_objects(&directory, ids, max_bytes) else { return Ok(None) };
        let total_bytes = loose_objects.iter().map(|bytes| bytes.len() as u64).sum();
        if self.store.get_pack_directory(DiskReserve::Keep).check_free_space(total_bytes).is_err() {
            return Ok(None);
        }
        let mut groups = Vec::new();
        for (id, bytes) in ids.iter().zip(loose_objects) {
            let digits = id.to_string();
            let group = FileGroup {
                directory: RepoPathBuf(join_path(object_directory, &digits.as_bytes()[..2])),
                entries: vec![ManifestEntry { name: digits[2..].into(), size: bytes.len() as u64 }],
            };
            for ObjectFile { vault_path, .. } in group.locate_files(self.vault) {
                self.vault.create_directory(vault_path.parent().unwrap_or(&directory))?;
                persist_unsynced(write_temp_file(&vault_path, &bytes)?, &vault_path)?;
            }
            groups.push(group);
        }
        Ok(Some(groups))
    }

    /// Makes `new_replacements` durable, then removes the files of `dropped` that they replace.
    fn commit_replacements(
        &self,
        new_replacements: Vec<Replacement>,
        used_keys: &foldhash::HashSet<u64>,
        dropped: &[FileGroup],
        source_path: &[u8],
    ) -> Result<()> {
        let groups = new_replacements.iter().flat_map(|replacement| &replacement.groups);
        let new_files: Vec<_> = groups.flat_map(|group| group.locate_files(self.vault)).collect();
        sync_object_files(&new_files)?;
        let new_keys: BTreeSet<u64> =
            new_replacements.iter().flat_map(|replacement| replacement.replaced_keys.clone()).collect();
        let Some(mut replacements) = ignore_corruption(read_replacements(self.vault))? else { return Ok(()) };
        replacements
            .retain(|replacement| replacement.replaced_keys.iter().any(|key| used_keys.contains(key)));
        replacements.extend(new_replacements);
        write_replacements(self.vault, &replacements)?;

        // A restore reads the vault under this lock, and may have put these files back in the project.
        let Some(_transaction) = self.store.begin_transaction_if_exists(self.operation)? else {
            return Ok(());
        };
        let git_directory = self.store.root.join(bytes_to_path(source_path));
        let new_paths: BTreeSet<_> = new_files.iter().map(|file| &file.vault_path).collect();
        let is_retained = |file: &ObjectFile| {
            git_directory.join(bytes_to_path(&file.path)).exists() || new_paths.contains(&file.vault_path)
        };
        for group in dropped.iter().filter(|group| new_keys.contains(&group.compute_key())) {
            for file in group.locate_files(self.vault).iter().filter(|file| !is_retained(file)) {
                ignore_not_found(remove_file(&file.vault_path))
                    .with_io_context("remove", &file.vault_path)?;
            }
        }
        Ok(())
    }
}

/// Reads `ids` from the object directory `directory`. libgit2 verifies them, and unlike `Pack` it reads tags.
fn encode_loose_objects(directory: &Path, ids: &[Oid], mut remaining_bytes: u64) -> Option<Vec<Vec<u8>>> {
    let database = Odb::new().ok()?;
    database.add_disk_alternate(directory.to_str()?).ok()?;
    let encode_object = |id: &Oid| {
        let id = git2::Oid::from_bytes(&hex::decode(id.to_string()).ok()?).ok()?;
        database.read_header(id).ok().filter(|(size, _)| *size as u64 <= MAX_EXTRACTED_BYTES)?;
        let object = database.read(id).ok()?;
        let header = format!("{} {}\0", object.kind().str(), object.len());
        let mut bytes = Vec::new();
        deflate_buffer(&[header.as_bytes(), object.data()].concat(), &mut bytes);
        remaining_bytes = remaining_bytes.checked_sub((bytes.len() as u64).next_multiple_of(BLOCK_BYTES))?;
        Some(bytes)
    };
    ids.iter().map(encode_object).collect()
}
