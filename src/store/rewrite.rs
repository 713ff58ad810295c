//! Rewrites existing records, for `forget`, `doctor --repair` and retention. Ids never change.

use foldhash::{HashMap, HashSet};

use super::{MaintenanceLock, ObjectDatabase, PackWriter, StoreTransaction, ignore_corruption};
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::model::record::{ContentLoss, Record, RecordKind};
use crate::model::snapshot::SourceId;
use crate::model::{Node, ObjectKind, ObjectWriter, Oid, SkippedEntry, Tree};
use crate::store::DiskReserve;

impl StoreTransaction {
    /// Applies `update_record` to every record; it may write new trees to the overlay of `objects`.
    pub fn rewrite_records(
        &mut self,
        maintenance_lock: &MaintenanceLock,
        objects: &ObjectDatabase,
        mut update_record: impl FnMut(&mut Record) -> Result<()>,
    ) -> Result<()> {
        let mut records = self.repair_history(maintenance_lock)?;
        let pack_writer = PackWriter::new(self.store.get_pack_directory(DiskReserve::Use), None);
        for record in &mut records {
            update_record(record)?;
            objects.drain_overlay(&pack_writer)?;
        }
        replace_stale_commits(&mut records, objects, &pack_writer)?;
        pack_writer.flush_pending()?;
        self.sync_store()?;
        self.replace_history(maintenance_lock, &records)
    }
}

/// Writes a new commit wherever the stored one is lost or embeds anything but the first record that uses it.
/// That includes a shared commit whose own record was removed, since it still has that record's label.
fn replace_stale_commits(
    records: &mut [Record],
    objects: &ObjectDatabase,
    pack_writer: &PackWriter,
) -> Result<()> {
    let mut replacements = HashMap::default();
    let mut source_commits = HashSet::default();
    for record in records {
        let Some(commit) = record.get_commit_id() else {
            record.commit = None;
            continue;
        };
        for source_commit in record.extra_trees.iter_commits() {
            if source_commits.insert(source_commit.id)
                && objects.read_stored_object(source_commit.id)?.is_none()
            {
                pack_writer.write_object(ObjectKind::Commit, source_commit.id, &source_commit.bytes)?;
            }
        }
        let replacement = match replacements.get(&commit) {
            Some(&replacement) => replacement,
            None => match objects.read_stored_object(commit)? {
                Some((_, bytes)) if Record::from_commit(commit, &bytes).as_ref() == Some(record) => commit,
                _ => pack_writer.hash_and_write(ObjectKind::Commit, &record.encode_commit())?,
            },
        };
        replacements.insert(commit, replacement);
        if replacement != commit {
            record.commit = Some(replacement);
        }
    }
    Ok(())
}

/// Replaces file versions with `Lost` entries, so that a restore names them instead of deleting the path.
pub struct VersionEvictor<'a> {
    pub objects: &'a ObjectDatabase,
    pub pack_writer: &'a PackWriter<'a>,
    pub operation: &'a OperationContext,
    pub evicted_blobs: &'a HashSet<Oid>,
    /// Replaces `evicted_blobs` for bulk trees.
    pub evicted_bulk_versions: &'a HashSet<Oid>,
}

impl VersionEvictor<'_> {
    pub fn evict_versions(&self, records: &mut [Record]) -> Result<()> {
        let (mut rewritten_trees, mut rewritten_bulk_trees) = (HashMap::default(), HashMap::default());
        for record in records.iter_mut() {
            let is_restore = record.kind == RecordKind::Restore || record.restore_id.is_some();
            let mut evict_from_tree = |source: &SourceId, tree| match source {
                // A repository that lacks one file is unusable.
                SourceId::GitData(_) => Ok(tree),
                // Undo and redo need it.
                SourceId::Bulk if is_restore => Ok(tree),
                SourceId::Bulk => {
                    self.rewrite_tree(tree, self.evicted_bulk_versions, &mut rewritten_bulk_trees)
                }
                _ => self.rewrite_tree(tree, self.evicted_blobs, &mut rewritten_trees),
            };
            if record.rewrite_trees(|source, tree| evict_from_tree(source, tree).map(Some))? {
                record.set_content_loss(ContentLoss::VersionsEvicted);
            }
        }
        replace_stale_commits(records, self.objects, self.pack_writer)?;
        self.pack_writer.flush_pending()
    }

    fn rewrite_tree(
        &self,
        id: Oid,
        evicted_ids: &HashSet<Oid>,
        rewritten_trees: &mut HashMap<Oid, Oid>,
    ) -> Result<Oid> {
        if evicted_ids.is_empty() {
            return Ok(id);
        }
        if let Some(&rewritten) = rewritten_trees.get(&id) {
            return Ok(rewritten);
        }
        self.operation.check_cancelled()?;
        let Some(original) = ignore_corruption(self.objects.read_tree(id))? else { return Ok(id) };
        let mut tree = Tree::clone(&original);
        for (_, node) in &mut tree.entries {
            match *node {
                Node::Directory(child) => {
                    *node = Node::Directory(self.rewrite_tree(child, evicted_ids, rewritten_trees)?)
                }
                Node::File { id, .. } if evicted_ids.contains(&id) => {
                    *node = Node::Skipped(SkippedEntry::from_lost_blob(id));
                }
                _ => {}
            }
        }
        let rewritten = if tree == *original { id } else { tree.write_to(self.pack_writer)? };
        rewritten_trees.insert(id, rewritten);
        Ok(rewritten)
    }
}
