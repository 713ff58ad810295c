//! The history file and the refs are largely redundant, so either is rebuilt from the other if truncated.

use foldhash::HashSet;

use super::file;
use crate::base::error::Result;
use crate::model::record::{Record, RecordKind};
use crate::platform::write_atomically;
use crate::store::layout::{HISTORY_FILE, JOURNAL_FILE, REFS_FILE};
use crate::store::{MaintenanceLock, Store, StoreTransaction};

impl Store {
    /// `records`, plus those whose line is lost but whose commit still has a ref.
    pub fn add_recovered_records(&self, records: Vec<Record>) -> Result<Vec<Record>> {
        let lost = self.recover_records(&records)?;
        Ok(file::interleave_records(records, lost))
    }

    /// Whether the history file may be truncated.
    pub fn has_refs_after(&self, last_record: Option<&Record>) -> Result<bool> {
        Ok(file::read_last_ref(&self.get_file_path(REFS_FILE))? > last_record.map(|record| record.seq))
    }

    fn recover_records(&self, records: &[Record]) -> Result<Vec<Record>> {
        let mut known_ids: HashSet<_> =
            records.iter().flat_map(|record| [record.id, record.commit.unwrap_or(record.id)]).collect();
        let (objects, mut lost) = (self.open_objects(), Vec::new());
        for (_, commit) in file::read_refs(&self.get_file_path(REFS_FILE))? {
            if !known_ids.contains(&commit) {
                let record = objects
                    .read_stored_object(commit)?
                    .and_then(|(_, bytes)| Record::from_commit(commit, &bytes));
                lost.extend(record.filter(|record| known_ids.insert(record.id)));
            }
        }
        // A restore's end record has no commit. Recovering the target record without it would make a finished
        // or unstarted restore appear interrupted.
        let is_end = |record: &&Record| matches!(record.kind, RecordKind::Done | RecordKind::Failed);
        let mut recoverable_restores: HashSet<_> =
            records.iter().filter(is_end).map(|record| record.restore_id).collect();
        if self.get_file_path(JOURNAL_FILE).exists() {
            recoverable_restores.extend(
                lost.iter()
                    .rfind(|record| record.kind == RecordKind::RestoreTarget)
                    .map(|record| record.restore_id),
            );
        }
        lost.retain(|record| {
            record.kind != RecordKind::RestoreTarget || recoverable_restores.contains(&record.restore_id)
        });
        Ok(lost)
    }

    /// Describes damage to the history file and the refs. States that a running or killed writer can leave
    /// aren't damage.
    pub fn check_history(&self) -> Result<Vec<&'static str>> {
        // A ref is added before its line and removed after it, so a line that is in both reads has its ref.
        let log = self.read_log()?;
        let refs = file::read_refs(&self.get_file_path(REFS_FILE))?;
        let reread_records = self.read_log()?.records;

        let last_seq = reread_records.last().map_or(0, |record| record.seq);
        let truncated_count =
            self.recover_records(&reread_records)?.iter().filter(|record| record.seq > last_seq).count();
        let ref_commits: HashSet<_> = refs.iter().map(|(_, commit)| *commit).collect();
        let reread_commits: HashSet<_> = file::iter_refs(&reread_records).map(|(_, commit)| commit).collect();
        let lacks_ref = |(_, commit)| reread_commits.contains(&commit) && !ref_commits.contains(&commit);

        let mut problems = Vec::new();
        if log.damaged_lines > 0 {
            problems.push("Some entries of the history file are damaged.");
        }
        if truncated_count > 1 && !self.is_busy() {
            problems.push("The history file is truncated.");
        }
        if file::iter_refs(&log.records).any(lacks_ref) {
            problems.push("Some of the store's Git refs are missing or damaged.");
        }
        Ok(problems)
    }
}

impl StoreTransaction {
    /// Compares the ends of both files. After a kill, a power failure or damage, one may be ahead.
    pub(in crate::store) fn reconcile_log_and_refs(&mut self) -> Result<()> {
        let refs_path = self.store.get_file_path(REFS_FILE);
        self.last_record = self.store.read_last_record()?;
        let log_seq = self.get_last_record_seq();
        let ref_seq = file::read_last_ref(&refs_path)?;
        self.seq = log_seq.max(ref_seq.unwrap_or(0));
        let needs_ref =
            |record: &Record| record.tree.is_some() && (ref_seq.is_none() || record.commit.is_none());
        if self.seq > log_seq {
            let mut lost = self.store.recover_records(&self.store.read_log()?.records)?;
            lost.retain(|record| record.seq > log_seq);
            self.append_to_file(HISTORY_FILE, &lost.iter().map(Record::encode_line).collect::<String>())?;
            self.last_record = lost.pop().or(self.last_record.take());
        } else if ref_seq < Some(log_seq) && self.last_record.as_ref().is_some_and(needs_ref) {
            let refs = file::format_packed_refs(file::iter_refs(&self.store.read_log()?.records));
            write_atomically(&refs_path, refs.as_bytes())?;
        }
        Ok(())
    }

    /// Drops damaged lines and recovers lost ones. Returns all records.
    pub fn repair_history(&mut self, maintenance_lock: &MaintenanceLock) -> Result<Vec<Record>> {
        let log = self.store.read_log()?;
        let logged_count = log.records.len();
        let records = self.store.add_recovered_records(log.records)?;
        if log.damaged_lines > 0 || records.len() > logged_count {
            self.replace_history(maintenance_lock, &records)?;
        }
        Ok(records)
    }
}
