//! Denies a recursive deletion that couldn't be undone.

use std::path::Path;

use super::targets::ResolvedTarget;
use crate::base::denial::{Denial, DenialCause};
use crate::platform::{canonicalize_path, stat_path};

pub fn create_denial(resolved: &ResolvedTarget, path: &Path, cause: DenialCause) -> Denial {
    Denial { path: path.display().to_string(), cause, unset_variable: resolved.target.unset_variable.clone() }
}

/// Whether `directory` is the existing `path` or an ancestor of it. Identities are compared, because a file system
/// may ignore case, and a directory may be mounted twice.
fn contains_path(directory: &Path, path: &Path) -> bool {
    let Ok(stat) = stat_path(directory) else { return false };
    path.ancestors().any(|ancestor| stat_path(ancestor).is_ok_and(|ancestor| ancestor.is_same_file(&stat)))
}

/// Denies the deletion of either home, or of a drive's root. It needs neither a project nor a store.
pub fn check_homes(
    targets: &[ResolvedTarget],
    user_home: Option<&Path>,
    rewind_home: Option<&Path>,
) -> Option<Denial> {
    let mut deletions = targets.iter().filter(|resolved| resolved.is_recursive_deletion()).peekable();
    deletions.peek()?;
    let [user_home, rewind_home] = [user_home, rewind_home].map(|home| canonicalize_path(home?).ok());
    let mut last_wildcard_directory = None;
    deletions.find_map(|resolved| {
        let wildcard_directory = resolved.target.wildcard_directory.as_deref();
        let is_new =
            std::mem::replace(&mut last_wildcard_directory, wildcard_directory) != wildcard_directory;
        let directory = resolved.is_directory().then_some(resolved.path.as_path());
        let mut emptied_directories = wildcard_directory.filter(|_| is_new).into_iter().chain(directory);
        if let Some(home) = &user_home
            && let Some(path) = emptied_directories.clone().find(|path| contains_path(path, home))
        {
            return Some(create_denial(resolved, path, DenialCause::UserHome));
        }
        if let Some(path) = emptied_directories.find(|path| path.parent().is_none()) {
            return Some(create_denial(resolved, path, DenialCause::DriveRoot));
        }
        // `DIR/*` doesn't match a hidden directory, so only the matches count here.
        let home = rewind_home.as_ref()?;
        let path = directory.filter(|path| contains_path(path, home) || contains_path(home, path))?;
        Some(create_denial(resolved, path, DenialCause::RewindHome))
    })
}
