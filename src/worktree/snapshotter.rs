//! A scan that writes to the store, and the stat cache update that follows it.

use std::path::Path;

use super::coverage::Coverage;
use super::hints::{HintMode, WatchToken};
use super::stat_cache::{CacheUpdate, StatCache};
use super::{ScanOptions, ScanResult, Scanner};
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::model::Oid;
use crate::store::objects::pack_set::{PackSet, list_packs};
use crate::store::objects::verification::VerifiedPackSet;
use crate::store::{PackWriter, Store, StoreTransaction};

/// Owns the stat cache for one snapshot: call `scan_worktree`, flush its packs, then call `commit_cache`.
pub struct Snapshotter<'a> {
    store: &'a Store,
    operation: &'a OperationContext,
    cache: StatCache,
    update: CacheUpdate,
    verified_packs: VerifiedPackSet,
}

impl<'a> Snapshotter<'a> {
    /// Loads the stat cache of `store`, which `transaction` has locked, and verifies the packs.
    pub fn open(
        store: &'a Store,
        transaction: &StoreTransaction,
        operation: &'a OperationContext,
    ) -> Result<Self> {
        let (cache, verified_packs) = StatCache::load_verified(transaction, operation)?;
        let update = cache.create_update(store.get_cache_path());
        Ok(Snapshotter { store, operation, cache, update, verified_packs })
    }

    /// Whether `open` found that stored objects were lost.
    pub fn has_found_damage(&self) -> bool {
        self.verified_packs.found_damage
    }

    /// Scans `root` and adds its new objects to `pack_writer`.
    pub fn scan_worktree(
        &self,
        root: &Path,
        coverage: &Coverage,
        pack_writer: &PackWriter,
        options: ScanOptions,
    ) -> Result<ScanResult> {
        let Snapshotter { cache, update, operation, .. } = self;
        let scanner = Scanner { root, coverage, cache, update: Some(update), writer: pack_writer, operation };
        // A rewritten cache needs a record for every directory.
        let hint = options.hint.filter(|hint| hint.mode == HintMode::Verify || !update.is_full_rewrite());
        let scan = scanner.scan_with_options(ScanOptions { hint, ..options })?;
        match hint.filter(|_| scan.has_linked_change).map(|hint| hint.mode) {
            Some(HintMode::SkipUnchanged) => scanner.scan_with_options(ScanOptions { hint: None, ..options }),
            Some(HintMode::Verify) => Ok(ScanResult { unhinted_changes: Vec::new(), ..scan }),
            None => Ok(scan),
        }
    }

    pub fn get_cache(&self) -> &StatCache {
        &self.cache
    }

    /// A valid `token` requires a complete scan that began after it was issued.
    pub fn set_watch_token(&mut self, token: WatchToken) {
        self.update.watch_token = token;
    }

    /// False only if `scan` certainly skips no path that `previous_tree` saved.
    pub fn may_have_lost_coverage(&self, scan: &ScanResult, previous_tree: Option<Oid>) -> bool {
        // The walk detects a loss only relative to the stat cache, which may describe another tree.
        let is_cache_current =
            self.cache.read_root_header().is_some_and(|header| Some(header.tree) == previous_tree);
        scan.has_lost_coverage || !is_cache_current
    }

    /// Saves the stat cache for `scan`, also an incomplete one, and returns the store's packs. Requires that
    /// `pack_writer` is flushed. Errors are ignored: they only make the next scan read more files.
    pub fn commit_cache(self, scan: &ScanResult, pack_writer: &PackWriter) -> PackSet {
        let mut pack_set = self.verified_packs.pack_set;
        if pack_writer.has_written() {
            let Ok(current_pack_set) = list_packs(self.store) else { return pack_set };
            pack_set = current_pack_set;
        }
        let _ = self.update.commit_update(scan.root_offset, &pack_set.get_fingerprint());
        pack_set
    }
}
