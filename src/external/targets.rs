//! Turns a tool call into the existing paths that it may destroy.

use std::path::{Path, PathBuf};

use crate::base::error::catch_panic;
use crate::model::event::Event;
use crate::platform::{FileStat, FileType, IS_CASE_INSENSITIVE, canonicalize_path, stat_path_no_follow};
use crate::shell::{Analysis, Context, Effect, Target, analyze_command};

pub struct ResolvedTarget<'a> {
    pub target: &'a Target,
    /// The entry that the effect applies to. None of its ancestors is a symlink.
    pub path: PathBuf,
    pub stat: FileStat,
}

impl ResolvedTarget<'_> {
    pub fn is_directory(&self) -> bool {
        self.stat.kind == FileType::Directory
    }

    /// Whether it certainly deletes a whole directory or its contents. Nothing else is ever denied.
    pub fn is_recursive_deletion(&self) -> bool {
        let Target { effect, is_guess, wildcard_directory, .. } = self.target;
        *effect == Effect::DeleteTree && !is_guess && (self.is_directory() || wildcard_directory.is_some())
    }

    pub(super) fn includes_descendants(&self) -> bool {
        !matches!(self.target.effect, Effect::Unlink | Effect::Overwrite)
    }
}

/// What the tool of `event` may do. Relative paths start at `directory`.
pub fn analyze_event(event: &Event, directory: &Path) -> Analysis {
    let analyze_tool = || {
        let directory = std::path::absolute(directory).ok()?;
        let Some(command) = &event.command else {
            let create_target = |path| Target {
                path: directory.join(path),
                effect: Effect::Overwrite,
                follows_symlink: true,
                is_guess: false,
                wildcard_directory: None,
                unset_variable: None,
            };
            let targets = event.paths.iter().map(create_target).collect();
            return Some(Analysis { targets, has_unknown_effects: event.paths.is_empty() });
        };
        // Events are recorded in a hook or worker process, which has the host's environment and never changes it.
        let get_variable =
            |name: &str| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        let context = Context {
            directory: &directory.join(&command.directory).components().collect::<PathBuf>(),
            is_directory_guess: command.is_directory_guess,
            get_variable: &get_variable,
        };
        Some(analyze_command(&command.source, command.dialect, &context))
    };
    let analysis = catch_panic(|| Ok(analyze_tool())).ok().flatten();
    analysis.unwrap_or(Analysis { targets: Vec::new(), has_unknown_effects: true })
}

/// The targets that exist and can lose content.
pub fn resolve_targets(analysis: &Analysis) -> Vec<ResolvedTarget<'_>> {
    // The matches of a glob share their parent.
    let mut last_parent: Option<(&Path, Option<PathBuf>)> = None;
    let mut resolved_targets = Vec::new();
    for target in analysis.targets.iter().filter(|target| target.effect != Effect::Create) {
        let path = match target.path.parent().zip(target.path.file_name()) {
            Some((parent, name)) if !target.follows_symlink => {
                last_parent.take_if(|(path, _)| *path != parent);
                let (_, real_parent) =
                    last_parent.get_or_insert_with(|| (parent, canonicalize_path(parent).ok()));
                let path = real_parent.as_ref().map(|parent| parent.join(name));
                // `name` may be in another case, or an 8.3 alias.
                match path {
                    Some(path) if IS_CASE_INSENSITIVE && !path.is_symlink() => canonicalize_path(path).ok(),
                    path => path,
                }
            }
            _ => canonicalize_path(&target.path).ok(),
        };
        resolved_targets.extend(
            path.and_then(|path| {
                Some(ResolvedTarget { target, stat: stat_path_no_follow(&path).ok()?, path })
            }),
        );
    }
    resolved_targets
}
