//! Verifies that the packs are intact before a new checkpoint references their objects, and salvages those
//! that aren't.
//!
//! A pack is checksummed in full if it is new or modified, or if it wasn't synced before a reboot.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::database::open_pack_if_present;
use super::fingerprint::PackSetFingerprint;
use super::pack_set::{PackFile, PackSet, is_pack_intact, list_packs, remove_pack, sync_packs};
use super::pack_writer::{PackWriter, write_streamed_blob};
use crate::base::error::{IoResultExt, Result};
use crate::base::operation::OperationContext;
use crate::base::parallel;
use crate::git::pack::reader::{LargeBlob, Pack};
use crate::model::{ObjectWriter, STREAMING_THRESHOLD_BYTES};
use crate::platform::{
    create_private_directory, create_temp_directory, get_boot_id, get_time_ms, is_temp_path,
    remove_recursively, rename_path,
};
use crate::store::DiskReserve;
use crate::store::StoreTransaction;
use crate::store::layout::{BULK_CACHE_FILE, PACK_DIRECTORY, QUARANTINE_DIRECTORY};

/// Packs are checksummed in parallel if their total size exceeds this.
const PARALLEL_VERIFY_THRESHOLD_BYTES: u64 = 32 << 20;

pub struct VerifiedPackSet {
    pub pack_set: PackSet,
    /// Whether every pack of the expected fingerprint is present and no pack was corrupt. If not, a cache
    /// that was saved with that fingerprint may reference lost objects.
    pub matches_fingerprint: bool,
    /// Whether stored objects were lost.
    pub found_damage: bool,
}

impl StoreTransaction {
    /// `expected` lists the packs that were verified earlier; the default value verifies every pack.
    pub fn verify_pack_set(
        &self,
        expected: &PackSetFingerprint,
        operation: &OperationContext,
    ) -> Result<VerifiedPackSet> {
        let store = &self.store;
        let mut pack_set = list_packs(store)?;
        if pack_set.packs.is_empty() {
            create_private_directory(&store.get_file_path(PACK_DIRECTORY))?;
        }
        let has_rebooted = get_boot_id() != Some(expected.boot_id);
        let needs_verification = |pack: &&PackFile| {
            expected.packs.binary_search(&pack.fingerprint).is_err() || has_rebooted && !pack.is_synced
        };
        let unverified_packs: Vec<_> = pack_set.packs.iter().filter(needs_verification).collect();
        let unverified_bytes: u64 = unverified_packs.iter().map(|pack| pack.size).sum();
        let use_parallel = unverified_bytes > PARALLEL_VERIFY_THRESHOLD_BYTES;
        let results = parallel::map_items(use_parallel, &unverified_packs, |pack| {
            operation.check_cancelled()?;
            Ok((!is_pack_intact(&pack.path)?).then(|| pack.path.clone()))
        })?;
        let corrupt_paths: Vec<_> = results.into_iter().flatten().collect();
        let mut found_damage = false;
        if !corrupt_paths.is_empty() {
            // Removed first: if this process is killed while salvaging, the next must not trust the cache.
            self.remove_cache()?;
            for path in &corrupt_paths {
                found_damage |= !self.recover_pack(path)?;
            }
            pack_set = list_packs(store)?;
        } else if has_rebooted {
            sync_packs(store, &pack_set.list_unsynced())?;
        }
        let matches_fingerprint = corrupt_paths.is_empty() && pack_set.contains_fingerprint(expected);
        found_damage |= !matches_fingerprint && pack_set.orphan_files.iter().any(|path| !is_temp_path(path));
        Ok(VerifiedPackSet { pack_set, matches_fingerprint, found_damage })
    }

    /// Deletes the stat caches.
    pub fn remove_cache(&self) -> Result<()> {
        remove_recursively(&self.store.get_file_path(BULK_CACHE_FILE))?;
        remove_recursively(&self.store.get_cache_path())
    }

    /// Replaces the corrupt pack at `path` with its readable objects. Returns whether all were recovered.
    pub fn recover_pack(&self, path: &Path) -> Result<bool> {
        if self.try_reindex_pack(path)? {
            return Ok(true);
        }
        self.copy_readable_objects(path)?;
        let mut unsynced_paths = list_packs(&self.store)?.list_unsynced();
        unsynced_paths.retain(|unsynced_path| unsynced_path != path);
        sync_packs(&self.store, &unsynced_paths)?;
        // A pack is named by its checksum, so a complete copy has replaced the file at `path`.
        if is_pack_intact(path)? {
            return Ok(true);
        }
        let quarantine_directory = self.store.get_file_path(QUARANTINE_DIRECTORY);
        create_private_directory(&quarantine_directory)?;
        let name = format!("{}-{}", get_time_ms(), path.file_name().unwrap_or_default().display());
        rename_path(path, &quarantine_directory.join(name)).with_io_context("move", path)?;
        remove_pack(path).map(|()| false)
    }

    fn copy_readable_objects(&self, path: &Path) -> Result<()> {
        let Some(pack) = open_pack_if_present(path)?.map(Arc::new) else { return Ok(()) };
        let pack_directory = self.store.get_pack_directory(DiskReserve::Use);
        let writer = PackWriter::new(pack_directory.clone(), None);
        for (id, offset) in pack.iter_ids().filter_map(|id| Some((id, pack.find_offset(id)?))) {
            let is_large =
                pack.read_entry(offset).is_some_and(|entry| entry.size > STREAMING_THRESHOLD_BYTES);
            if is_large && pack.read_verified_entry(offset).is_none() {
                continue;
            }
            if let Some(blob) = LargeBlob::from_entry(&pack, offset) {
                write_streamed_blob(&pack_directory, blob.open_stream(), blob.size, path)?;
            } else if let Some((kind, bytes)) = pack.read_verified_object(offset, id) {
                writer.write_object(kind, id, &bytes)?;
            }
        }
        writer.flush_pending()
    }

    /// Rebuilds the index of the pack at `path`. Returns `false` if the pack itself is corrupt.
    fn try_reindex_pack(&self, path: &Path) -> Result<bool> {
        let mut pack_file = File::open(path).with_io_context("read", path)?;
        let temp_directory = create_temp_directory(&self.store.path)?;
        if !Pack::has_valid_trailer(path).with_io_context("read", path)? {
            return Ok(false);
        }
        let mut build_index = || -> io::Result<String> {
            let mut indexer =
                git2::Indexer::new(None, temp_directory.path(), 0o600, false).map_err(io::Error::other)?;
            io::copy(&mut pack_file, &mut indexer)?;
            indexer.commit().map_err(io::Error::other)
        };
        let checksum = build_index().with_io_context("index", path)?;
        let index_path = path.with_extension("idx");
        rename_path(&temp_directory.path().join(format!("pack-{checksum}.idx")), &index_path)
            .with_io_context("write", &index_path)?;
        sync_packs(&self.store, &[path.into()]).map(|()| true)
    }
}
