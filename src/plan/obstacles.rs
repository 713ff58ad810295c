//! Detects paths that the operating system won't allow to be renamed, so that a restore can skip them.

use std::path::Path;

use bstr::BString;

use crate::diff::tree_diff::PathChange;
use crate::model::repo_path;
use crate::platform::{Directory, RenameObstacle, has_foreign_owner};

#[derive(Default)]
pub struct ObstacleProbe {
    /// Caches the last parent directory for its other entries. The inner `None` means that it can't be
    /// opened.
    parent: Option<(BString, Option<ParentDirectory>)>,
}

struct ParentDirectory {
    directory: Directory,
    obstacle: Option<RenameObstacle>,
    /// It has the sticky bit and belongs to another user, so only an entry's owner can rename the entry.
    is_restricted: bool,
}

const STICKY_BIT: u16 = 0o1000;

impl ObstacleProbe {
    pub fn find_obstacle(&mut self, root: &Path, change: &PathChange) -> Option<RenameObstacle> {
        let (parent_path, name) = repo_path::split_parent(&change.path);
        let is_cached = self.parent.as_ref().is_some_and(|(cached_path, parent)| match parent {
            Some(_) => cached_path == parent_path,
            // If a directory can't be opened, neither can its descendants.
            None => repo_path::is_within(parent_path, cached_path),
        });
        if !is_cached {
            let directory = Directory::open(root).and_then(|root| root.open_relative(parent_path)).ok();
            let parent = directory.map(|directory| ParentDirectory {
                obstacle: directory.find_write_obstacle(),
                is_restricted: directory
                    .stat_self()
                    .is_ok_and(|stat| stat.mode & STICKY_BIT != 0 && has_foreign_owner(&stat)),
                directory,
            });
            self.parent = Some((parent_path.into(), parent));
        }
        let parent = self.parent.as_ref()?.1.as_ref()?;
        let entry_obstacle = change.before.and_then(|_| parent.directory.find_rename_obstacle(name));
        let owner_obstacle = ((change.is_directory_mode_change() || parent.is_restricted)
            && parent.directory.stat_entry(name).is_ok_and(|stat| has_foreign_owner(&stat)))
        .then_some(RenameObstacle::ForeignOwner);
        if change.is_directory_mode_change() {
            // A `chmod` renames nothing.
            return entry_obstacle
                .filter(|obstacle| *obstacle == RenameObstacle::Immutable)
                .or(owner_obstacle);
        }
        entry_obstacle.or(parent.obstacle).or(owner_obstacle)
    }
}
