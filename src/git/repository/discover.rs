//! Locates work trees and their Git directories. The only parser of `.git` files and `commondir`.
//!
//! Hooks call these functions, so they don't initialize libgit2. See gitrepository-layout(5).

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use crate::model::repo_path::split_parent;
use crate::platform::{Directory, bytes_to_path, canonicalize_path, open_nonblocking};

const MAX_PATH_FILE_BYTES: usize = 8192;

/// Limits an upward search to the directories below the user's home directory and its ancestors.
pub struct SearchCeiling {
    user_home: Option<PathBuf>,
}

impl SearchCeiling {
    pub fn new(user_home: Option<&Path>) -> SearchCeiling {
        SearchCeiling { user_home: user_home.and_then(|home| canonicalize_path(home).ok()) }
    }

    pub fn is_home(&self, directory: &Path) -> bool {
        self.user_home.as_deref() == Some(directory)
    }

    pub fn is_home_or_ancestor(&self, directory: &Path) -> bool {
        directory.parent().is_none()
            || self.user_home.as_ref().is_some_and(|home| home.starts_with(directory))
    }

    /// `directory` and its ancestors below the ceiling, nearest first.
    pub fn iter_ancestors<'a>(&self, directory: &'a Path) -> impl Iterator<Item = &'a Path> {
        directory.ancestors().take_while(|ancestor| !self.is_home_or_ancestor(ancestor))
    }

    /// The root of the nearest work tree that contains `directory`.
    pub fn find_work_tree<'a>(&self, directory: &'a Path) -> Option<&'a Path> {
        self.iter_ancestors(directory).find(|ancestor| is_work_tree(ancestor))
    }
}

/// Whether `directory` is the root of a work tree. An empty `.git`, which sandboxes create, doesn't count.
pub fn is_work_tree(directory: &Path) -> bool {
    let dot_git = directory.join(".git");
    fs::metadata(&dot_git).is_ok_and(|metadata| {
        if metadata.is_dir() { dot_git.join("HEAD").exists() } else { metadata.len() > 0 }
    })
}

/// The `gitdir:` path in the `.git` file of `work_tree`. It is absolute, or relative to `work_tree`.
pub fn read_git_file(work_tree: &Directory) -> io::Result<BString> {
    parse_git_file(work_tree.open_file_following_symlinks(b".git")?)
}

/// The Git directory that the `.git` file of `work_tree` names. Fails if `.git` is a directory.
pub fn resolve_git_file(work_tree: &Path) -> io::Result<PathBuf> {
    let git_directory = parse_git_file(open_nonblocking(&work_tree.join(".git"))?)?;
    Ok(work_tree.join(bytes_to_path(&git_directory)))
}

/// `.git`, or the directory that it names if it is a file.
pub fn find_git_directory(work_tree: &Path) -> io::Result<PathBuf> {
    let dot_git = work_tree.join(".git");
    if dot_git.is_file() { resolve_git_file(work_tree) } else { Ok(dot_git) }
}

/// The directory that the `commondir` file of `git_directory` names. Only a linked worktree has that file.
pub fn read_common_directory(git_directory: &Path) -> Option<PathBuf> {
    let path = open_nonblocking(&git_directory.join("commondir")).and_then(read_path_file).ok()?;
    Some(git_directory.join(bytes_to_path(&path)))
}

/// The canonical Git directory that `work_tree` shares with the other worktrees of its repository.
pub fn find_common_directory(work_tree: &Path) -> Option<PathBuf> {
    let mut directory = work_tree.join(".git");
    if directory.is_file() {
        directory = resolve_git_file(work_tree).ok()?;
        directory = read_common_directory(&directory).unwrap_or(directory);
    }
    canonicalize_path(directory).ok()
}

/// Whether `directory` is the root of a linked worktree whose Git directory exists. A submodule isn't one.
pub fn is_linked_worktree(directory: &Path) -> bool {
    resolve_git_file(directory).is_ok_and(|git_directory| git_directory.join("commondir").exists())
}

/// Whether `git_directory` has the form `$GIT_COMMON_DIR/worktrees/<id>`. Makes no system call.
pub fn is_worktree_git_directory(git_directory: &[u8]) -> bool {
    split_parent(split_parent(git_directory).0).1 == b"worktrees"
}

fn parse_git_file(file: File) -> io::Result<BString> {
    let content = read_path_file(file)?;
    let invalid_format = || io::Error::new(ErrorKind::InvalidData, "the file doesn't start with `gitdir: `");
    Ok(content.strip_prefix(b"gitdir: ").ok_or_else(invalid_format)?.into())
}

/// Like Git, strips only line terminators: a path may end in a space.
fn read_path_file(file: File) -> io::Result<BString> {
    let mut content = Vec::with_capacity(MAX_PATH_FILE_BYTES);
    file.take(MAX_PATH_FILE_BYTES as u64).read_to_end(&mut content)?;
    Ok(content.trim_end_with(|character| matches!(character, '\n' | '\r')).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_file_and_commondir_are_resolved() {
        let temp_directory = tempfile::tempdir().unwrap();
        let root = canonicalize_path(temp_directory.path()).unwrap();
        // Windows drops a trailing space.
        let pointer = if cfg!(windows) { "main/worktrees/name" } else { "main/worktrees/name " };
        let (work_tree, git_directory) = (root.join("linked"), root.join(pointer));
        for directory in [&work_tree, &git_directory] {
            fs::create_dir_all(directory).unwrap();
        }
        fs::write(work_tree.join(".git"), format!("gitdir: ../{pointer}\r\n")).unwrap();
        assert_eq!(read_git_file(&Directory::open(&work_tree).unwrap()).unwrap(), format!("../{pointer}"));
        assert_eq!(find_common_directory(&work_tree), Some(git_directory.clone()));
        assert!(!is_linked_worktree(&work_tree));

        fs::write(git_directory.join("commondir"), "../..\n").unwrap();
        assert_eq!(find_common_directory(&work_tree), Some(root.join("main")));
        assert!(is_linked_worktree(&work_tree));

        fs::write(work_tree.join(".git"), "text").unwrap();
        assert_eq!(find_git_directory(&work_tree).unwrap_err().kind(), ErrorKind::InvalidData);
    }
}
