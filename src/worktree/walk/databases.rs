//! Reads a SQLite database and its journals under one lock, so that their versions match.

use std::time::Duration;

use super::{DirectoryContext, Walk, WalkMode};
use crate::base::error::Result;
use crate::model::Node;
use crate::platform::FileType;
use crate::worktree::coverage::BULK_FILE_THRESHOLD_BYTES;
use crate::worktree::database_lock::DatabaseLock;
use crate::worktree::sqlite::{list_journal_paths, strip_journal_suffix};
use crate::worktree::stat_cache::CacheEntry;

/// After this, a database is read without the lock, before its journals, which can then roll it back.
const LOCK_TIMEOUT: Duration = Duration::from_millis(250);

impl Walk<'_> {
    /// `None` for a scan that stores nothing, which must not delay a writer.
    pub(super) fn lock_database(&self, parent: &DirectoryContext, name: &[u8]) -> Option<DatabaseLock> {
        self.scanner.update.filter(|_| self.mode != WalkMode::CountOnly)?;
        DatabaseLock::acquire(parent.rules.directory, name, LOCK_TIMEOUT)
    }

    /// Visits each of `children` that has a journal, and those journals. Returns their names, sorted.
    pub(super) fn visit_databases(
        &self,
        parent: &DirectoryContext,
        children: &mut [CacheEntry],
    ) -> Result<Vec<Vec<u8>>> {
        let find_index = |name: &[u8]| children.binary_search_by(|child| (*child.name).cmp(name)).ok();
        let mut databases: Vec<_> =
            children.iter().filter_map(|child| find_index(strip_journal_suffix(&child.name)?)).collect();
        databases.sort_unstable();
        databases.dedup();
        let list_members = |database: usize| -> Vec<usize> {
            let journals = list_journal_paths(&children[database].name);
            [database].into_iter().chain(journals.iter().filter_map(|name| find_index(name))).collect()
        };
        let groups: Vec<_> = databases.into_iter().map(list_members).collect();
        let mut visited_names = Vec::new();
        for members in groups {
            let needs_lock = members.iter().any(|&index| needs_read(parent, &children[index]));
            let _lock = needs_lock.then(|| self.lock_database(parent, &children[members[0]].name));
            let max_file_bytes = self.scanner.coverage.max_file_bytes;
            // A database whose journal is bulk data is bulk data too, so that both are stored together.
            let has_bulk_journal = max_file_bytes == BULK_FILE_THRESHOLD_BYTES
                && members[1..].iter().any(|&index| {
                    let stat = parent.rules.directory.stat_entry(&children[index].name);
                    stat.is_ok_and(|stat| stat.size > max_file_bytes)
                });
            for &index in &members {
                let is_bulk_database = has_bulk_journal && index == members[0];
                self.visit_entry(
                    parent,
                    &mut children[index],
                    if is_bulk_database { 0 } else { max_file_bytes },
                )?;
                visited_names.push(children[index].name.to_vec());
            }
        }
        visited_names.sort_unstable();
        Ok(visited_names)
    }
}

/// Whether `child` is a covered file whose stat differs from the cache.
fn needs_read(parent: &DirectoryContext, child: &CacheEntry) -> bool {
    child.decision.get_skip_reason().is_none()
        && parent.rules.directory.stat_entry(&child.name).is_ok_and(|stat| match child.node {
            _ if stat.kind != FileType::File => false,
            Some(Node::Skipped(skipped)) => (skipped.size, skipped.mtime_ns) != (stat.size, stat.mtime_ns),
            _ => stat.compute_fingerprint() != child.file_fingerprint,
        })
}
