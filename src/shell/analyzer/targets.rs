//! The file operations that the commands of every dialect reduce to.

use std::path::{Path, PathBuf};

use super::argument::{Argument, Extent};
use super::paths::{is_null_device, is_separator};
use super::{Analyzer, MAX_LIST_LENGTH};
use crate::shell::analysis::{Dialect, Effect, Target};

const MAX_TARGET_COUNT: usize = 32_768;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TransferKind {
    Move,
    Copy,
    Link,
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub kind: TransferKind,
    /// Whether the destination is the new parent or the new path, if an option says so.
    pub is_into_directory: Option<bool>,
}

impl Analyzer<'_> {
    pub fn add_targets(&mut self, arguments: &[Argument], effect: Effect) {
        // If earlier commands removed a glob's matches, its own text is the name of a new file.
        let may_create = matches!(effect, Effect::Overwrite | Effect::Create) && self.has_effects();
        if arguments.is_empty() || may_create && arguments.iter().any(|argument| argument.pattern.is_some()) {
            self.mark_unknown();
        }
        for argument in self.expand_globs(arguments) {
            if let Some(target) = self.create_target(&argument, effect) {
                self.push_target(target);
            }
        }
    }

    pub fn add_target(&mut self, argument: &Argument, effect: Effect) {
        self.add_targets(std::slice::from_ref(argument), effect);
    }

    fn create_target(&mut self, argument: &Argument, effect: Effect) -> Option<Target> {
        if argument.as_literal().is_some_and(|text| is_null_device(text, self.dialect)) {
            return None;
        }
        let Some((path, is_guess)) = self.resolve_path(argument) else {
            self.mark_unknown();
            return None;
        };
        // A condition may have tested the variable after its value was copied to another.
        let variable = argument.unset_variable.as_ref().and_then(|name| self.scope.variables.get(name));
        let is_guess =
            is_guess || variable.is_some_and(|variable| variable.values.iter().any(|value| value.is_unknown));
        let effect = match (effect, argument.extent) {
            (_, Extent::Exact) | (Effect::DeleteTree, Extent::Children) => effect,
            (Effect::DeleteTree | Effect::Unlink, Extent::Descendants) => Effect::DeleteTree,
            (Effect::Overwrite | Effect::OverwriteMatches, _) => Effect::OverwriteMatches,
            (Effect::Create, _) => {
                self.mark_unknown();
                return None;
            }
            _ => Effect::DeleteMatches,
        };
        let last_component = argument.text.rsplit(|c| is_separator(c, self.dialect)).next();
        let names_destination = self.dialect == Dialect::Bash || argument.extent != Extent::Exact;
        Some(Target {
            path,
            effect,
            follows_symlink: matches!(effect, Effect::Overwrite | Effect::OverwriteMatches)
                || names_destination && matches!(last_component, Some("" | "." | "..")),
            is_guess: is_guess || self.is_guessing || self.scope.is_unreachable || self.scope.may_have_jumped,
            wildcard_directory: argument.wildcard_directory.clone(),
            unset_variable: argument.unset_variable.clone(),
        })
    }

    fn push_target(&mut self, target: Target) {
        // On Windows, joining the name `C:` gives a relative path.
        if self.analysis.targets.len() >= MAX_TARGET_COUNT || !target.path.is_absolute() {
            return self.mark_unknown();
        }
        self.analysis.has_unknown_effects |= target.is_guess || target.unset_variable.is_some();
        if matches!(target.effect, Effect::DeleteTree | Effect::Unlink | Effect::Move) {
            self.created_directories.retain(|directory| !directory.starts_with(&target.path));
        }
        // After `mv a b` or `ln -s a b`, a write to `b` destroys the content that is now at `a`.
        let mut path = target.path.clone();
        for (alias, original) in self.aliases.iter().rev().filter(|_| target.effect != Effect::Create) {
            if let Ok(suffix) = path.strip_prefix(alias)
                && (target.follows_symlink || path != *alias)
            {
                let is_pattern = suffix.to_string_lossy().contains(['*', '?', '[']);
                let effect = if is_pattern { Effect::OverwriteMatches } else { target.effect };
                path = original.components().chain(suffix.components().filter(|_| !is_pattern)).collect();
                let wildcard_directory = None;
                self.analysis.targets.push(Target {
                    path: path.clone(),
                    effect,
                    wildcard_directory,
                    is_guess: true,
                    ..target.clone()
                });
                self.analysis.has_unknown_effects = true;
            }
        }
        self.analysis.targets.push(target);
    }

    pub fn add_alias(&mut self, alias: PathBuf, original: PathBuf) {
        if self.aliases.len() < MAX_LIST_LENGTH {
            self.aliases.push((alias, original));
        }
    }

    /// `mkdir -p`.
    pub fn create_directories(&mut self, arguments: &[Argument]) {
        self.add_targets(arguments, Effect::Create);
        for argument in arguments {
            let Some(target) = self.create_target(argument, Effect::Create) else { continue };
            for path in target.path.ancestors().take(MAX_LIST_LENGTH) {
                let is_missing = path.symlink_metadata().is_err();
                if is_missing {
                    self.push_target(Target { path: path.into(), ..target.clone() });
                }
                if (is_missing || path.is_dir()) && self.created_directories.len() < MAX_LIST_LENGTH {
                    self.created_directories.insert(path.into());
                }
            }
        }
    }

    /// Adds the effects of moving, copying or linking `sources` to `destination`.
    pub fn add_transfer(&mut self, sources: &[Argument], destination: &Argument, transfer: Transfer) {
        // Earlier commands can reduce the matches of a glob to one.
        let is_count_certain = !self.has_effects();
        let sources = self.expand_globs(sources);
        if transfer.kind == TransferKind::Move {
            self.add_targets(&sources, Effect::Move);
        }
        let Some(base) = self.create_target(destination, Effect::Create) else { return };
        let is_directory = match transfer.is_into_directory {
            None if sources.len() > 1 && is_count_certain => Some(true),
            None => self.predict_directory(&base.path),
            is_directory => is_directory,
        };
        if sources.is_empty() || !base.path.exists() && is_directory == Some(true) {
            self.push_target(base.clone());
        }
        for source in &sources {
            let source_path = self.resolve_path(source).filter(|_| source.extent == Extent::Exact);
            let source_path = source_path.map(|(path, _)| path);
            if is_directory != Some(true) {
                self.add_destination(source_path.as_deref(), base.clone(), transfer);
            }
            if !is_directory.unwrap_or_else(|| base.path.is_dir()) {
                continue;
            }
            let last_component =
                source.text.trim_end_matches('/').rsplit(|c| is_separator(c, self.dialect)).next();
            let name = match &source.raw_path {
                Some(path) => path.file_name(),
                None if self.dialect == Dialect::Bash => last_component.map(AsRef::as_ref),
                None => source_path.as_deref().and_then(Path::file_name),
            };
            // An unmatched glob may match once earlier commands have run.
            match name.filter(|_| {
                source_path.as_ref().is_some_and(|path| !source.text.contains(['*', '?']) || path.exists())
            }) {
                Some(name) => {
                    let path =
                        if name == "." || name == ".." { base.path.clone() } else { base.path.join(name) };
                    let target = Target { path, is_guess: base.is_guess || source.is_guess, ..base.clone() };
                    self.add_destination(source_path.as_deref(), target, transfer);
                }
                None => self.push_target(Target {
                    effect: Effect::OverwriteMatches,
                    follows_symlink: true,
                    ..base.clone()
                }),
            }
        }
    }

    fn add_destination(&mut self, source: Option<&Path>, target: Target, transfer: Transfer) {
        let is_copy = transfer.kind == TransferKind::Copy;
        let effect = match transfer.kind {
            _ if target.path.symlink_metadata().is_err() && !self.is_alias(&target.path) => Effect::Create,
            TransferKind::Copy if target.path.is_dir() => Effect::OverwriteMatches,
            TransferKind::Copy => Effect::Overwrite,
            TransferKind::Move | TransferKind::Link => Effect::Unlink,
        };
        // `cp -r source/. ~` affects only the names that `source` has, unless an earlier command adds more.
        if effect == Effect::OverwriteMatches
            && let Some(source) = source.filter(|source| source.is_dir() && !self.may_have_changed(source))
            && let Some(names) = self.list_directory(source).filter(|names| !names.is_empty())
        {
            for name in names {
                let child = Target { path: target.path.join(&name), ..target.clone() };
                self.add_destination(None, child, transfer);
            }
            return;
        }
        let path = target.path.clone();
        let follows_symlink = is_copy && effect != Effect::Create;
        self.push_target(Target { effect, follows_symlink, wildcard_directory: None, ..target });
        if let Some(source) = source.filter(|source| !is_copy || source.is_symlink()) {
            self.add_alias(path, source.into());
        }
    }

    fn is_alias(&self, path: &Path) -> bool {
        self.aliases.iter().any(|(alias, _)| path.starts_with(alias))
    }

    fn may_have_changed(&self, path: &Path) -> bool {
        self.analysis.has_unknown_effects
            || self
                .analysis
                .targets
                .iter()
                .any(|target| target.path.starts_with(path) || path.starts_with(&target.path))
    }
}
