//! Lists a repository's object files in a manifest, and adds them to the vault.

use bstr::BString;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::manifest::{ManifestEntry, encode_listing, is_valid_object_name};
use super::mutable_files::ObjectRoot;
use super::transfer::{Transfer, TransferStatus};
use super::walk::Walk;
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::model::repo_path::{join_path, split_parent};
use crate::model::{DEFAULT_DIRECTORY_MODE, Node, ObjectKind, ObjectWriter, Oid};
use crate::platform::{Directory, FileStat, FileType, bytes_to_path, stat_path_no_follow};
use crate::worktree::trust::NO_FINGERPRINT;

const LISTING_MODE: u16 = 0o644;

pub struct ObjectFileWalk<'a, 'b, 'c> {
    pub walk: &'a mut Walk<'b>,
    pub transfer: &'a mut Transfer<'c>,
    /// The most severe status of any file so far.
    pub status: TransferStatus,
}

impl ObjectFileWalk<'_, '_, '_> {
    /// Returns the manifest.
    pub fn store_roots(&mut self, git_directory: &Directory, roots: &[ObjectRoot]) -> Result<Node> {
        let mut nodes = Vec::new();
        for root in roots {
            let directory = ignore_not_found(git_directory.open_relative(&root.path))
                .with_io_context("read", self.walk.to_absolute_path(&root.path))?;
            if let Some(directory) = directory {
                // LFS has two levels of two-digit directories, and Git has one.
                let node = self.store_fan_out(&directory, &root.path, root.is_lfs)?;
                nodes.push((root.path.as_slice(), node));
            }
        }
        self.walk.write_nested_tree(nodes)
    }

    /// `pack` sorts after the two-digit names, so an object that a repack moves meanwhile is found there.
    fn store_fan_out(&mut self, directory: &Directory, path: &[u8], has_two_levels: bool) -> Result<Node> {
        let mut entries = Vec::new();
        for (name, stat) in self.walk.stat_entries(directory, path)? {
            let child_path = join_path(path, &name);
            let is_known = name == "pack" || name.len() == 2 && name.iter().all(u8::is_ascii_hexdigit);
            if !is_known || stat.kind != FileType::Directory || self.walk.rules.is_excluded(&child_path, true)
            {
                continue;
            }
            let node = if has_two_levels {
                let child = self.walk.open_subdirectory(directory, &child_path)?;
                child.map(|child| self.store_fan_out(&child, &child_path, false)).transpose()?
            } else {
                self.store_listing(directory, &child_path, &stat)?
                    .map(|id| Node::File { id, mode: LISTING_MODE })
            };
            entries.extend(node.map(|node| (name, node)));
        }
        self.walk.write_directory(DEFAULT_DIRECTORY_MODE, entries).map(Node::Directory)
    }

    /// Returns the id of the listing of the directory `path`. `None` if it has no object file.
    fn store_listing(&mut self, parent: &Directory, path: &[u8], stat: &FileStat) -> Result<Option<Oid>> {
        let listing_fingerprint = self.walk.trust.get_listing_fingerprint(parent, stat);
        let fingerprint = self.combine_with_vault(path, listing_fingerprint);
        if let Some(id) = self.walk.reuse_cached_id(path, fingerprint) {
            return Ok(Some(id));
        }
        let Some(directory) = self.walk.open_subdirectory(parent, path)? else { return Ok(None) };
        let mut files = self.walk.stat_entries(&directory, path)?;
        files.retain(|(name, stat)| {
            stat.kind == FileType::File
                && is_valid_object_name(name)
                && !self.walk.rules.is_excluded(&join_path(path, name), false)
        });
        let entries = if split_parent(path).1 == b"pack" {
            select_pack_files(&files)
        } else {
            select_loose_files(&files)
        };
        if entries.is_empty() {
            return Ok(None);
        }
        let mut status = TransferStatus::Stored;
        for file in self.transfer.vault.locate_files(path, &entries) {
            status = status.max(self.transfer.store_file(&file)?);
        }
        self.status = self.status.max(status);
        let id = self.walk.writer.hash_and_write(ObjectKind::Blob, encode_listing(&entries).as_bytes())?;
        if status == TransferStatus::Stored {
            self.walk.cache_id(path, self.combine_with_vault(path, listing_fingerprint), id);
        }
        Ok(Some(id))
    }

    /// Includes the vault's directory in the fingerprint, so that a file that it loses is stored again.
    fn combine_with_vault(&self, path: &[u8], listing_fingerprint: u64) -> u64 {
        match stat_path_no_follow(&self.transfer.vault.path.join(bytes_to_path(path))) {
            Ok(stat) if listing_fingerprint != NO_FINGERPRINT => {
                xxh3_64_with_seed(&stat.compute_fingerprint().to_le_bytes(), listing_fingerprint).max(1)
            }
            _ => NO_FINGERPRINT,
        }
    }
}

fn to_manifest_entry((name, stat): &(BString, FileStat)) -> ManifestEntry {
    ManifestEntry { name: name.to_string(), size: stat.size }
}

fn select_loose_files(files: &[(BString, FileStat)]) -> Vec<ManifestEntry> {
    files.iter().filter(|(name, _)| name.iter().all(u8::is_ascii_hexdigit)).map(to_manifest_entry).collect()
}

/// The files of each pack that has its index, except those that Git can rebuild. `files` is sorted by name.
fn select_pack_files(files: &[(BString, FileStat)]) -> Vec<ManifestEntry> {
    let mut entries = Vec::new();
    for stem in files.iter().filter_map(|(name, _)| name.strip_suffix(b".pack")) {
        let find_file = |extension: &str| {
            let name = [stem, extension.as_bytes()].concat();
            files
                .binary_search_by(|(candidate, _)| candidate.as_slice().cmp(&name))
                .ok()
                .map(|index| &files[index])
        };
        if find_file(".idx").is_some() {
            let pack_files = [".pack", ".idx", ".promisor", ".mtimes"].into_iter().filter_map(find_file);
            entries.extend(pack_files.map(to_manifest_entry));
        }
    }
    entries
}
