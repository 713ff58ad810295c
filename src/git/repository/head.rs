//! Reads HEAD of the project's Git repository, so that a plan can warn if it has moved.

use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use git2::{Repository, RepositoryOpenFlags};

use super::discover::{read_common_directory, resolve_git_file};
use super::register_ignored_extensions;
use crate::base::warning::{GitHead, PlanWarning, Warning};
use crate::model::record::Head;
use crate::platform::bytes_to_path;

/// The target of the `HEAD` file in a repository that stores its refs in a reftable.
const REFTABLE_PLACEHOLDER: &[u8] = b"refs/heads/.invalid";

/// Reads HEAD's branch and commit from the ref files, without running Git.
pub fn read_head(work_tree: &Path) -> Option<Head> {
    let mut git_directory = work_tree.join(".git");
    let head = read_ref_file(&git_directory.join("HEAD")).or_else(|| {
        git_directory = resolve_git_file(work_tree).ok()?;
        read_ref_file(&git_directory.join("HEAD"))
    })?;
    let Some(ref_name) = head.strip_prefix(b"ref: ") else {
        return Some(Head { branch: None, commit: parse_commit_id(&head) });
    };
    if ref_name == REFTABLE_PLACEHOLDER {
        return read_reftable_head(&git_directory);
    }
    let branch = ref_name
        .strip_prefix(b"refs/heads/")
        .filter(|branch| !branch.starts_with(b".") && !branch.contains_str(".."))?;
    let common_directory = read_common_directory(&git_directory).unwrap_or(git_directory);
    let target = read_ref_file(&common_directory.join(bytes_to_path(ref_name)))
        .or_else(|| find_packed_ref(&common_directory, ref_name));
    Some(Head {
        branch: Some(branch.to_str_lossy().into_owned()),
        commit: target.and_then(|target| parse_commit_id(&target)),
    })
}

fn read_ref_file(path: &Path) -> Option<Vec<u8>> {
    fs::read(path).ok().map(|content| content.trim_end().to_vec())
}

fn find_packed_ref(common_directory: &Path, ref_name: &[u8]) -> Option<Vec<u8>> {
    let packed_refs = fs::read(common_directory.join("packed-refs")).ok()?;
    let id_end = packed_refs.find([b" ", ref_name, b"\n"].concat())?;
    packed_refs[..id_end].rsplit_str("\n").next().map(<[u8]>::to_vec)
}

fn parse_commit_id(text: &[u8]) -> Option<String> {
    text.iter().all(u8::is_ascii_hexdigit).then(|| text.to_str_lossy().into_owned())
}

/// Initializes libgit2, which `read_head` avoids for the other repositories.
fn read_reftable_head(git_directory: &Path) -> Option<Head> {
    register_ignored_extensions();
    // `open_bare` would give a linked worktree the main worktree's HEAD.
    let flags = RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
    let repository = Repository::open_ext(git_directory, flags, None::<&Path>).ok()?;
    let head = repository.find_reference("HEAD").ok()?;
    let branch = head.symbolic_target_bytes().and_then(|name| name.strip_prefix(b"refs/heads/"));
    Some(Head {
        branch: branch.map(|branch| branch.to_str_lossy().into_owned()),
        commit: head.resolve().ok().and_then(|reference| reference.target()).map(|id| id.to_string()),
    })
}

/// A warning if `current` differs from `previous` in its branch or commit.
pub fn describe_head_change(previous: &Head, current: &Head) -> Option<Warning> {
    let [from, to] =
        [previous, current].map(|head| GitHead { branch: head.branch.clone(), commit: head.commit.clone() });
    if from.branch != to.branch {
        Some(PlanWarning::BranchSwitched { from, to }.into())
    } else {
        (from.commit != to.commit).then(|| PlanWarning::HeadMoved { from, to }.into())
    }
}
