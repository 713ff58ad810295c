//! Exact patches in Git's format.

use bstr::ByteSlice;

use super::files::{FileChange, group_file_changes};
use super::prefetch::map_files;
use crate::api::{Change, Entry, EntryKind};
use crate::base::error::Result;
use crate::git::patch::PatchFileKind;
use crate::git::patch::write::{self, FileVersion, is_binary};
use crate::plan::ContentReader;
use crate::platform::is_executable;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Charset {
    Any,
    /// Text in another encoding is written as a binary patch, so that the output is valid UTF-8.
    Utf8,
}

/// The contents of the old and new `entries`. An absent entry is empty.
pub(super) fn read_entries(entries: [Option<&Entry>; 2], contents: &ContentReader) -> Result<[Vec<u8>; 2]> {
    let [old, new] = entries.map(|entry| entry.map_or(Ok(Vec::new()), |entry| contents.read_entry(entry)));
    Ok([old?, new?])
}

/// The patch for `git apply`. The contents of sensitive files are omitted unless `show_ignored` is set.
pub fn format_patch(changes: &[Change], contents: &ContentReader, show_ignored: bool) -> Result<Vec<u8>> {
    Ok(iter_patch_chunks(changes, contents, show_ignored, Charset::Any).collect::<Result<Vec<_>>>()?.concat())
}

/// `format_patch` with one chunk per file. The first chunk has a comment for each omitted change.
pub fn iter_patch_chunks<'a>(
    changes: &'a [Change],
    contents: &'a ContentReader,
    show_ignored: bool,
    charset: Charset,
) -> impl Iterator<Item = Result<Vec<u8>>> + 'a {
    let mut comments = String::new();
    let mut files = group_file_changes(changes, Some(contents));
    files.retain(|file| {
        let [old_kind, new_kind] =
            [file.get_before(), file.get_after()].map(|entry| entry.and_then(get_patch_kind));
        let has_content_change = file.get_differing_entries().is_some();
        let reason = if file.is_directory() {
            "a directory, which a patch can't express"
        } else if !has_content_change && !file.is_rename() && old_kind == new_kind {
            "permissions that a patch can't express"
        } else if has_content_change && file.is_sensitive() && !show_ignored {
            "sensitive, so omitted; --show-ignored includes it"
        } else {
            return true;
        };
        comments += &format!("# {} {}: {reason}\n", file.get_verb().0, file.format_name());
        false
    });
    let patches = map_files(files, contents, move |file| format_file_patch(file, contents, charset));
    std::iter::once(Ok(comments.into_bytes())).chain(patches)
}

fn get_patch_kind(entry: &Entry) -> Option<PatchFileKind> {
    match entry.kind {
        EntryKind::Directory => None,
        EntryKind::Link => Some(PatchFileKind::Link),
        EntryKind::File if is_executable(entry.mode) => Some(PatchFileKind::Executable),
        EntryKind::File => Some(PatchFileKind::Plain),
    }
}

fn format_file_patch(file: &FileChange, contents: &ContentReader, charset: Charset) -> Result<Vec<u8>> {
    let (entries, paths) =
        ([file.get_before(), file.get_after()], [file.from.get_raw_path(), file.to.get_raw_path()]);
    let bytes = read_entries(file.get_differing_entries().unwrap_or_default(), contents)?;
    let [old, new] = [0, 1].map(|index| {
        let entry = entries[index]?;
        Some(FileVersion {
            path: paths[index].as_bstr(),
            kind: get_patch_kind(entry)?,
            id: entry.id.as_deref()?,
            bytes: &bytes[index],
        })
    });
    write::write_file_patch(old, new, &|bytes| {
        is_binary(bytes) || charset == Charset::Utf8 && !bytes.is_utf8()
    })
}
