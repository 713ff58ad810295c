//! The copy of the native executable that hooks run.
//!
//! A host can tie trust to a hook's command text, and npm's global directory moves with the Node version,
//! so hooks name a copy in rewind's home. Any command upgrades the copy, but only `install` downgrades it:
//! an older build may reject the config or the store that a newer one wrote.

use std::cmp::Ordering;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::api::SetupNote;
use crate::base::error::{Error, IoResultExt, Result};
use crate::platform::{
    FileLock, FileStat, FileType, create_private_directory, create_temp_file, is_temp_path, normalize_mode,
    persist_synced, remove_file, set_file_mode, stat_path, write_atomically,
};
use crate::project::ProjectOptions;

const BIN_DIRECTORY: &str = "bin";
const MANIFEST_FILE_NAME: &str = "manifest.json";

/// Identifies the build that the copy was made from.
#[derive(Clone, Serialize, Deserialize)]
struct Manifest {
    version: String,
    /// The path that was copied.
    source: String,
    /// The copy's size and mtime. A mismatch means that it has been replaced or damaged since.
    size: u64,
    modified: SystemTime,
}

impl Manifest {
    /// Describes the running build, whose executable is `source`.
    fn from_running_build(source: &Path) -> Result<Manifest> {
        let stat = stat_path(source).with_io_context("read", source)?;
        Ok(Manifest {
            version: env!("CARGO_PKG_VERSION").into(),
            source: source.to_string_lossy().into(),
            size: stat.size,
            modified: get_source_timestamp(&stat),
        })
    }

    /// The manifest in `home`, if it matches the existing copy.
    fn read_if_valid(home: &Path) -> Option<Manifest> {
        let bytes = fs::read(home.join(BIN_DIRECTORY).join(MANIFEST_FILE_NAME)).ok()?;
        let manifest: Manifest = serde_json::from_slice(&bytes).ok()?;
        is_copy_intact(&stat_path(&get_copy_path(home)).ok()?, manifest.size, manifest.modified)
            .then_some(manifest)
    }

    /// Orders by version. Builds of one version have no order, unless `self` is a rebuild or reinstallation
    /// at the path of `other`.
    fn compare_builds(&self, other: &Manifest) -> Option<Ordering> {
        match parse_version(&self.version)?.cmp(&parse_version(&other.version)?) {
            Ordering::Equal => (self.source == other.source).then_some(Ordering::Greater),
            order => Some(order),
        }
    }
}

/// A sort key: the numeric components, then whether `version` is a release rather than a pre-release.
fn parse_version(version: &str) -> Option<(Vec<u64>, bool)> {
    let version = version.split('+').next()?;
    let numbers = version.split('-').next()?.split('.').map(|number| number.parse().ok());
    Some((numbers.collect::<Option<_>>()?, !version.contains('-')))
}

pub fn get_copy_path(home: &Path) -> PathBuf {
    home.join(BIN_DIRECTORY).join("rewind").with_extension(std::env::consts::EXE_EXTENSION)
}

/// Upgrades or repairs the hooks' copy, if `install` ever made one. Three `stat` calls when it is current.
pub fn refresh_executable(options: &ProjectOptions) -> Result<()> {
    let home = options.resolve_home()?;
    let Some(source) = &options.executable else { return Ok(()) };
    if !home.join(BIN_DIRECTORY).is_dir() || is_copy_current(source, &home) {
        return Ok(());
    }
    let _lock = lock_bin_directory(&home)?;
    let running_build = Manifest::from_running_build(source)?;
    match Manifest::read_if_valid(&home).map(|installed| running_build.compare_builds(&installed)) {
        None | Some(Some(Ordering::Greater)) => write_copy(source, &running_build, &home),
        Some(_) => Ok(()),
    }
}

/// Replaces the copy with `source`, regardless of version. Returns a note for the user if that is a downgrade.
pub fn install_copy(source: &Path, home: &Path) -> Result<Option<SetupNote>> {
    if is_copy_current(source, home) {
        return Ok(None);
    }
    create_private_directory(&home.join(BIN_DIRECTORY))?;
    let _lock = lock_bin_directory(home)?;
    let (running_build, installed) = (Manifest::from_running_build(source)?, Manifest::read_if_valid(home));
    write_copy(source, &running_build, home)?;
    let newer_build =
        installed.filter(|installed| running_build.compare_builds(installed) == Some(Ordering::Less));
    Ok(newer_build
        .map(|Manifest { version, source, .. }| SetupNote::ExecutableDowngraded { version, source }))
}

/// Describes why the copy in `home` should be replaced by `source`. A newer build than `source` is valid.
pub fn diagnose_copy(source: &Path, home: &Path) -> Option<String> {
    if is_copy_current(source, home) {
        return None;
    }
    let (copy, running_build) = (get_copy_path(home), Manifest::from_running_build(source).ok()?);
    let description = match Manifest::read_if_valid(home)
        .map(|installed| (running_build.compare_builds(&installed), installed))
    {
        Some((Some(Ordering::Less), _)) => return None,
        Some(_) if fs::read(source).ok() == fs::read(&copy).ok() => return None,
        Some((None, installed)) => format!("is a different build, from {}", installed.source),
        _ => "is missing or out of date".into(),
    };
    Some(format!("The hooks' executable, {}, {description}.", copy.display()))
}

fn is_copy_current(source: &Path, home: &Path) -> bool {
    let (Ok(source), Ok(copy)) = (stat_path(source), stat_path(&get_copy_path(home))) else { return false };
    source.is_same_file(&copy) || is_copy_intact(&copy, source.size, get_source_timestamp(&source))
}

fn is_copy_intact(copy: &FileStat, size: u64, modified: SystemTime) -> bool {
    copy.size == size
        && convert_timestamp(copy.mtime_ns) == modified
        && copy.mode & 0o100 == normalize_mode(0o700, FileType::File) & 0o100
}

/// The copy's mtime is the source's ctime, because some package managers give every release the same mtime.
fn get_source_timestamp(source: &FileStat) -> SystemTime {
    convert_timestamp(source.ctime_ns)
}

fn convert_timestamp(time_ns: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(time_ns.unsigned_abs())
}

/// Serializes updates, so that the copy and its manifest change together.
fn lock_bin_directory(home: &Path) -> Result<FileLock> {
    let path = home.join(BIN_DIRECTORY).join("lock");
    FileLock::acquire(File::create(&path).with_io_context("lock", &path)?, &path, || Ok(()))
}

/// Replaces the copy by a rename, so a hook that starts concurrently runs one complete version.
fn write_copy(source: &Path, manifest: &Manifest, home: &Path) -> Result<()> {
    let (directory, copy) = (home.join(BIN_DIRECTORY), get_copy_path(home));
    let mut source_file = File::open(source).with_io_context("read", source)?;
    // Windows can't delete a running executable, so an earlier replacement may have left one.
    let entries = fs::read_dir(&directory).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|path| is_temp_path(path)).for_each(|path| drop(remove_file(&path)));
    let (mut file, path) = create_temp_file(&directory)?.into_parts();
    let size = io::copy(&mut source_file, &mut file).with_io_context("write", &copy)?;
    // The mtime is read back, because the file system may round it.
    let modified = set_file_mode(&file, 0o700)
        .and_then(|()| file.set_modified(manifest.modified))
        .and_then(|()| file.metadata()?.modified())
        .with_io_context("write", &copy)?;
    // Linux won't run a file that is open for writing, so it is renamed while open read-only.
    drop(file);
    let file = File::open(&path).with_io_context("write", &copy)?;
    persist_synced(tempfile::NamedTempFile::from_parts(file, path), &copy)?;
    let manifest = Manifest { size, modified, ..manifest.clone() };
    write_atomically(
        &directory.join(MANIFEST_FILE_NAME),
        &serde_json::to_vec(&manifest).map_err(Error::from_internal_failure)?,
    )
}
