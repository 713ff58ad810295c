//! Pairs deleted files with added files by their content.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::hash::Hash;

use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64;

use crate::base::error::Result;
use crate::model::{Oid, repo_path};
use crate::store::ObjectDatabase;
use crate::store::objects::content::compute_content_id;

/// Larger files match only by equal content.
const MAX_COMPARED_BYTES: u64 = 1 << 20;
/// With more new files than this, only equal content matches.
const MAX_COMPARED_FILES: usize = 2000;
/// A line that occurs in more new files than this is ignored.
const MAX_FILES_PER_LINE: usize = 32;

/// Pairs the indexes of deleted and added files that have equal content keys. Of several equal files it prefers the
/// one in the renamed directory, and then one with the same name. An empty file is paired only by its directory.
pub fn pair_equal_files<Key: Hash + Eq>(
    deleted_files: &[(&[u8], Key)],
    added_files: &[(&[u8], Key)],
    is_empty: impl Fn(&Key) -> bool,
) -> BTreeMap<usize, usize> {
    let new_directories = find_directory_renames(deleted_files, added_files, &is_empty);
    let get_moved_path = |path: &[u8]| {
        let directories = repo_path::iter_ancestors(path).filter(|path| new_directories.contains_key(path));
        let directory = directories.max_by_key(|directory| directory.len())?;
        Some(repo_path::join_path(new_directories[directory], &path[directory.len() + 1..]))
    };
    let (mut pairs, mut claimed_indexes) = (BTreeMap::new(), HashSet::default());
    for criterion in [PathCriterion::Directory, PathCriterion::Name, PathCriterion::Any] {
        let get_path_key = |path: &[u8]| match criterion {
            PathCriterion::Directory => BString::from(path),
            PathCriterion::Name => repo_path::split_parent(path).1.into(),
            PathCriterion::Any => BString::default(),
        };
        let mut candidates = HashMap::<_, VecDeque<_>>::default();
        for (index, (path, key)) in added_files.iter().enumerate() {
            if !claimed_indexes.contains(&index) {
                candidates.entry((get_path_key(path), key)).or_default().push_back(index);
            }
        }
        for (old_index, (path, key)) in deleted_files.iter().enumerate() {
            let path_key = match criterion {
                _ if pairs.contains_key(&old_index) => None,
                PathCriterion::Directory => get_moved_path(path),
                _ => (!is_empty(key)).then(|| get_path_key(path)),
            };
            if let Some(index) =
                path_key.and_then(|path_key| candidates.get_mut(&(path_key, key))?.pop_front())
            {
                claimed_indexes.insert(index);
                pairs.insert(old_index, index);
            }
        }
    }
    pairs
}

#[derive(Clone, Copy)]
enum PathCriterion {
    Directory,
    Name,
    Any,
}

/// Maps old directories to new ones, as shown by the files whose content occurs once on each side.
fn find_directory_renames<'a, Key: Hash + Eq>(
    deleted_files: &[(&'a [u8], Key)],
    added_files: &[(&'a [u8], Key)],
    is_empty: impl Fn(&Key) -> bool,
) -> HashMap<&'a [u8], &'a [u8]> {
    let mut paths_by_key = HashMap::<_, [Vec<_>; 2]>::default();
    for (side, files) in [deleted_files, added_files].into_iter().enumerate() {
        files.iter().for_each(|(path, key)| paths_by_key.entry(key).or_default()[side].push(*path));
    }
    let mut new_directories = HashMap::default();
    for (_, key) in deleted_files.iter().filter(|(_, key)| !is_empty(key)) {
        let [old_paths, new_paths] = &paths_by_key[key];
        let (&[mut old_path], &[mut new_path]) = (&old_paths[..], &new_paths[..]) else { continue };
        while let ((old_parent, old_name), (new_parent, new_name)) =
            (repo_path::split_parent(old_path), repo_path::split_parent(new_path))
            && old_name == new_name
            && !old_parent.is_empty()
        {
            new_directories.entry(old_parent).or_insert(new_parent);
            (old_path, new_path) = (old_parent, new_parent);
        }
    }
    new_directories
}

/// Maps each deleted file's path to an added file with equal content or, failing that, over half its lines.
pub fn pair_files(
    objects: &ObjectDatabase,
    deleted_files: &[(BString, Oid)],
    added_files: &[(BString, Oid)],
) -> Result<BTreeMap<BString, BString>> {
    let [old_keys, new_keys] = [deleted_files, added_files]
        .map(|files| files.iter().map(|(path, id)| (path.as_slice(), *id)).collect::<Vec<_>>());
    let empty_id = compute_content_id(b"");
    let mut pairs = pair_equal_files(&old_keys, &new_keys, |id| *id == empty_id);
    let mut claimed_indexes: HashSet<_> = pairs.values().copied().collect();
    let [old_indexes, new_indexes]: [Vec<_>; 2] = [
        (0..deleted_files.len()).filter(|index| !pairs.contains_key(index)).collect(),
        (0..added_files.len()).filter(|index| !claimed_indexes.contains(index)).collect(),
    ];
    if !old_indexes.is_empty() && (1..=MAX_COMPARED_FILES).contains(&new_indexes.len()) {
        let line_index = LineIndex::from_files(objects, added_files, &new_indexes)?;
        let mut matches = Vec::new();
        for old_index in old_indexes {
            let (path, id) = &deleted_files[old_index];
            for (index, percent) in line_index.list_matches(&hash_lines(objects, *id)?) {
                let is_same_name =
                    repo_path::split_parent(path).1 == repo_path::split_parent(&added_files[index].0).1;
                matches.push((Reverse((is_same_name, percent)), old_index, index));
            }
        }
        matches.sort_unstable();
        for (_, old_index, index) in matches {
            if !pairs.contains_key(&old_index) && claimed_indexes.insert(index) {
                pairs.insert(old_index, index);
            }
        }
    }
    let to_paths = |(old_index, index): (usize, usize)| {
        (deleted_files[old_index].0.clone(), added_files[index].0.clone())
    };
    Ok(pairs.into_iter().map(to_paths).collect())
}

#[derive(Default)]
struct LineIndex {
    /// For each line's hash, the indexes of the files that have it.
    files_by_line: HashMap<u64, Vec<usize>>,
    line_counts: HashMap<usize, usize>,
}

impl LineIndex {
    fn from_files(objects: &ObjectDatabase, files: &[(BString, Oid)], indexes: &[usize]) -> Result<Self> {
        let mut line_index = LineIndex::default();
        for &index in indexes {
            let lines = hash_lines(objects, files[index].1)?;
            line_index.line_counts.insert(index, lines.len());
            lines.into_iter().for_each(|line| line_index.files_by_line.entry(line).or_default().push(index));
        }
        Ok(line_index)
    }

    /// The index of each file that shares over half of its lines and of `lines`, with the shared percentage.
    fn list_matches(&self, lines: &HashSet<u64>) -> Vec<(usize, usize)> {
        let mut shared_counts = HashMap::<usize, usize>::default();
        let file_lists = lines.iter().filter_map(|line| self.files_by_line.get(line));
        for &index in file_lists.filter(|files| files.len() <= MAX_FILES_PER_LINE).flatten() {
            *shared_counts.entry(index).or_default() += 1;
        }
        let to_match = |(index, shared_count): (usize, usize)| {
            let line_count = lines.len().max(self.line_counts[&index]);
            (shared_count * 2 > line_count).then_some((index, shared_count * 100 / line_count))
        };
        shared_counts.into_iter().filter_map(to_match).collect()
    }
}

fn hash_lines(objects: &ObjectDatabase, id: Oid) -> Result<HashSet<u64>> {
    let bytes = objects.try_read_content(id, MAX_COMPARED_BYTES)?.unwrap_or_default();
    Ok(bytes.lines().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).map(xxh3_64).collect())
}
