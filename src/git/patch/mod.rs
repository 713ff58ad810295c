//! The patch format of `git diff --binary`.

pub mod binary;
pub mod diff_cost;
mod hunks;
mod parse;
pub mod quote;
pub mod reverse;
pub mod write;

use std::collections::BTreeSet;

use git2::{ObjectFormat, ObjectType, Oid};

use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;

pub const MAX_PATCH_BYTES: usize = 8 << 20;

/// The old and new path of every section of `patch`.
pub fn list_patch_paths(patch: &[u8]) -> Result<Vec<bstr::BString>> {
    Ok(parse::parse_patch(patch)?
        .into_iter()
        .flat_map(|section| [section.old_path, section.new_path])
        .flatten()
        .collect())
}

/// The display paths of the files that `patch` creates, excluding changes of type.
pub fn list_created_paths(patch: &[u8]) -> Result<BTreeSet<String>> {
    let sections = parse::parse_patch(patch)?;
    let old_paths: BTreeSet<_> = sections.iter().filter_map(|section| section.old_path.as_ref()).collect();
    let new_paths = sections.iter().filter_map(|section| section.new_path.as_ref());
    Ok(new_paths.filter(|path| !old_paths.contains(path)).map(ToString::to_string).collect())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatchFileKind {
    Plain,
    Executable,
    Link,
}

impl PatchFileKind {
    const ALL: [PatchFileKind; 3] = [PatchFileKind::Plain, PatchFileKind::Executable, PatchFileKind::Link];

    fn get_git_mode(self) -> &'static str {
        match self {
            PatchFileKind::Plain => "100644",
            PatchFileKind::Executable => "100755",
            PatchFileKind::Link => "120000",
        }
    }
}

/// The kind and content of a file. For a symlink, `bytes` is its target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileState {
    pub kind: PatchFileKind,
    pub bytes: Vec<u8>,
}

/// Counts the files that `patch` changes. Fails if it is malformed or has an unsafe path.
pub fn count_files(patch: &[u8]) -> Result<u32> {
    let sections = parse::parse_patch(patch)?;
    Ok(sections.iter().map(parse::Section::get_path).collect::<BTreeSet<_>>().len() as u32)
}

pub fn hash_blob(bytes: &[u8], format: ObjectFormat) -> Oid {
    Oid::hash_object_ext(ObjectType::Blob, bytes, format).expect("hashing a buffer doesn't fail")
}

/// Whether `id`, in hex and possibly abbreviated, is the SHA-1 or SHA-256 blob id of `bytes`.
pub fn matches_blob_id(bytes: &[u8], id: &[u8]) -> bool {
    let matches = |format| hash_blob(bytes, format).to_string().as_bytes().starts_with(id);
    !id.is_empty() && [ObjectFormat::Sha1, ObjectFormat::Sha256].into_iter().any(matches)
}

pub fn create_size_limit_error() -> Error {
    Error::new(ErrorCode::Limit, "The capsule is larger than the limit of 8 MiB.", Hint::ReduceCapsuleSize)
}
