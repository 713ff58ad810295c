//! Mode bits, user ids and ACLs.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::process::{getegid, geteuid};
use tempfile::TempDir;

use crate::platform::types::{FileOwner, FileType};

const PRIVATE_FILE_MODE: u32 = 0o600;
const PRIVATE_DIRECTORY_MODE: u32 = 0o700;

pub fn normalize_mode(mode: u16, _kind: FileType) -> u16 {
    mode
}

pub fn set_file_mode(file: &File, mode: u16) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(mode.into()))
}

pub fn set_path_mode(path: &Path, mode: u16) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode.into()))
}

/// The effective user id.
pub fn get_user_id() -> u32 {
    geteuid().as_raw()
}

pub fn get_effective_owner() -> FileOwner {
    FileOwner { user_id: get_user_id(), group_id: getegid().as_raw() }
}

pub fn build_private_open_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(PRIVATE_FILE_MODE);
    options
}

pub fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(PRIVATE_DIRECTORY_MODE).recursive(true).create(path)
}

pub fn create_private_temp_directory(parent: &Path, prefix: &str) -> io::Result<TempDir> {
    let permissions = Permissions::from_mode(PRIVATE_DIRECTORY_MODE);
    tempfile::Builder::new().prefix(prefix).permissions(permissions).tempdir_in(parent)
}

/// Gives `replacement` the owner of the file at `path`, which has `metadata`. Returns false if renaming it
/// to `path` would lose that owner, an ACL or a hard link.
pub fn prepare_replacement(replacement: &File, path: &Path, metadata: &Metadata) -> bool {
    let has_acl = rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0u8; 0]).is_ok();
    metadata.nlink() <= 1
        && !has_acl
        && fchown(replacement, Some(metadata.uid()), Some(metadata.gid())).is_ok()
}
