//! Groups path changes for display: a rename is one item, and a directory is implied by its files.

use foldhash::HashSet;

use super::{TextStyle, escape_text};
use crate::api::{Attribution, Change, ChangeKind, Entry, EntryKind};
use crate::diff::file_renames::find_rename_sources;
use crate::plan::ContentReader;

/// For a rename, `from` is the deletion and `to` the addition. Otherwise both are the same change.
#[derive(Clone, Copy)]
pub struct FileChange<'a> {
    pub from: &'a Change,
    pub to: &'a Change,
}

impl<'a> FileChange<'a> {
    pub(super) fn from_change(change: &'a Change) -> Self {
        FileChange { from: change, to: change }
    }

    pub(super) fn get_before(&self) -> Option<&Entry> {
        self.from.before.as_ref()
    }

    pub(super) fn get_after(&self) -> Option<&Entry> {
        self.to.after.as_ref()
    }

    /// The entries before and after the change, where they exist.
    pub(super) fn iter_entries(&self) -> impl Iterator<Item = &Entry> {
        self.get_before().into_iter().chain(self.get_after())
    }

    pub(super) fn iter_attributions(&self) -> impl Iterator<Item = &Attribution> {
        self.to.attributions.iter().chain(&self.from.attributions)
    }

    pub(super) fn is_rename(&self) -> bool {
        !std::ptr::eq(self.from, self.to)
    }

    pub(super) fn is_sensitive(&self) -> bool {
        self.from.sensitive || self.to.sensitive
    }

    pub(super) fn is_directory(&self) -> bool {
        self.iter_entries().all(|entry| entry.kind == EntryKind::Directory)
    }

    /// The non-directory entries before and after the change, or `None` if their kinds and blobs are equal.
    pub(super) fn get_differing_entries(&self) -> Option<[Option<&Entry>; 2]> {
        let entries = [self.get_before(), self.get_after()]
            .map(|entry| entry.filter(|entry| entry.kind != EntryKind::Directory));
        let [old, new] = entries.map(|entry| entry.map(|entry| (&entry.id, entry.kind)));
        (old != new).then_some(entries)
    }

    /// The escaped path, or both paths of a rename.
    pub fn format_name(&self) -> String {
        match escape_text(self.to.get_raw_path()) {
            name if self.is_rename() => format!("{} → {name}", escape_text(self.from.get_raw_path())),
            name if self.is_directory() => name + "/",
            name => name,
        }
    }

    pub(super) fn get_verb(&self) -> (&'static str, TextStyle) {
        if self.is_rename() { ("rename", TextStyle::Accent) } else { get_change_verb(self.to.effect) }
    }
}

pub(super) fn get_change_verb(kind: ChangeKind) -> (&'static str, TextStyle) {
    match kind {
        ChangeKind::Add => ("add", TextStyle::Added),
        ChangeKind::Change => ("change", TextStyle::Warning),
        ChangeKind::Delete => ("delete", TextStyle::Removed),
    }
}

/// Pairs renames, and omits each added or deleted directory that has a change below it.
/// Without `contents`, only exact renames are detected.
pub fn group_file_changes<'a>(
    changes: &'a [Change],
    contents: Option<&ContentReader>,
) -> Vec<FileChange<'a>> {
    let rename_sources = find_rename_sources(changes, |entry, max_bytes| {
        let contents = contents?;
        (contents.get_size(entry).ok()? <= max_bytes).then(|| contents.read_entry(entry).ok())?
    });
    let source_indexes: HashSet<usize> = rename_sources.values().copied().collect();
    let parents: HashSet<&str> =
        changes.iter().filter_map(|change| Some(change.path.rsplit_once('/')?.0)).collect();
    let is_implied = |file: &FileChange| {
        file.is_directory() && file.to.effect != ChangeKind::Change && parents.contains(&*file.to.path)
    };
    changes
        .iter()
        .enumerate()
        .filter(|(index, _)| !source_indexes.contains(index))
        .map(|(index, to)| FileChange { from: &changes[*rename_sources.get(&index).unwrap_or(&index)], to })
        .filter(|file| !is_implied(file))
        .collect()
}

/// The non-zero counts by kind, as in "2 changed, 1 deleted".
pub(super) fn format_change_counts<'a>(files: impl IntoIterator<Item = &'a FileChange<'a>>) -> String {
    let (mut changed, mut added, mut deleted, mut renamed) = (0, 0, 0, 0);
    for file in files {
        match file.to.effect {
            _ if file.is_rename() => renamed += 1,
            ChangeKind::Change => changed += 1,
            ChangeKind::Add => added += 1,
            ChangeKind::Delete => deleted += 1,
        }
    }
    let counts = [(changed, "changed"), (added, "added"), (deleted, "deleted"), (renamed, "renamed")];
    let parts =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, label)| format!("{count} {label}"));
    parts.collect::<Vec<_>>().join(", ")
}
