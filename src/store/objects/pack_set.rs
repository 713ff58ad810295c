//! Lists, syncs and removes pack files.
//!
//! Hooks don't sync. A synced pack is marked by making its index read-only.

use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::database::open_pack_if_present;
use super::fingerprint::PackSetFingerprint;
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::platform::{
    Directory, SyncBatch, bytes_to_path, get_boot_id, is_temp_path, remove_file, set_path_mode,
};
use crate::store::Store;
use crate::store::layout::PACK_DIRECTORY;

#[derive(Clone)]
pub struct PackFile {
    pub path: PathBuf,
    pub size: u64,
    pub(super) is_synced: bool,
    /// A hash of the name, and of the size and mtime of the pack and its index.
    pub(super) fingerprint: u64,
}

#[derive(Default)]
pub struct PackSet {
    pub packs: Vec<PackFile>,
    /// Temporary files, and indexes without a pack.
    pub orphan_files: Vec<PathBuf>,
}

pub fn list_packs(store: &Store) -> Result<PackSet> {
    let directory_path = store.get_file_path(PACK_DIRECTORY);
    let mut pack_set = PackSet::default();
    let Some(directory) =
        ignore_not_found(Directory::open(&directory_path)).with_io_context("list", &directory_path)?
    else {
        return Ok(pack_set);
    };
    let names = directory.list_names(usize::MAX).with_io_context("list", &directory_path)?;
    let lacks_pack = |stem: &[u8]| names.binary_search(&[stem, b".pack"].concat().into()).is_err();
    for name in &names {
        let path = directory_path.join(bytes_to_path(name));
        if let Some(stem) = name.strip_suffix(b".pack") {
            let stat_entry =
                |name: &[u8]| ignore_not_found(directory.stat_entry(name)).with_io_context("read", &path);
            let Some(pack_stat) = stat_entry(name)? else { continue };
            let index_stat = stat_entry(&[stem, b".idx"].concat())?;
            let fingerprint = [Some(pack_stat), index_stat]
                .into_iter()
                .flat_map(|stat| stat.map_or([0; 2], |stat| [stat.size, stat.mtime_ns as u64]))
                .fold(0, |seed, field| xxh3_64_with_seed(stem, seed ^ field));
            let is_synced = index_stat.is_some_and(|stat| stat.mode & 0o200 == 0);
            pack_set.packs.push(PackFile { path, size: pack_stat.size, is_synced, fingerprint });
        } else if is_temp_path(&path) || name.strip_suffix(b".idx").is_some_and(lacks_pack) {
            pack_set.orphan_files.push(path);
        }
    }
    Ok(pack_set)
}

impl PackSet {
    pub fn get_fingerprint(&self) -> PackSetFingerprint {
        let mut packs: Vec<_> = self.packs.iter().map(|pack| pack.fingerprint).collect();
        packs.sort_unstable();
        PackSetFingerprint { boot_id: get_boot_id().unwrap_or(0), packs }
    }

    /// Whether every pack of `expected` is present and unmodified.
    pub fn contains_fingerprint(&self, expected: &PackSetFingerprint) -> bool {
        let actual = self.get_fingerprint();
        expected.packs.iter().all(|fingerprint| actual.packs.binary_search(fingerprint).is_ok())
    }

    pub fn list_unsynced(&self) -> Vec<PathBuf> {
        self.packs.iter().filter(|pack| !pack.is_synced).map(|pack| pack.path.clone()).collect()
    }

    pub fn sum_bytes(&self) -> u64 {
        self.packs.iter().map(|pack| pack.size).sum()
    }
}

/// The `.pack` and `.idx` file of each of `packs`.
pub fn iter_pack_files(packs: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    packs.iter().flat_map(|pack| [pack.clone(), pack.with_extension("idx")])
}

/// Ignores errors: an unmarked pack is only synced again.
pub fn mark_synced(packs: &[PathBuf]) {
    for pack in packs {
        let _ = set_path_mode(&pack.with_extension("idx"), 0o400);
    }
}

/// Syncs `packs` and their directory, then marks them as synced.
pub fn sync_packs(store: &Store, packs: &[PathBuf]) -> Result<()> {
    if packs.is_empty() {
        return Ok(());
    }
    let sync_batch = SyncBatch::default();
    for path in iter_pack_files(packs).chain([store.get_file_path(PACK_DIRECTORY)]) {
        ignore_not_found(sync_batch.add_path(&path)).with_io_context("sync", &path)?;
    }
    sync_batch.sync_all().with_io_context("sync", &store.path)?;
    mark_synced(packs);
    Ok(())
}

/// Removes the `.pack` file first: a pack without an index would be treated as corrupt and reindexed.
pub fn remove_pack(pack: &Path) -> Result<()> {
    for extension in ["pack", "idx", "rev", "bitmap", "mtimes"] {
        let path = pack.with_extension(extension);
        ignore_not_found(remove_file(&path)).with_io_context("remove", &path)?;
    }
    Ok(())
}

/// Whether the pack at `path` and its index exist and match their checksums.
pub fn is_pack_intact(path: &Path) -> Result<bool> {
    Ok(open_pack_if_present(path)?.is_some_and(|pack| pack.is_intact()))
}
