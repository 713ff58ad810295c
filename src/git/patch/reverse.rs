//! Applies a patch in memory. A forward application reverses the patch with its sides swapped.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BStr, BString, ByteSlice};

use super::parse::{Body, Hunk, Section, create_malformed_error, parse_patch};
use super::{
    FileState, MAX_PATCH_BYTES, PatchFileKind, binary, create_size_limit_error, hunks, matches_blob_id, quote,
};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::model::repo_path::iter_ancestors;

type ReadFile<'a> = &'a mut dyn FnMut(&BStr) -> Result<Option<FileState>>;

/// Computes the state of each path of `patch` after reverse-applying it; `None` means no file.
/// `read_file` returns a path's current state: `None` if it is missing or a directory, an error if it is below a symlink.
pub fn reverse_patch(patch: &[u8], read_file: ReadFile) -> Result<Vec<(BString, Option<FileState>)>> {
    reverse_sections(patch, false, read_file)
}

/// Like `reverse_patch`, in the forward direction.
pub fn apply_patch(patch: &[u8], read_file: ReadFile) -> Result<Vec<(BString, Option<FileState>)>> {
    reverse_sections(patch, true, read_file)
}

fn reverse_sections(
    patch: &[u8],
    is_swapped: bool,
    read_file: ReadFile,
) -> Result<Vec<(BString, Option<FileState>)>> {
    if patch.len() > MAX_PATCH_BYTES {
        return Err(create_size_limit_error());
    }
    let mut sections = parse_patch(patch)?;
    if is_swapped {
        sections.iter_mut().for_each(Section::swap_sides);
    } else {
        sections.reverse();
    }
    let added_sections = sections
        .iter()
        .filter(|section| section.old_path != section.new_path && !(is_swapped && section.is_copy));
    let removed_paths = added_sections.filter_map(|section| section.new_path.clone()).collect();
    let mut tree = PatchedTree {
        read_file,
        is_swapped,
        removed_paths,
        files: BTreeMap::new(),
        usage: ResourceUsage::default(),
    };

    // A copy refers to the old version of its source.
    sections.sort_by_key(|section| section.is_copy != is_swapped);
    let mut conflicts = BTreeSet::new();
    for section in &sections {
        if !tree.reverse_section(section)? {
            conflicts.insert(section.get_path().to_string());
        }
    }
    if !conflicts.is_empty() {
        let conflict_count = conflicts.len();
        return Err(Error::new(
            ErrorCode::Conflict,
            format!(
                "The capsule no longer applies to {conflict_count} of its files, so nothing was changed."
            ),
            Hint::RevertEditsAfterCapsule,
        )
        .with_paths(conflicts.into_iter().collect()));
    }

    let is_file = |path: &BStr| tree.files.get(path).is_some_and(Option::is_some);
    if let Some(path) =
        tree.files.keys().find(|path| is_file(path.as_bstr()) && iter_parent_directories(path).any(is_file))
    {
        return Err(quote::create_unsafe_path_error(
            path.as_bstr(),
            "is below a symlink or file of the same capsule",
        ));
    }
    Ok(tree.files.into_iter().collect())
}

fn iter_parent_directories(path: &[u8]) -> impl Iterator<Item = &BStr> {
    iter_ancestors(path).map(BStr::new)
}

/// The resources that one patch has used so far.
#[derive(Default)]
struct ResourceUsage {
    inflated_bytes: usize,
    comparison_count: u64,
}

/// The project's files, with the sections processed so far reverted.
struct PatchedTree<'a> {
    read_file: ReadFile<'a>,
    is_swapped: bool,
    /// Files that the reversal removes. Paths below them are treated as missing.
    removed_paths: BTreeSet<BString>,
    files: BTreeMap<BString, Option<FileState>>,
    usage: ResourceUsage,
}

impl PatchedTree<'_> {
    fn load_file(&mut self, path: &BString) -> Result<&mut Option<FileState>> {
        if !self.files.contains_key(path) {
            let is_below_removed_path =
                iter_parent_directories(path).any(|directory| self.removed_paths.contains(directory));
            let current = if is_below_removed_path { None } else { (self.read_file)(path.as_bstr())? };
            self.files.insert(path.clone(), current);
        }
        Ok(self.files.get_mut(path).expect("just inserted"))
    }

    /// Returns false if `section` doesn't apply.
    fn reverse_section(&mut self, section: &Section) -> Result<bool> {
        let is_link = |kind| kind == PatchFileKind::Link;
        let current = match &section.new_path {
            Some(source) if section.is_copy && self.is_swapped => self.load_file(source)?.clone(),
            Some(path) => self.load_file(path)?.take(),
            None => section.old_kind.map(|kind| FileState { kind, bytes: Vec::new() }),
        };
        let Some(current) = current
            .filter(|current| section.new_kind.is_none_or(|kind| is_link(kind) == is_link(current.kind)))
        else {
            return Ok(false);
        };
        let Some(bytes) = compute_old_bytes(section, current.bytes, &mut self.usage)? else {
            return Ok(false);
        };
        let Some(old_path) = &section.old_path else { return Ok(bytes.is_empty()) };

        // As in Git, a patch that doesn't change the mode preserves the file's current mode.
        let kind = section.old_kind.filter(|_| section.old_kind != section.new_kind).unwrap_or(current.kind);
        if is_link(kind) && (bytes.is_empty() || bytes.contains(&0)) {
            return Err(create_malformed_error(format_args!("the symlink {old_path:?} has no valid target")));
        }
        let removes_copy = section.is_copy && !self.is_swapped;
        let old_file = self.load_file(old_path)?;
        if removes_copy {
            return Ok(old_file.as_ref().is_some_and(|source| source.bytes == bytes));
        }
        Ok(old_file.replace(FileState { kind, bytes }).is_none())
    }
}

fn compute_old_bytes(
    section: &Section,
    current: Vec<u8>,
    usage: &mut ResourceUsage,
) -> Result<Option<Vec<u8>>> {
    match &section.body {
        Body::Text(hunks) if hunks.is_empty() => Ok(Some(current)),
        Body::Text(hunks) => {
            let is_exact_postimage =
                hunks.iter().all(Hunk::lacks_context) && matches_blob_id(&current, section.new_id);
            hunks::reverse_hunks(hunks, &current, is_exact_postimage, &mut usage.comparison_count)
        }
        Body::Binary { .. } if section.new_path.is_some() && !matches_blob_id(&current, section.new_id) => {
            Ok(None)
        }
        Body::Binary { reverse: hunk, .. } => {
            let old = binary::apply_binary_hunk(hunk, &current, &mut usage.inflated_bytes)?;
            if section.old_path.is_some() && !matches_blob_id(&old, section.old_id) {
                return Err(create_malformed_error(format_args!(
                    "its data for {:?} is damaged",
                    section.get_path()
                )));
            }
            Ok(Some(old))
        }
    }
}
