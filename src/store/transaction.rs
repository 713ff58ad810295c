//! The operations that require the store's write lock.

use std::fs::{self, File};

use super::history_log::file;
use super::layout::{HISTORY_FILE, PACK_DIRECTORY, REFS_FILE, WRITE_LOCK_FILE};
use super::objects::pack_set;
use super::{MaintenanceLock, PackWriter, Store, StoreMetadata};
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::base::operation::OperationContext;
use crate::git::pack::zlib;
use crate::model::record::{Record, RecordKind};
use crate::model::{ObjectKind, ObjectWriter, Oid};
use crate::platform::{
    FileLock, SyncBatch, create_private_directory, persist_unsynced, sync_path, truncate_file,
    write_atomically, write_temp_file,
};

/// Holds the write lock until it is dropped.
pub struct StoreTransaction {
    pub store: Store,
    pub metadata: StoreMetadata,
    pub last_record: Option<Record>,
    /// The highest sequence number assigned so far.
    pub(super) seq: u64,
    _lock: FileLock,
}

/// An append that truncating `file` to `start_offset` rolls back.
pub(super) struct FileAppend {
    file: File,
    start_offset: u64,
}

impl Store {
    /// Waits for the write lock, and creates the store if it doesn't exist.
    pub fn begin_transaction(&self, operation: &OperationContext) -> Result<StoreTransaction> {
        loop {
            match self.begin_transaction_if_exists(operation)? {
                Some(transaction) => return Ok(transaction),
                None => self.create_store(&self.create_metadata())?,
            }
        }
    }

    pub fn create_if_missing(&self) -> Result<()> {
        self.read_metadata()?.map_or_else(|| self.create_store(&self.create_metadata()), |_| Ok(()))
    }

    pub fn begin_transaction_if_exists(
        &self,
        operation: &OperationContext,
    ) -> Result<Option<StoreTransaction>> {
        let Some(lock) = self.wait_for_lock(WRITE_LOCK_FILE, operation)? else { return Ok(None) };
        let Some(metadata) = self.read_metadata()? else { return Ok(None) };
        let mut transaction =
            StoreTransaction { store: self.clone(), metadata, last_record: None, seq: 0, _lock: lock };
        transaction.reconcile_log_and_refs()?;
        transaction.resume_migration()?;
        Ok(Some(transaction))
    }
}

impl StoreTransaction {
    /// Applies `update` to the metadata, and writes it if it changed.
    pub fn update_metadata(&mut self, update: impl FnOnce(&mut StoreMetadata)) -> Result<()> {
        let mut metadata = self.metadata.clone();
        update(&mut metadata);
        if metadata != self.metadata {
            self.store.write_metadata(&metadata)?;
            self.metadata = metadata;
        }
        Ok(())
    }

    /// Records the root's current path and identity, which change when it is renamed or recreated.
    pub fn update_root_metadata(&mut self) -> Result<()> {
        let root = self.store.root.clone();
        if root.exists() { self.update_metadata(|metadata| metadata.set_root(&root)) } else { Ok(()) }
    }

    /// The `seq` of `last_record`, or 0 if the history is empty.
    pub fn get_last_record_seq(&self) -> u64 {
        self.last_record.as_ref().map_or(0, |record| record.seq)
    }

    /// Sets the `seq` and `id` of `record`. Returns its commit, which must be stored before `append_records`
    /// if the record has a tree.
    pub fn assign_sequence_number(&mut self, record: &mut Record) -> Vec<u8> {
        self.seq += 1;
        record.seq = self.seq;
        let commit = record.assign_id();
        self.last_record = Some(record.clone());
        commit
    }

    /// Numbers `record` and stores its commits. Flush `pack_writer` before passing it to `append_records`.
    pub fn prepare_record(&mut self, record: &mut Record, pack_writer: &PackWriter) -> Result<()> {
        use RecordKind::{Interrupt, ToolEnd, ToolStart, TurnEnd};
        let can_share_commit =
            matches!(record.kind, ToolStart | ToolEnd | TurnEnd | Interrupt) && !pack_writer.has_pending();
        let shared_commit = self
            .last_record
            .as_ref()
            .filter(|previous| can_share_commit && previous.get_snapshot() == record.get_snapshot())
            .and_then(Record::get_commit_id);
        let commit = self.assign_sequence_number(record);
        if shared_commit.is_some() {
            // Most tool calls change nothing. With a shared commit, each costs only a history line.
            record.commit = shared_commit;
            self.last_record = Some(record.clone());
            return Ok(());
        }
        for source_commit in record.extra_trees.iter_commits() {
            pack_writer.write_object(ObjectKind::Commit, source_commit.id, &source_commit.bytes)?;
        }
        if pack_writer.has_pending() {
            pack_writer.write_object(ObjectKind::Commit, record.id, &commit)
        } else {
            // A pack's index alone would be four times the size of this commit.
            self.write_loose_commit(record.id, &commit)
        }
    }

    /// Flushes the objects of `record`, then appends it to the history.
    pub fn commit_record(&mut self, record: &mut Record, pack_writer: &PackWriter) -> Result<()> {
        self.prepare_record(record, pack_writer)?;
        pack_writer.flush_pending()?;
        self.append_records(&[record])
    }

    fn write_loose_commit(&self, id: Oid, commit: &[u8]) -> Result<()> {
        let path = self.store.open_objects().get_loose_path(id);
        let header = ObjectKind::Commit.format_header(commit.len() as u64);
        let mut compressed = Vec::new();
        zlib::deflate_buffer(&[header.as_bytes(), commit].concat(), &mut compressed);
        // Maintenance removes orphaned temporary files from the pack directory. The name is only for errors.
        let display_path = self.store.get_file_path(PACK_DIRECTORY).join("a new commit");
        let temp_file = write_temp_file(&display_path, &compressed)?;
        create_private_directory(path.parent().unwrap_or(&path))?;
        persist_unsynced(temp_file, &path)
    }

    /// Appends numbered records, and a ref for each one that has its own commit.
    pub fn append_records(&mut self, records: &[&Record]) -> Result<()> {
        self.upgrade_for_records(records.iter().copied())?;
        let refs: String = records
            .iter()
            .filter(|record| record.get_commit_id() == Some(record.id))
            .map(|record| file::format_ref_line(record.seq, record.id))
            .collect();
        let lines: String = records.iter().map(|record| record.encode_line()).collect();
        let refs_append = self.append_to_file(REFS_FILE, &refs)?;
        let result = self.append_to_file(HISTORY_FILE, &lines);
        if let (Err(_), Some(FileAppend { file, start_offset })) = (&result, refs_append) {
            // Otherwise the refs would recover a checkpoint that was reported as failed.
            let _ = truncate_file(&file, start_offset);
        }
        result.map(drop)
    }

    /// `None` if `lines` is empty.
    pub(super) fn append_to_file(&self, name: &str, lines: &str) -> Result<Option<FileAppend>> {
        if lines.is_empty() {
            return Ok(None);
        }
        let path = self.store.get_file_path(name);
        let file = file::open_for_append(&path).with_io_context("write", &path)?;
        let start_offset = file::append_lines(&file, lines).with_io_context("write", &path)?;
        Ok(Some(FileAppend { file, start_offset }))
    }

    /// Makes every checkpoint so far durable, with all the objects that it references.
    pub fn sync_store(&self) -> Result<()> {
        let sync_batch = SyncBatch::default();
        let unsynced_packs = pack_set::list_packs(&self.store)?.list_unsynced();
        let store_paths =
            [HISTORY_FILE, REFS_FILE, PACK_DIRECTORY, ""].map(|name| self.store.get_file_path(name));
        for path in pack_set::iter_pack_files(&unsynced_packs).chain(store_paths) {
            ignore_not_found(sync_batch.add_path(&path)).with_io_context("sync", &path)?;
        }
        sync_batch.sync_all().with_io_context("sync", &self.store.path)?;
        pack_set::mark_synced(&unsynced_packs);
        Ok(())
    }

    pub fn sync_history(&self) -> Result<()> {
        sync_path(&self.store.get_file_path(HISTORY_FILE))
    }

    /// Replaces the entire history. The commits of `records` must already be durable.
    pub fn replace_history(&mut self, _maintenance_lock: &MaintenanceLock, records: &[Record]) -> Result<()> {
        self.upgrade_for_records(records.iter())?;
        // Every line must have its ref at all times, or `git gc` would prune its objects.
        let old_refs = file::read_refs(&self.store.get_file_path(REFS_FILE))?;
        let combined_refs = old_refs.into_iter().chain(file::iter_refs(records));
        self.replace_file(REFS_FILE, &file::format_packed_refs(combined_refs))?;
        self.replace_file(HISTORY_FILE, &records.iter().map(Record::encode_line).collect::<String>())?;
        self.replace_file(REFS_FILE, &file::format_packed_refs(file::iter_refs(records)))?;
        self.last_record = records.last().cloned();
        Ok(())
    }

    /// Makes `contents` the durable contents of the file `name`.
    fn replace_file(&self, name: &str, contents: &str) -> Result<()> {
        let path = self.store.get_file_path(name);
        let stored = ignore_not_found(fs::read(&path)).with_io_context("read", &path)?.unwrap_or_default();
        if stored != contents.as_bytes() {
            write_atomically(&path, contents.as_bytes())
        } else if contents.is_empty() {
            Ok(())
        } else {
            // The contents may come from appends, which aren't synced.
            sync_path(&path)
        }
    }
}
