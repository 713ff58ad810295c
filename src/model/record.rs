//! One entry of the history, as a checksummed line and as a Git commit.

use serde::{Deserialize, Serialize};

use super::repo_path::RepoPathBuf;
use super::snapshot::{ExtraTrees, Snapshot, SourceId, encode_printable_json};
use super::{ObjectKind, Oid};
use crate::api::Action;
use crate::base::checksummed_line;
use crate::base::error::Result;
use crate::platform::get_time_ms;

const MAX_SUBJECT_CHARACTERS: usize = 72;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RecordKind {
    Prompt,
    Run,
    #[default]
    Save,
    ToolStart,
    ToolEnd,
    TurnEnd,
    Interrupt,
    /// The safety checkpoint that opens a restore of any kind.
    Restore,
    /// The target tree of the restore `restore_id`.
    #[serde(rename = "goal")]
    RestoreTarget,
    /// The safety checkpoint again, plus the writes that happened during the restore `restore_id`.
    #[serde(rename = "rescue")]
    ConcurrentWrites,
    Done,
    /// The restore `restore_id` failed and was rolled back.
    Failed,
}

/// The HEAD of the project's own Git repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub branch: Option<String>,
    pub commit: Option<String>,
}

/// Distinguishes a directory from a later one at the same path, and identifies it after a rename.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DirectoryIdentity {
    pub inode: u64,
    /// Required because file systems reuse inode numbers immediately.
    #[serde(rename = "born")]
    pub birth_time_ns: u64,
}

/// How a restore relates to an interrupted one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RecoveryAction {
    Finish,
    #[serde(rename = "take-back")]
    RollBack,
}

/// Why content was removed from a record's snapshot. The text is stored in `Record::problem` and identifies
/// the variant, so it is part of the store format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum ContentLoss {
    #[strum(serialize = "Retention removed its versions of large files.")]
    VersionsEvicted,
    #[strum(serialize = "Some of its files were lost to damage in the store.")]
    FilesDamaged,
    #[strum(serialize = "It was lost to damage in the store.")]
    SnapshotDamaged,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares a struct whose fields are omitted from JSON when they have their default value.
macro_rules! sparse_struct {
    ($(#[$meta:meta])* pub struct $name:ident { $($(#[$doc:meta])* pub $field:ident: $type:ty,)* }) => {
        $(#[$meta])*
        pub struct $name {
            $($(#[$doc])* #[serde(default, skip_serializing_if = "is_default")] pub $field: $type,)*
        }
    };
}

sparse_struct! {
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    pub struct Record {
        pub kind: RecordKind,
        /// The sequence number. A gap marks removed records. 0 for a missed event.
        pub seq: u64,
        /// The id of the record's original commit, whether or not that was stored. It never changes.
        pub id: Oid,
        /// Milliseconds since 1970.
        pub time: i64,
        /// `Snapshot::worktree`. `get_snapshot` returns all trees.
        pub tree: Option<Oid>,
        #[serde(rename = "sources")]
        pub extra_trees: ExtraTrees,
        /// Set only where `action` doesn't imply it. Read it through `is_partial`.
        #[serde(rename = "partial")]
        pub is_marked_partial: bool,
        /// The commit that holds `tree`, when that isn't `id`.
        pub commit: Option<Oid>,
        /// Why the snapshot is missing or incomplete.
        pub problem: Option<String>,
        pub label: String,
        pub host: Option<String>,
        pub session: Option<String>,
        pub turn: Option<String>,
        #[serde(rename = "nested")]
        pub is_subagent: bool,
        pub tool: Option<String>,
        #[serde(rename = "call")]
        pub tool_call_id: Option<String>,
        /// The target paths of an edit tool. `None` for a tool that may write anywhere.
        pub paths: Option<Vec<RepoPathBuf>>,
        /// The paths that a command names. Each includes its descendants.
        pub targets: Vec<RepoPathBuf>,
        /// Whether the command writes nothing in the project but `targets`.
        #[serde(rename = "only_targets")]
        pub has_only_targets: bool,
        pub head: Option<Head>,
        #[serde(rename = "folder")]
        pub root_identity: Option<DirectoryIdentity>,
        pub action: Option<Action>,
        #[serde(rename = "sequel")]
        pub recovery_action: Option<RecoveryAction>,
        /// The restore that this record belongs to, or that it undoes or redoes.
        #[serde(rename = "of")]
        pub restore_id: Option<Oid>,
        /// The checkpoint that is restored, or the turn that is reverted.
        pub target: Option<Oid>,
        /// The further turns and steps that are reverted.
        #[serde(rename = "reverted")]
        pub other_targets: Vec<Oid>,
        pub keep_mine: bool,
        /// A restore with `--git`.
        #[serde(rename = "git")]
        pub includes_git: bool,
        /// An undo or redo with obstructed paths. The restore `restore_id` stays on its stack.
        #[serde(rename = "blocked")]
        pub is_blocked: bool,
        /// For a tool's record whose tree was removed: the adjacent tool's record had the same tree.
        #[serde(rename = "quiet")]
        pub is_adjacent_tree_equal: bool,
        /// For a missed event, the `seq` of the record before it. Unlike `time`, that survives a clock change.
        #[serde(rename = "follows")]
        pub previous_seq: u64,
    }
}

impl Record {
    pub fn new(kind: RecordKind) -> Record {
        Record { kind, time: get_time_ms(), ..Record::default() }
    }

    pub fn get_commit_id(&self) -> Option<Oid> {
        self.tree.map(|_| self.commit.unwrap_or(self.id))
    }

    pub fn get_snapshot(&self) -> Option<Snapshot> {
        let worktree = self.tree?;
        Some(Snapshot { worktree, extra_trees: self.extra_trees.clone(), is_partial: self.is_partial() })
    }

    pub fn set_snapshot(&mut self, snapshot: Option<Snapshot>) {
        self.tree = snapshot.as_ref().map(|snapshot| snapshot.worktree);
        self.is_marked_partial =
            snapshot.as_ref().is_some_and(|snapshot| snapshot.is_partial) && !self.is_capsule_restore();
        self.extra_trees = snapshot.map(|snapshot| snapshot.extra_trees).unwrap_or_default();
    }

    /// `Snapshot::is_partial`. A capsule restore scans only the capsule's paths.
    pub fn is_partial(&self) -> bool {
        self.is_marked_partial || self.is_capsule_restore()
    }

    fn is_capsule_restore(&self) -> bool {
        self.action == Some(Action::Capsule)
    }

    /// Applies `Snapshot::map_trees` in place. Returns whether the snapshot changed.
    pub fn rewrite_trees(
        &mut self,
        map_tree: impl FnMut(&SourceId, Oid) -> Result<Option<Oid>>,
    ) -> Result<bool> {
        let Some(original) = self.get_snapshot() else { return Ok(false) };
        let rewritten = original.map_trees(map_tree)?;
        let has_changed = rewritten.as_ref() != Some(&original);
        self.set_snapshot(rewritten);
        Ok(has_changed)
    }

    /// Whether a repair removed damaged content from the snapshot.
    pub fn has_damage_loss(&self) -> bool {
        let loss = self.problem.as_deref().and_then(|problem| problem.parse().ok());
        matches!(loss, Some(ContentLoss::FilesDamaged | ContentLoss::SnapshotDamaged))
    }

    /// Sets `problem`. An eviction doesn't replace a loss to damage, which `doctor` must keep reporting.
    pub fn set_content_loss(&mut self, loss: ContentLoss) {
        if loss != ContentLoss::VersionsEvicted || !self.has_damage_loss() {
            self.problem = Some(loss.to_string());
        }
    }

    /// The commit's message embeds the record, so that a lost history line can be rebuilt. Its only parents
    /// are the `SourceCommit`s of `extra_trees`.
    pub fn encode_commit(&self) -> Vec<u8> {
        let tree = self.tree.unwrap_or_default();
        let parents: String =
            self.extra_trees.iter_commits().map(|commit| format!("parent {}\n", commit.id)).collect();
        let signature = format!("rewind <> {} +0000", self.time.max(0) / 1000);
        let kind = serde_json::to_value(self.kind).expect("a RecordKind serializes infallibly");
        let kind = kind.as_str().unwrap_or_default();
        let first_line = self.label.lines().next().unwrap_or_default();
        let subject: String = first_line
            .chars()
            .filter(|character| !character.is_control())
            .take(MAX_SUBJECT_CHARACTERS)
            .collect();
        let body = encode_printable_json(&Record { commit: None, ..self.clone() });
        let header = format!("tree {tree}\n{parents}author {signature}\ncommitter {signature}\n");
        format!("{header}\n{kind}: {subject}\n\n{body}\n").into_bytes()
    }

    /// Sets a new record's `id`, and returns its encoded commit.
    pub fn assign_id(&mut self) -> Vec<u8> {
        let commit = self.encode_commit();
        self.id = Oid::from_content(ObjectKind::Commit, &commit);
        commit
    }

    pub fn from_commit(id: Oid, commit: &[u8]) -> Option<Record> {
        let body = commit.trim_ascii_end().rsplit(|&byte| byte == b'\n').next()?;
        let record: Record = serde_json::from_slice(body).ok()?;
        Some(if record.id == Oid::UNKNOWN {
            Record { id, ..record }
        } else {
            Record { commit: Some(id), ..record }
        })
    }

    pub fn encode_line(&self) -> String {
        checksummed_line::encode_line(&encode_printable_json(self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::checksummed_line::parse_line;

    const TREE: Oid = Oid::from_bytes([0x11; 20]);

    #[test]
    fn record_without_extra_trees_keeps_the_format_1_encoding() {
        let mut record = Record {
            kind: RecordKind::Restore,
            seq: 3,
            time: 5000,
            label: "a\u{85}b".into(),
            action: Some(Action::Capsule),
            ..Record::default()
        };
        record.set_snapshot(Some(Snapshot { is_partial: true, ..Snapshot::new(TREE) }));
        let json = format!(
            r#"{{"kind":"restore","seq":3,"time":5000,"tree":"{TREE}","label":"a\u0085b","action":"capsule"}}"#
        );
        let expected = format!(
            "tree {TREE}\nauthor rewind <> 5 +0000\ncommitter rewind <> 5 +0000\n\nrestore: ab\n\n{json}\n"
        );
        assert_eq!(String::from_utf8(record.encode_commit()).unwrap(), expected);
        assert!(record.is_partial());
    }

    #[test]
    fn snapshot_round_trips_through_history_line_and_commit() {
        let mut snapshot = Snapshot { is_partial: true, ..Snapshot::new(TREE) };
        snapshot
            .set_tree(SourceId::GitData(RepoPathBuf(b"/data/\xff\n".into())), Oid::from_bytes([0x22; 20]));
        let mut record = Record::new(RecordKind::Save);
        record.set_snapshot(Some(snapshot.clone()));
        let commit = record.assign_id();
        let from_line: Record = parse_line(record.encode_line().trim_end().as_bytes()).unwrap();
        assert_eq!(from_line.get_snapshot(), Some(snapshot));
        assert_eq!(Record::from_commit(record.id, &commit), Some(record));
    }

    #[test]
    fn eviction_does_not_hide_a_loss_to_damage() {
        let mut record = Record::default();
        record.set_content_loss(ContentLoss::VersionsEvicted);
        assert!(record.problem.is_some() && !record.has_damage_loss());
        record.set_content_loss(ContentLoss::FilesDamaged);
        record.set_content_loss(ContentLoss::VersionsEvicted);
        assert!(record.has_damage_loss());
    }
}
