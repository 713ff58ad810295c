//! The working directory, and paths relative to it.

use std::path::{Path, PathBuf};

use super::Analyzer;
use super::argument::Argument;
use super::paths::{convert_path, normalize_path};
use super::scope::Outcome;
use crate::shell::analysis::{Dialect, Effect};

impl Analyzer<'_> {
    /// Returns the absolute path, and whether it is a guess.
    pub fn resolve_path(&self, argument: &Argument) -> Option<(PathBuf, bool)> {
        self.resolve_path_as(argument, !cfg!(windows) && self.dialect == Dialect::Bash)
    }

    fn resolve_path_as(&self, argument: &Argument, is_physical: bool) -> Option<(PathBuf, bool)> {
        if argument.is_unknown || argument.text.is_empty() || argument.text.contains('\0') {
            return None;
        }
        let text = convert_path(&argument.text, self.dialect, cfg!(windows));
        let mut path = PathBuf::from(&*text);
        // `C:` is the working directory of that drive.
        let is_drive =
            self.dialect != Dialect::Bash && argument.text.len() == 2 && argument.text.ends_with(':');
        if is_drive && self.scope.directory.starts_with(&path) {
            path = ".".into();
        }
        let is_guess = argument.is_guess || !path.has_root() && self.scope.is_directory_guess;
        if cfg!(windows)
            && self.dialect == Dialect::Bash
            && let Ok(suffix) = path.strip_prefix("/tmp")
        {
            // Git Bash mounts `%TEMP%` there.
            path = Path::new(self.get_variable("TEMP")?.first()?.as_literal()?).join(suffix);
        }
        let path = argument.raw_path.clone().unwrap_or_else(|| self.scope.directory.join(path));
        let normalized = normalize_path(&path, is_physical);
        // A system call fails on `missing/../name`.
        let is_invalid =
            is_physical && normalized != path && !path.is_symlink() && !path.exists() && normalized.exists();
        path.is_absolute().then_some((normalized, is_guess || is_invalid))
    }

    pub fn get_directory(&self) -> Argument {
        let directory = self.scope.directory.to_str().map_or_else(Argument::new_unknown, Argument::new);
        Argument { is_guess: self.scope.is_directory_guess, ..directory }
    }

    /// Whether `path` is a directory at this point of the script, or `None` if earlier commands may decide that.
    pub fn predict_directory(&self, path: &Path) -> Option<bool> {
        let is_directory = path.is_dir();
        let last_change = self.analysis.targets.iter().rfind(|target| match target.effect {
            Effect::DeleteTree | Effect::Move => path.starts_with(&target.path),
            Effect::Unlink => path.starts_with(&target.path) && (!is_directory || target.path.is_symlink()),
            Effect::Create | Effect::OverwriteMatches | Effect::ReplaceTracked => {
                !is_directory && path.starts_with(&target.path)
            }
            Effect::Overwrite | Effect::DeleteMatches => false,
        });
        match last_change {
            _ if self.created_directories.contains(path) => Some(true),
            None if is_directory || !self.analysis.has_unknown_effects => Some(is_directory),
            _ => None,
        }
    }

    /// `cd`. A script that ignores its failure goes on in the previous directory.
    pub fn change_directory(&mut self, argument: &Argument) -> Outcome {
        let before = self.scope.clone();
        let resolved = match self.expand_globs(std::slice::from_ref(argument)).as_slice() {
            [argument] if argument.as_literal().is_some() => self.resolve_path_as(argument, false),
            _ => None,
        };
        let Some((path, is_guess)) = resolved else {
            self.scope.is_directory_guess |= argument.as_literal() != Some("");
            return Outcome::new(&self.scope);
        };
        let is_directory = self.predict_directory(&path).filter(|is_directory| *is_directory || !is_guess);
        let previous = self.get_directory();
        self.store_variable("OLDPWD", vec![previous], false);
        (self.scope.directory, self.scope.is_directory_guess) = (path, is_guess);
        let outcome = match is_directory {
            Some(true) => Outcome { success: self.scope.clone(), failure: before.to_unreachable() },
            Some(false) => Outcome { success: self.scope.to_unreachable(), failure: before },
            None => Outcome { success: self.scope.clone(), failure: before },
        };
        self.scope = outcome.failure.clone().merge(outcome.success.clone());
        outcome
    }

    /// The option of `env -C` or `git -C`, after whose failure nothing runs.
    pub fn enter_directory(&mut self, argument: &Argument) {
        self.scope = self.change_directory(argument).success;
    }

    pub fn push_directory(&mut self, argument: &Argument) -> Outcome {
        let entry = (self.scope.directory.clone(), self.scope.is_directory_guess);
        let mut outcome = self.change_directory(argument);
        outcome.success.directory_stack.push(entry);
        outcome
    }

    pub fn pop_directory(&mut self) -> Outcome {
        match self.scope.directory_stack.pop() {
            Some(entry) => (self.scope.directory, self.scope.is_directory_guess) = entry,
            None => self.scope.is_directory_guess = true,
        }
        Outcome::new(&self.scope)
    }
}
