//! Finds SQLite databases that have sidecar files. Restoring only some of those files corrupts the database.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use bstr::BString;

use crate::base::error::Result;
use crate::model::{Node, Tree};
use crate::platform::{bytes_to_path, read_exact_at};
use crate::store::ObjectDatabase;

const SIDECAR_SUFFIXES: [&[u8]; 3] = [b"-wal", b"-shm", b"-journal"];
const HEADER: &[u8; 16] = b"SQLite format 3\0";
const MIN_PAGE_BYTES: u64 = 512;
/// Identifies encrypted databases, which have no `HEADER`.
const EXTENSIONS: [&[u8]; 4] = [b".db", b".db3", b".sqlite", b".sqlite3"];

pub struct Database {
    /// The database's name, then those of its possible sidecar files.
    pub members: [BString; 4],
    /// Whether the database and at least one sidecar file currently exist.
    pub is_in_use: bool,
}

fn has_database_extension(name: &[u8]) -> bool {
    EXTENSIONS.iter().any(|extension| name.ends_with(extension))
}

fn list_member_names(name: &[u8]) -> [BString; 4] {
    let [wal, shm, journal] = SIDECAR_SUFFIXES.map(|sidecar| [name, sidecar].concat().into());
    [name.into(), wal, shm, journal]
}

/// Whether `file`, which has `size` bytes, is an unencrypted database. Most other files cost no system call.
pub fn has_database_header(file: &File, size: u64) -> bool {
    let mut prefix = [0; HEADER.len()];
    size > 0
        && size.is_multiple_of(MIN_PAGE_BYTES)
        && read_exact_at(file, &mut prefix, 0).is_ok()
        && prefix == *HEADER
}

/// The path of the database that `path` would be a journal of.
pub fn strip_journal_suffix(path: &[u8]) -> Option<&[u8]> {
    path.strip_suffix(b"-wal").or_else(|| path.strip_suffix(b"-journal"))
}

/// The paths of the write-ahead log and the rollback journal of a database at `path`.
pub fn list_journal_paths(path: &[u8]) -> [BString; 2] {
    let [_, wal, _, journal] = list_member_names(path);
    [wal, journal]
}

/// The sidecar files that `path`, relative to `root`, has or may get. Empty unless it is a database.
pub fn list_sidecar_files(root: &Path, path: &[u8]) -> Vec<BString> {
    let (to_absolute, mut prefix) = (|path: &[u8]| root.join(bytes_to_path(path)), [0; HEADER.len()]);
    let file = to_absolute(path);
    let has_header = file.is_file()
        && File::open(&file).and_then(|mut file| file.read_exact(&mut prefix)).is_ok()
        && prefix == *HEADER;
    let is_database = has_header || has_database_extension(path) && !file.is_dir();
    list_member_names(path)
        .into_iter()
        .skip(1)
        .filter(|sidecar| is_database && !to_absolute(sidecar).is_dir())
        .collect()
}

/// The databases that have a sidecar file in the `current` or the `target` version of one directory.
pub fn find_databases(objects: &ObjectDatabase, current: &Tree, target: &Tree) -> Result<Vec<Database>> {
    let names = current.entries.iter().chain(&target.entries).map(|(name, _)| name);
    let mut stems: Vec<_> = names
        .filter_map(|name| SIDECAR_SUFFIXES.iter().find_map(|sidecar| name.strip_suffix(*sidecar)))
        .collect();
    stems.sort_unstable();
    stems.dedup();
    let mut databases = Vec::new();
    for stem in stems {
        let mut is_database = false;
        for node in [current, target].iter().filter_map(|tree| tree.get_entry(stem)) {
            is_database |= match node {
                Node::File { id, .. } => {
                    has_database_extension(stem) || objects.read_content_prefix(id, HEADER.len())? == HEADER
                }
                Node::Skipped(skipped) => !skipped.is_directory,
                Node::Link(_) | Node::Directory(_) => false,
            };
        }
        if is_database {
            let members = list_member_names(stem);
            let is_in_use = current.get_entry(stem).is_some()
                && members[1..].iter().any(|sidecar| current.get_entry(sidecar).is_some());
            databases.push(Database { members, is_in_use });
        }
    }
    Ok(databases)
}
