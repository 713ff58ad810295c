//! Reflinks: copies that share their source's blocks until either file is written.

use std::fs::File;
use std::io;
use std::path::Path;

use super::file::open_parent;
use super::os;

/// Creates `destination` as a reflink of `source`. Fails, and creates nothing, if `destination` exists, is
/// on another file system, or the file system has no reflinks.
pub fn clone_file(source: &File, destination: &Path) -> io::Result<()> {
    let (parent, name) = open_parent(destination)?;
    os::clone_file_at(source, &parent, name)
}
