//! The locations that are never preserved: temporary files, caches, and what the user has forgotten.

use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::platform::{ENVIRONMENT_PATHS, bytes_to_path, canonicalize_path};
use crate::store::StoreRegistry;
use crate::worktree::coverage::is_generated;

/// Besides `TMPDIR`. The user's home may be inside one of them.
const TEMPORARY_DIRECTORIES: [&str; 7] = ["/tmp", "/var/tmp", "/var/cache", "/dev", "/proc", "/sys", "/run"];
/// Where Linux desktops mount removable disks.
const REMOVABLE_MEDIA_DIRECTORY: &str = "/run/media";
/// In the user's home: caches, and where hosts' edit tools routinely write plans and memory.
const HOME_CACHE_DIRECTORIES: [&str; 25] = [
    ".cache",
    ".npm",
    ".bun/install/cache",
    ".cargo/git",
    ".cargo/registry",
    ".local/share/pnpm/store",
    ".m2/repository",
    ".nuget/packages",
    ".rustup/toolchains",
    "AppData/Local/Temp",
    "AppData/Local/npm-cache",
    "AppData/Local/pip/Cache",
    "AppData/Local/pnpm/store",
    "Library/Caches",
    "Library/Developer/Xcode/DerivedData",
    "go/pkg/mod",
    ".claude/plans",
    ".claude/projects",
    ".copilot/session-state",
    ".cursor/plans",
    ".gemini/tmp",
    ".local/share/opencode/plans",
    ".qwen/plans",
    ".qwen/projects",
    ".qwen/tmp",
];

/// Every path is resolved.
pub struct CaptureScope {
    pub root: PathBuf,
    pub(super) rewind_home: PathBuf,
    user_home: Option<PathBuf>,
    temporary_directories: Vec<PathBuf>,
    cache_directories: Vec<PathBuf>,
}

impl CaptureScope {
    pub fn new(root: &Path, rewind_home: &Path, user_home: Option<&Path>) -> CaptureScope {
        let user_home = user_home.and_then(|home| canonicalize_path(home).ok());
        // On Windows they are relative to the current drive, and `C:\dev` often has the user's projects.
        let temporary_paths = TEMPORARY_DIRECTORIES.iter().map(Path::new).filter(|path| path.is_absolute());
        let temporary_paths = temporary_paths.chain([&*ENVIRONMENT_PATHS.temporary]);
        CaptureScope {
            root: root.into(),
            rewind_home: rewind_home.into(),
            temporary_directories: temporary_paths.filter_map(|path| canonicalize_path(path).ok()).collect(),
            cache_directories: (user_home.iter())
                .flat_map(|home| HOME_CACHE_DIRECTORIES.map(|name| home.join(name)))
                .chain([rewind_home.into()])
                .collect(),
            user_home,
        }
    }

    /// Whether `path` is outside the project, and neither temporary nor in a cache or dependency directory.
    pub fn is_external(&self, path: &Path) -> bool {
        let is_temporary = self.temporary_directories.iter().any(|directory| path.starts_with(directory))
            && !path.starts_with(REMOVABLE_MEDIA_DIRECTORY)
            && self.user_home.as_ref().is_none_or(|home| !path.starts_with(home));
        let is_cache = |directory: &Path| {
            self.is_cache_directory(directory)
                || directory.file_name().is_some_and(|name| is_generated(name.as_encoded_bytes()))
        };
        !path.starts_with(&self.root)
            && !is_temporary
            && !path.ancestors().take_while(|ancestor| !self.root.starts_with(ancestor)).any(is_cache)
    }

    pub(super) fn is_cache_directory(&self, path: &Path) -> bool {
        self.cache_directories.iter().any(|directory| directory == path)
    }

    /// The absolute paths that `forget` has erased in any project.
    pub(super) fn list_forgotten_paths(&self) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for store in StoreRegistry::new(&self.rewind_home).list_stores()? {
            let Ok(Some(metadata)) = store.read_metadata() else { continue };
            let forgotten = metadata.forgotten.iter().chain(&metadata.forgotten_external);
            paths.extend(forgotten.map(|path| store.root.join(bytes_to_path(path))));
        }
        Ok(paths)
    }
}
