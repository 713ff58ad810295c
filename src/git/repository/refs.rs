//! Reads and writes refs and the stash through libgit2, which takes Git's locks and supports both ref formats.

mod reflog;
mod staged;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use git2::{Oid, Repository, RepositoryOpenFlags};

use super::register_ignored_extensions;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;

pub use reflog::{ReflogEntry, Reflogs};
pub use staged::StagedFile;

pub const HEAD: &str = "HEAD";
pub const STASH_REF: &str = "refs/stash";
pub const BRANCH_PREFIX: &str = "refs/heads/";
pub const TAG_PREFIX: &str = "refs/tags/";
const REFLOG_MESSAGE: &str = "rewind: restore";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RefTarget {
    Direct(Oid),
    Symbolic(String),
}

impl RefTarget {
    /// Parses the content of a loose ref file.
    pub fn parse(text: &str) -> Option<RefTarget> {
        match text.trim_end().strip_prefix("ref: ") {
            Some(name) => Some(RefTarget::Symbolic(name.into())),
            None => parse_object_id(text.trim_end()).map(RefTarget::Direct),
        }
    }

    pub fn get_id(&self) -> Option<Oid> {
        if let RefTarget::Direct(id) = self { Some(*id) } else { None }
    }

    pub fn get_symbolic_name(&self) -> Option<&str> {
        if let RefTarget::Symbolic(name) = self { Some(name) } else { None }
    }
}

fn parse_object_id(text: &str) -> Option<Oid> {
    Oid::from_bytes(&hex::decode(text).ok()?).ok()
}

/// One entry of the reflog of `STASH_REF`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StashEntry {
    pub id: Oid,
    pub message: String,
}

impl StashEntry {
    /// Parses `<old id> <new id> <committer>\t<message>`.
    pub fn parse(line: &str) -> Option<StashEntry> {
        let (header, message) = line.split_once('\t').unwrap_or((line, ""));
        Some(StashEntry { id: parse_object_id(header.split(' ').nth(1)?)?, message: message.into() })
    }
}

#[derive(Clone, Debug, Default)]
pub struct RefState {
    /// By full name, without `HEAD`, `STASH_REF` and names that aren't UTF-8.
    pub refs: BTreeMap<String, RefTarget>,
    pub head: Option<RefTarget>,
    /// Oldest first.
    pub stash: Vec<StashEntry>,
}

impl RefState {
    pub fn has_stash_entry(&self, id: Oid) -> bool {
        self.stash.iter().any(|entry| entry.id == id)
    }
}

pub struct RefDatabase(Repository);

fn convert_error(error: git2::Error) -> Error {
    let message = format!("Can't access Git's refs: {}.", error.message().trim_end_matches([' ', ':', '.']));
    Error::new(ErrorCode::Git, message, Hint::CheckGitRepository).with_source(error)
}

fn get_ref_target(reference: &git2::Reference) -> Option<RefTarget> {
    match reference.symbolic_target_bytes() {
        Some(name) => Some(RefTarget::Symbolic(str::from_utf8(name).ok()?.into())),
        None => reference.target().map(RefTarget::Direct),
    }
}

impl RefDatabase {
    /// For a linked worktree's `git_directory`, `HEAD` is that worktree's.
    pub fn open(git_directory: &Path) -> Result<RefDatabase> {
        register_ignored_extensions();
        // `open_bare` doesn't follow `commondir`, but unlike `open_ext` it accepts any owner.
        let flags =
            RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
        let repository = match git_directory.join("commondir").exists() {
            true => Repository::open_ext(git_directory, flags, None::<&Path>),
            false => Repository::open_bare(git_directory),
        };
        repository.map(RefDatabase).map_err(convert_error)
    }

    pub fn read_head(&self) -> Option<RefTarget> {
        get_ref_target(&self.0.find_reference(HEAD).ok()?)
    }

    pub fn read_state(&self) -> Result<RefState> {
        let mut state = RefState { head: self.read_head(), ..RefState::default() };
        for reference in self.0.references().map_err(convert_error)? {
            let reference = reference.map_err(convert_error)?;
            if let (Ok(name), Some(target)) =
                (str::from_utf8(reference.name_bytes()), get_ref_target(&reference))
            {
                state.refs.insert(name.into(), target);
            }
        }
        // Reading a reflog that doesn't exist would create its file.
        if let Some(stash_target) = state.refs.remove(STASH_REF)
            && self.0.reference_has_log(STASH_REF).map_err(convert_error)?
        {
            let reflog = self.0.reflog(STASH_REF).map_err(convert_error)?;
            state.stash.extend(reflog.iter().rev().map(|entry| StashEntry {
                id: entry.id_new(),
                message: String::from_utf8_lossy(entry.message_bytes().unwrap_or_default()).into(),
            }));
            // A kill between appending to the reflog and moving the ref leaves one entry too many.
            if let [.., previous, newest] = &state.stash[..]
                && stash_target.get_id().is_some_and(|id| id == previous.id && id != newest.id)
            {
                state.stash.pop();
            }
        }
        Ok(state)
    }

    /// The branches that are checked out in a worktree whose Git directory isn't `own_directory`.
    pub fn list_other_checkouts(&self, own_directory: &Path) -> BTreeSet<String> {
        let common_directory = self.0.commondir();
        let linked = fs::read_dir(common_directory.join("worktrees")).into_iter().flatten().flatten();
        let own_directory = own_directory.canonicalize().ok();
        linked
            .map(|entry| entry.path())
            .chain([common_directory.into()])
            .filter(|directory| directory.canonicalize().ok() != own_directory)
            .filter_map(|directory| {
                RefDatabase::open(&directory).ok()?.read_head()?.get_symbolic_name().map(String::from)
            })
            .collect()
    }

    pub fn has_object(&self, id: Oid) -> bool {
        self.0.odb().is_ok_and(|objects| objects.exists(id))
    }

    /// Whether the commit `id` exists and one of its parents doesn't.
    pub fn is_history_truncated(&self, id: &str) -> bool {
        let commit = parse_object_id(id).and_then(|id| self.0.find_commit(id).ok());
        commit.is_some_and(|commit| commit.parent_ids().any(|parent| !self.has_object(parent)))
    }

    /// Whether the object `id` exists and is one of `tips` or an ancestor of one.
    pub fn is_reachable(&self, id: Oid, tips: &[Oid]) -> bool {
        let is_ancestor = || {
            let mut walk = self.0.revwalk().ok()?;
            walk.push(id).ok()?;
            // A tip that isn't a commit has no ancestors.
            tips.iter().for_each(|tip| drop(walk.hide(*tip)));
            Some(walk.next().is_none())
        };
        self.has_object(id) && (tips.contains(&id) || is_ancestor() == Some(true))
    }

    /// A `target` of `None` deletes the ref.
    pub fn write_ref(&self, name: &str, target: Option<&RefTarget>) -> Result<()> {
        match target {
            Some(RefTarget::Direct(id)) => self.0.reference(name, *id, true, REFLOG_MESSAGE).map(drop),
            Some(RefTarget::Symbolic(target)) => {
                self.0.reference_symbolic(name, target, true, REFLOG_MESSAGE).map(drop)
            }
            None => self.0.find_reference(name).and_then(|mut reference| reference.delete()),
        }
        .map_err(convert_error)
    }

    /// Replaces the stash with `entries`, which are oldest first.
    pub fn write_stash(&self, entries: &[StashEntry]) -> Result<()> {
        let Some(newest) = entries.last() else { return self.write_ref(STASH_REF, None) };
        let write_reflog = || {
            let commits = entries.iter().map(|entry| self.0.find_commit(entry.id));
            let commits = commits.collect::<std::result::Result<Vec<_>, _>>()?;
            self.0.reference(STASH_REF, newest.id, true, &newest.message)?;
            let mut reflog = self.0.reflog(STASH_REF)?;
            while !reflog.is_empty() {
                reflog.remove(0, false)?;
            }
            for (entry, commit) in entries.iter().zip(&commits) {
                reflog.append(entry.id, &commit.committer(), Some(&entry.message))?;
            }
            reflog.write()
        };
        write_reflog().map_err(convert_error)
    }
}
