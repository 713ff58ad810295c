//! Reads the refs of a Git directory from its stored tree.

use std::fs;

use bstr::ByteSlice;

use crate::base::error::{IoResultExt, Result};
use crate::git::repository::refs::{
    HEAD, RefDatabase, RefState, RefTarget, ReflogEntry, Reflogs, STASH_REF, StashEntry,
};
use crate::model::{Node, Oid};
use crate::platform::{bytes_to_path, create_temp_directory};
use crate::store::ObjectDatabase;

const MAX_FILE_BYTES: u64 = 1 << 30;
/// The hash id in the header of a version 2 reftable.
const SHA256_HASH_ID: (usize, &[u8]) = (24, b"s256");

/// The content of `node`. Empty unless it is a file.
pub fn read_stored_file(objects: &ObjectDatabase, node: Option<Node>) -> Result<Vec<u8>> {
    match node {
        Some(Node::File { id, .. }) => objects.read_content(id, MAX_FILE_BYTES),
        _ => Ok(Vec::new()),
    }
}

fn iter_utf8_lines(bytes: &[u8]) -> impl Iterator<Item = &str> {
    bytes.lines().filter_map(|line| line.to_str().ok())
}

pub fn read_stored_refs(objects: &ObjectDatabase, tree: Oid) -> Result<RefState> {
    if let Some(Node::Directory(tables)) = objects.lookup_path(tree, b"reftable")? {
        return read_reftable(objects, tables, RefDatabase::read_state);
    }
    let read_path = |path: &str| read_stored_file(objects, objects.lookup_path(tree, path.as_bytes())?);
    let mut state =
        RefState { head: RefTarget::parse(&read_path(HEAD)?.to_str_lossy()), ..RefState::default() };
    state.refs.extend(iter_utf8_lines(&read_path("packed-refs")?).filter_map(|line| {
        let (id, name) = line.split_once(' ')?;
        Some((name.into(), RefTarget::parse(id)?))
    }));
    collect_loose_refs(objects, "refs", objects.lookup_path(tree, b"refs")?, &mut state)?;
    if state.refs.remove(STASH_REF).is_some() {
        let reflog = read_path("logs/refs/stash")?;
        state.stash.extend(reflog.to_str_lossy().lines().filter_map(StashEntry::parse));
    }
    Ok(state)
}

/// The reflogs of the refs `names`.
pub fn read_stored_reflogs(objects: &ObjectDatabase, tree: Oid, names: &[&str]) -> Result<Reflogs> {
    if let Some(Node::Directory(tables)) = objects.lookup_path(tree, b"reftable")? {
        return read_reftable(objects, tables, |database| {
            names.iter().map(|name| Ok((name.to_string(), database.read_reflog(name)?))).collect()
        });
    }
    let read_reflog = |name: &&str| {
        let bytes = read_stored_file(objects, objects.lookup_path(tree, format!("logs/{name}").as_bytes())?)?;
        Ok((name.to_string(), bytes.to_str_lossy().lines().filter_map(ReflogEntry::parse).collect()))
    };
    names.iter().map(read_reflog).collect()
}

fn collect_loose_refs(
    objects: &ObjectDatabase,
    name: &str,
    node: Option<Node>,
    state: &mut RefState,
) -> Result<()> {
    if let Some(target) = RefTarget::parse(&read_stored_file(objects, node)?.to_str_lossy()) {
        state.refs.insert(name.into(), target);
    }
    for (child_name, child) in &objects.read_tree_or_empty(node)?.entries {
        if let Ok(child_name) = child_name.to_str() {
            collect_loose_refs(objects, &format!("{name}/{child_name}"), Some(*child), state)?;
        }
    }
    Ok(())
}

/// libgit2 reads a reftable only from a repository, so `tables` is written to a temporary one.
fn read_reftable<T>(
    objects: &ObjectDatabase,
    tables: Oid,
    read: impl FnOnce(&RefDatabase) -> Result<T>,
) -> Result<T> {
    let directory = create_temp_directory(&std::env::temp_dir())?;
    let write_file = |name: &[u8], bytes: &[u8]| {
        let path = directory.path().join(bytes_to_path(name));
        fs::write(&path, bytes).with_io_context("write", &path)
    };
    for path in ["objects", "refs", "reftable"].map(|name| directory.path().join(name)) {
        fs::create_dir(&path).with_io_context("create", &path)?;
    }
    let mut object_format = "sha1";
    for (name, node) in &objects.read_tree(tables)?.entries {
        let (bytes, (offset, hash_id)) = (read_stored_file(objects, Some(*node))?, SHA256_HASH_ID);
        if bytes.starts_with(b"REFT\x02") && bytes.get(offset..).is_some_and(|rest| rest.starts_with(hash_id))
        {
            object_format = "sha256";
        }
        write_file(&[b"reftable/", &name[..]].concat(), &bytes)?;
    }
    let config = format!(
        "[core]\nrepositoryformatversion = 1\n[extensions]\nrefstorage = reftable\nobjectformat = {object_format}\n"
    );
    write_file(b"config", config.as_bytes())?;
    write_file(b"HEAD", b"ref: refs/heads/.invalid\n")?;
    read(&RefDatabase::open(directory.path())?)
}
