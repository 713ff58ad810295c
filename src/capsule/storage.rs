//! The directory of saved capsules. It is shared with Pi Harness's Git Time Capsule plugin, so names, modes
//! and limits are that plugin's.

use std::ffi::OsString;
use std::fs;
use std::io::{ErrorKind, Read};
use std::path::PathBuf;

use super::CapturedPatch;
use crate::api::capsule::{CapsuleEntry, CapsuleListing, CapsuleSaved};
use crate::base::error::{Error, ErrorCode, IoResultExt, Result, ignore_not_found};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::git::patch::{MAX_PATCH_BYTES, count_files, create_size_limit_error};
use crate::platform::{
    FileLock, create_private_directory, open_no_follow, sync_file, sync_path, write_temp_file,
};

pub const MAX_CAPSULES: usize = 256;
pub const MAX_ENTRIES: usize = 4096;
pub(super) const SUFFIX: &str = ".patch";
const MAX_NAME_BYTES: usize = 255;

pub struct CapsuleStore {
    directory: PathBuf,
}

struct DirectoryScan {
    /// Includes the entries that are not capsules.
    entry_count: usize,
    capsules: Vec<CapsuleEntry>,
}

impl CapsuleStore {
    pub fn from_directory(directory: impl Into<PathBuf>) -> Self {
        CapsuleStore { directory: directory.into() }
    }

    /// Validates a captured patch and publishes it under a new name.
    pub fn save_capsule(
        &self,
        captured: CapturedPatch,
        operation: &OperationContext,
    ) -> Result<CapsuleSaved> {
        let timestamp = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%3fZ");
        self.save_with_name(format!("{timestamp}-{:08x}{SUFFIX}", fastrand::u32(..)), captured, operation)
    }

    fn save_with_name(
        &self,
        name: String,
        captured: CapturedPatch,
        operation: &OperationContext,
    ) -> Result<CapsuleSaved> {
        let files = count_files(&captured.patch)?;
        operation.check_cancelled()?;
        if !self.check_directory_exists()? {
            create_private_directory(&self.directory)?;
        }
        // Without the lock, two concurrent saves could both pass the limit checks.
        let _lock = FileLock::acquire_directory(&self.directory, || operation.check_cancelled())?;
        let DirectoryScan { entry_count, capsules } = self.scan_directory()?;
        if entry_count >= MAX_ENTRIES {
            return Err(create_entry_limit_error());
        }
        if capsules.len() >= MAX_CAPSULES {
            return Err(create_capsule_limit_error());
        }
        let path = self.directory.join(&name);
        let temp_file = write_temp_file(&path, &captured.patch)?;
        sync_file(temp_file.as_file()).with_io_context("sync", &path)?;
        operation.check_cancelled()?;
        temp_file.persist_noclobber(&path).with_io_context("write", &path)?;
        if let Err(error) = sync_path(&self.directory) {
            fs::remove_file(&path).with_io_context("remove", &path)?;
            return Err(error);
        }
        let (id, bytes) = (extract_id(&name).into(), captured.patch.len() as i64);
        let (staged, untracked) = Default::default();
        Ok(CapsuleSaved { name, id, label: None, bytes, files, skipped: captured.skipped, staged, untracked })
    }

    /// Newest first.
    pub fn list_capsules(&self) -> Result<CapsuleListing> {
        let mut capsules =
            if self.check_directory_exists()? { self.scan_directory()?.capsules } else { Vec::new() };
        capsules.sort_unstable_by(|left, right| right.name.cmp(&left.name));
        Ok(CapsuleListing { capsules })
    }

    pub fn read_capsule(&self, name: &str) -> Result<Vec<u8>> {
        let (path, size) = self.locate_capsule(name)?;
        if size > MAX_PATCH_BYTES as u64 {
            return Err(create_size_limit_error());
        }
        let file = open_no_follow(&path).with_io_context("read", &path)?;
        let mut patch = Vec::with_capacity(size as usize);
        file.take(MAX_PATCH_BYTES as u64 + 1).read_to_end(&mut patch).with_io_context("read", &path)?;
        if patch.len() > MAX_PATCH_BYTES { Err(create_size_limit_error()) } else { Ok(patch) }
    }

    pub fn delete_capsule(&self, name: &str) -> Result<CapsuleEntry> {
        let (path, size) = self.locate_capsule(name)?;
        fs::remove_file(&path).with_io_context("delete", &path)?;
        Ok(CapsuleEntry { name: name.into(), bytes: size as i64, ..CapsuleEntry::default() })
    }

    /// Fails if the path exists and isn't a directory.
    fn check_directory_exists(&self) -> Result<bool> {
        match ignore_not_found(fs::symlink_metadata(&self.directory))
            .with_io_context("read", &self.directory)?
        {
            Some(metadata) if !metadata.is_dir() => Err(Error::new(
                ErrorCode::Capsule,
                format!("The capsule store {} is a symlink or a file.", self.directory.display()),
                Hint::ReplaceWithDirectory,
            )),
            metadata => Ok(metadata.is_some()),
        }
    }

    fn scan_directory(&self) -> Result<DirectoryScan> {
        let (mut entry_count, mut capsules) = (0, Vec::new());
        for entry in fs::read_dir(&self.directory).with_io_context("read", &self.directory)? {
            let entry = entry.with_io_context("read", &self.directory)?;
            entry_count += 1;
            if entry_count > MAX_ENTRIES {
                return Err(create_entry_limit_error());
            }
            let name =
                OsString::into_string(entry.file_name()).ok().filter(|name| validate_name(name).is_ok());
            if let Some(name) = name
                && let Some(metadata) =
                    ignore_not_found(entry.metadata()).with_io_context("read", entry.path())?
                && metadata.is_file()
            {
                capsules.push(CapsuleEntry { name, bytes: metadata.len() as i64, ..CapsuleEntry::default() });
            }
        }
        Ok(DirectoryScan { entry_count, capsules })
    }

    fn locate_capsule(&self, name: &str) -> Result<(PathBuf, u64)> {
        validate_name(name)?;
        self.check_directory_exists()?;
        let path = self.directory.join(name);
        let hint = Hint::SelectListedCapsule;
        match fs::symlink_metadata(&path) {
            Ok(metadata) if metadata.is_file() => Ok((path, metadata.len())),
            Ok(_) => {
                Err(Error::new(ErrorCode::Capsule, format!("Capsule {name} isn't a regular file."), hint))
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Error::new(ErrorCode::NotFound, format!("There is no capsule named {name}."), hint))
            }
            Err(error) => Err(Error::from_io("read", &path, error)),
        }
    }
}

/// The random part of a generated `name`. Any other name is its own id.
pub(super) fn extract_id(name: &str) -> &str {
    let random_part = name.strip_suffix(SUFFIX).and_then(|stem| stem.rsplit_once('-')).map(|(_, id)| id);
    random_part.filter(|id| id.len() == 8 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).unwrap_or(name)
}

/// Rejects a name that could escape the directory, or that has invisible characters.
pub(super) fn validate_name(name: &str) -> Result<()> {
    use unicode_properties::{GeneralCategory::Format, UnicodeGeneralCategory};
    let is_unsafe = |character: char| {
        character == '/'
            || character == '\\'
            || character.is_control()
            || character.general_category() == Format
    };
    if name.ends_with(SUFFIX)
        && name.len() <= MAX_NAME_BYTES
        && name.trim() == name
        && !name.contains(is_unsafe)
    {
        return Ok(());
    }
    let message = format!("Invalid capsule name {name:?}.");
    Err(Error::new(ErrorCode::Usage, message, Hint::UseValidCapsuleName))
}

fn create_capsule_limit_error() -> Error {
    let message = format!("The capsule store is full: its limit is {MAX_CAPSULES} capsules.");
    Error::new(ErrorCode::Limit, message, Hint::DeleteCapsules)
}

fn create_entry_limit_error() -> Error {
    let message = format!("The capsule store has reached its limit of {MAX_ENTRIES} directory entries.");
    Error::new(ErrorCode::Limit, message, Hint::ClearCapsuleDirectory)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATCH: &[u8] = b"diff --git a/f b/f\nold mode 100644\nnew mode 100755\n";

    fn save_capsule(store: &CapsuleStore, patch: &[u8]) -> Result<CapsuleSaved> {
        let captured = CapturedPatch { patch: patch.into(), skipped: Vec::new() };
        store.save_with_name("one.patch".into(), captured, &OperationContext::default())
    }

    #[test]
    fn invalid_patch_creates_no_file() {
        let home = tempfile::tempdir().unwrap();
        assert_eq!(
            save_capsule(&CapsuleStore::from_directory(home.path().join("capsules")), b"junk")
                .unwrap_err()
                .code,
            ErrorCode::Capsule
        );
        assert_eq!(fs::read_dir(home.path()).unwrap().count(), 0);
    }

    #[test]
    fn existing_file_is_not_overwritten() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("one.patch"), "existing").unwrap();
        assert!(save_capsule(&CapsuleStore::from_directory(directory.path()), PATCH).is_err());
        assert_eq!(fs::read(directory.path().join("one.patch")).unwrap(), b"existing");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}
