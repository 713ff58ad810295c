//! Upgrades a store to a newer format, under the write lock.
//!
//! To add a format, raise `FORMAT_VERSION`, append a step to `MIGRATIONS`, and extend `upgrade_for_records`.

use super::format::EXTRA_TREES_FORMAT_VERSION;
use super::layout::LARGE_BLOBS_FILE;
use super::{FORMAT_VERSION, StoreTransaction};
use crate::base::error::Result;
use crate::model::record::Record;

/// Converts a store from format `version - 1` to `version`.
struct Migration {
    version: u32,
    /// Must be idempotent, because it runs again after a kill, and must sync any file that it adds. The store
    /// must stay valid in the previous format throughout, because readers take no lock.
    apply: fn(&mut StoreTransaction) -> Result<()>,
}

/// One step for each version after the first, in ascending order.
const MIGRATIONS: [Migration; FORMAT_VERSION as usize - 1] = [
    // Format 2 only adds encodings, so there is nothing to convert.
    Migration { version: EXTRA_TREES_FORMAT_VERSION, apply: |_| Ok(()) },
];

impl StoreTransaction {
    /// Migrates the store to `version`, unless it already has that format or a newer one.
    pub fn upgrade_format(&mut self, version: u32) -> Result<()> {
        assert!(version <= FORMAT_VERSION, "format {version} exceeds FORMAT_VERSION");
        self.run_migrations(&MIGRATIONS, version)
    }

    /// Migrates the store to the format that `records` require. Every write of records calls this first.
    pub(super) fn upgrade_for_records<'a>(
        &mut self,
        mut records: impl Iterator<Item = &'a Record>,
    ) -> Result<()> {
        // Any tree may reference chunked content once some has been written, by whichever process.
        let needs_upgrade = self.metadata.format.version < EXTRA_TREES_FORMAT_VERSION
            && (records.any(|record| !record.extra_trees.is_empty())
                || self.store.get_file_path(LARGE_BLOBS_FILE).exists());
        if needs_upgrade { self.upgrade_format(EXTRA_TREES_FORMAT_VERSION) } else { Ok(()) }
    }

    /// Finishes a migration that was interrupted.
    pub(super) fn resume_migration(&mut self) -> Result<()> {
        self.metadata.format.migration_target.map_or(Ok(()), |version| self.upgrade_format(version))
    }

    /// Records the target first and each version after its step, so a kill repeats at most one step.
    fn run_migrations(&mut self, migrations: &[Migration], requested_version: u32) -> Result<()> {
        let target_version = requested_version.max(self.metadata.format.get_required_version());
        let pending_versions = self.metadata.format.version + 1..=target_version;
        for migration in migrations.iter().filter(|migration| pending_versions.contains(&migration.version)) {
            self.update_metadata(|metadata| metadata.format.migration_target = Some(target_version))?;
            (migration.apply)(self)?;
            self.sync_store()?;
            self.update_metadata(|metadata| metadata.format.version = migration.version)?;
        }
        self.update_metadata(|metadata| metadata.format.migration_target = None)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use serde_json::{Value, json};
    use tempfile::TempDir;

    use super::*;
    use crate::base::error::{Error, ErrorCode};
    use crate::base::operation::OperationContext;
    use crate::store::layout::{METADATA_FILE, WRITE_LOCK_FILE};
    use crate::store::{Store, StoreMetadata};

    const STEP_LOG_FILE: &str = "steps";
    /// While this file exists, the step to version 3 fails after its first write.
    const FAULT_FILE: &str = "fault";

    const TEST_MIGRATIONS: [Migration; 3] = [
        Migration { version: 2, apply: |transaction| log_step(transaction, 2) },
        Migration {
            version: 3,
            apply: |transaction| {
                log_step(transaction, 3)?;
                match transaction.store.get_file_path(FAULT_FILE).exists() {
                    true => Err(Error::from_corruption("injected fault")),
                    false => Ok(()),
                }
            },
        },
        Migration { version: 4, apply: |transaction| log_step(transaction, 4) },
    ];

    /// Logs the version that is on disk while the step to `version` runs.
    fn log_step(transaction: &StoreTransaction, version: u32) -> Result<()> {
        assert!(transaction.store.is_busy());
        let stored_version = &read_metadata_json(&transaction.store)["format"];
        transaction.append_to_file(STEP_LOG_FILE, &format!("{stored_version}>{version}\n")).map(drop)
    }

    fn read_step_log(store: &Store) -> String {
        fs::read_to_string(store.get_file_path(STEP_LOG_FILE)).unwrap()
    }

    fn read_metadata_json(store: &Store) -> Value {
        serde_json::from_slice(&fs::read(store.get_file_path(METADATA_FILE)).unwrap()).unwrap()
    }

    fn create_test_store() -> (TempDir, Store, StoreTransaction) {
        let directory = tempfile::tempdir().unwrap();
        let store = Store { path: directory.path().join("projects/store"), root: directory.path().into() };
        let transaction = store.begin_transaction(&OperationContext::default()).unwrap();
        (directory, store, transaction)
    }

    fn assert_refused(store: &Store) {
        let error = store.begin_transaction(&OperationContext::default()).err().unwrap();
        assert_eq!(error.code, ErrorCode::NewerFormat);
    }

    #[test]
    fn applies_steps_in_order_up_to_the_requested_version() {
        let (_directory, store, mut transaction) = create_test_store();
        let mut expected = read_metadata_json(&store);
        assert_eq!(expected["format"], 1);
        for version in [1, 3, 3, 2] {
            transaction.run_migrations(&TEST_MIGRATIONS, version).unwrap();
        }
        expected["format"] = json!(3);
        assert_eq!(read_step_log(&store), "1>2\n2>3\n");
        assert_eq!(read_metadata_json(&store), expected);
    }

    #[test]
    fn resumes_at_the_interrupted_step() {
        let (_directory, store, mut transaction) = create_test_store();
        fs::write(store.get_file_path(FAULT_FILE), "").unwrap();
        transaction.run_migrations(&TEST_MIGRATIONS, 4).unwrap_err();
        let json = read_metadata_json(&store);
        assert_eq!((&json["format"], &json["migrating"]), (&json!(2), &json!(4)));

        // A new process has only what is on disk.
        transaction.metadata = StoreMetadata::read_from_directory(&store.path).unwrap().unwrap();
        fs::remove_file(store.get_file_path(FAULT_FILE)).unwrap();
        transaction.run_migrations(&TEST_MIGRATIONS, 1).unwrap();
        assert_eq!(read_step_log(&store), "1>2\n2>3\n2>3\n3>4\n");
        let json = read_metadata_json(&store);
        assert_eq!((&json["format"], json.get("migrating")), (&json!(4), None));
    }

    #[test]
    fn next_transaction_finishes_a_pending_migration() {
        let (_directory, store, transaction) = create_test_store();
        drop(transaction);
        store.recreate_metadata(Vec::new()).unwrap();
        assert_eq!(read_metadata_json(&store)["migrating"], FORMAT_VERSION);
        store.begin_transaction(&OperationContext::default()).unwrap();
        let json = read_metadata_json(&store);
        assert_eq!((&json["format"], json.get("migrating")), (&json!(FORMAT_VERSION), None));
    }

    #[test]
    fn refuses_a_newer_format_without_writing() {
        let (_directory, store, transaction) = create_test_store();
        drop(transaction);
        fs::remove_file(store.get_file_path(WRITE_LOCK_FILE)).unwrap();
        let newer_version = FORMAT_VERSION + 1;
        for json in [
            json!({ "format": newer_version }),
            json!({ "format": newer_version, "forgotten": "changed type" }),
            json!({ "format": FORMAT_VERSION, "migrating": newer_version }),
        ] {
            fs::write(store.get_file_path(METADATA_FILE), json.to_string()).unwrap();
            assert_refused(&store);
            assert_eq!(read_metadata_json(&store), json);
            assert!(!store.get_file_path(WRITE_LOCK_FILE).exists());
        }
    }

    #[test]
    fn root_update_preserves_the_version_and_other_fields() {
        let (_directory, store, mut transaction) = create_test_store();
        let mut expected = read_metadata_json(&store);
        (expected["format"], expected["forgotten"], expected["unknown"]) = (json!(3), json!(["a"]), json!(1));
        let mut before_rename = expected.clone();
        (before_rename["root"], before_rename["identity"]) = (json!("/previous"), Value::Null);
        fs::write(store.get_file_path(METADATA_FILE), before_rename.to_string()).unwrap();
        transaction.metadata = StoreMetadata::read_from_directory(&store.path).unwrap().unwrap();
        transaction.update_root_metadata().unwrap();
        // Under Wine, a directory's birth time changes with its entries.
        expected["identity"] = json!(crate::store::get_directory_identity(&store.root));
        assert_eq!(read_metadata_json(&store), expected);
    }
}
