//! An abstract interpreter that collects a command's targets. Each dialect and utility adds methods to it.

pub mod argument;
mod directory;
mod glob;
pub mod paths;
pub mod scope;
pub mod targets;

use std::collections::{BTreeMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use brush_parser::ast::FunctionBody;

use self::argument::Argument;
use self::scope::{Outcome, Scope, Variable, to_guesses};
use super::analysis::{Analysis, Context, Dialect};
use super::limits::MAX_SOURCE_BYTES;
use super::programs::contains_word;

/// Nested scripts, substitutions, wrappers, function calls and compound commands.
const MAX_DEPTH: usize = 24;
/// Commands, counting each iteration of a loop.
const MAX_STEP_COUNT: usize = 4096;
/// The elements of one list: a loop's values, an array or a brace expansion.
pub const MAX_LIST_LENGTH: usize = 256;
/// The results of all expansions, which can grow exponentially.
const MAX_EXPANDED_BYTES: usize = 512 << 10;
const TIMEOUT: Duration = Duration::from_millis(500);

/// Exporting these can't make a read-only program write or run another program.
const HARMLESS_VARIABLES: &str = "LANG LANGUAGE TZ TERM COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR CI \
    GIT_OPTIONAL_LOCKS GIT_TERMINAL_PROMPT";

/// Never executes any part of `source`. What can't be parsed or exceeds a limit has unknown effects.
pub fn analyze_command(source: &str, dialect: Dialect, context: &Context) -> Analysis {
    let mut analyzer = Analyzer {
        get_environment_variable: context.get_variable,
        analysis: Analysis::default(),
        scope: Scope {
            directory: context.directory.into(),
            is_directory_guess: context.is_directory_guess,
            ..Scope::default()
        },
        dialect: Dialect::Bash,
        is_guessing: false,
        is_in_loop: false,
        unset_count: 0,
        functions: BTreeMap::new(),
        traps: Vec::new(),
        created_directories: HashSet::new(),
        aliases: Vec::new(),
        depth: 0,
        step_count: 0,
        entry_count: 0,
        expanded_bytes: 0,
        start_time: Instant::now(),
    };
    if let Err(panic) =
        catch_unwind(AssertUnwindSafe(|| analyzer.run_script(&Argument::new(source), dialect)))
    {
        if cfg!(any(test, feature = "fuzzing")) {
            resume_unwind(panic);
        }
        return Analysis { targets: Vec::new(), has_unknown_effects: true };
    }
    let mut seen = HashSet::new();
    analyzer.analysis.targets.retain(|target| seen.insert(target.clone()));
    analyzer.analysis
}

/// The lines or objects that a command writes to a pipe, if they are known.
pub type Stream = Option<Vec<Argument>>;

pub struct Analyzer<'a> {
    get_environment_variable: &'a dyn Fn(&str) -> Option<String>,
    analysis: Analysis,
    pub scope: Scope,
    pub dialect: Dialect,
    /// Whether every target that is added now is a guess.
    pub is_guessing: bool,
    /// In a loop, a condition is a filter, so the targets of its branches are guesses.
    pub is_in_loop: bool,
    /// How many unset variables have been expanded.
    pub unset_count: usize,
    pub functions: BTreeMap<String, Rc<FunctionBody>>,
    pub traps: Vec<Argument>,
    created_directories: HashSet<PathBuf>,
    /// Each path that the command moved or linked to, with the path that it had before the command.
    aliases: Vec<(PathBuf, PathBuf)>,
    depth: usize,
    step_count: usize,
    /// How many directory entries have been read.
    entry_count: usize,
    expanded_bytes: usize,
    start_time: Instant,
}

impl Analyzer<'_> {
    pub fn mark_unknown(&mut self) {
        self.analysis.has_unknown_effects = true;
    }

    /// For code that wasn't analyzed and may have set any variable.
    pub fn mark_unknown_code(&mut self) {
        self.mark_unknown();
        self.scope.has_unknown_variables = true;
    }

    pub fn has_effects(&self) -> bool {
        !self.analysis.is_read_only()
    }

    /// Runs one step, or returns `None` if that exceeds a limit.
    pub fn run_nested<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.step_count += 1;
        if self.depth >= MAX_DEPTH || self.step_count > MAX_STEP_COUNT || self.start_time.elapsed() > TIMEOUT
        {
            self.mark_unknown_code();
            return None;
        }
        self.depth += 1;
        let result = run(self);
        self.depth -= 1;
        Some(result)
    }

    /// Returns `values`, or one unknown value once expansions exceed `MAX_EXPANDED_BYTES`.
    pub fn limit_expansion(&mut self, values: Vec<Argument>) -> Vec<Argument> {
        self.expanded_bytes += values.iter().map(|value| value.text.len() + 16).sum::<usize>();
        if self.expanded_bytes <= MAX_EXPANDED_BYTES {
            return values;
        }
        self.mark_unknown();
        vec![Argument::new_unknown()]
    }

    pub fn run_in_subshell<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        let scope = self.scope.clone();
        let result = run(self);
        self.scope = scope;
        result
    }

    pub fn run_as_guess<T>(&mut self, is_guess: bool, run: impl FnOnce(&mut Self) -> T) -> T {
        let was_guessing = self.is_guessing;
        self.is_guessing |= is_guess;
        let result = run(self);
        self.is_guessing = was_guessing;
        result
    }

    /// Runs code that may be skipped.
    pub fn run_branch(&mut self, run: impl FnOnce(&mut Self)) {
        let before = self.scope.clone();
        self.run_as_guess(self.is_in_loop, run);
        self.scope = before.merge(std::mem::take(&mut self.scope));
    }

    /// Runs the right side of `&&`, or of `||` unless `is_and`.
    pub fn run_after(
        &mut self,
        left: Outcome,
        is_and: bool,
        run: impl FnOnce(&mut Self) -> Outcome,
    ) -> Outcome {
        let (taken, skipped) =
            if is_and { (left.success, left.failure) } else { (left.failure, left.success) };
        self.scope = taken;
        let Outcome { success, failure } = self.run_as_guess(self.is_in_loop, run);
        if is_and {
            Outcome { success, failure: skipped.merge(failure) }
        } else {
            Outcome { success: skipped.merge(success), failure }
        }
    }

    /// Runs a loop's body once for each of `values`, or once with an unknown value if there are too many.
    pub fn run_loop(&mut self, name: &str, values: &[Argument], mut run_body: impl FnMut(&mut Self)) {
        let mut values = self.expand_globs(values);
        if values.is_empty() || values.len() > MAX_LIST_LENGTH {
            values = vec![Argument::new_unknown()];
        }
        let was_in_loop = std::mem::replace(&mut self.is_in_loop, true);
        let may_have_jumped = self.scope.may_have_jumped;
        for value in values {
            let before = self.scope.clone();
            self.set_variable(name, vec![value]);
            run_body(self);
            if self.scope.may_have_jumped {
                self.scope = before.merge(std::mem::take(&mut self.scope));
            }
        }
        (self.is_in_loop, self.scope.may_have_jumped) = (was_in_loop, may_have_jumped);
    }

    /// Runs `source` in the current scope.
    pub fn run_script(&mut self, source: &Argument, dialect: Dialect) {
        // bash's parser has its own limit, which excludes here-documents.
        let is_within_limit = |text: &&str| dialect == Dialect::Bash || text.len() <= MAX_SOURCE_BYTES;
        let Some(text) = source.as_literal().filter(is_within_limit) else {
            return self.mark_unknown_code();
        };
        let outer_dialect = std::mem::replace(&mut self.dialect, dialect);
        self.run_as_guess(source.is_guess, |analyzer| {
            analyzer.run_nested(|analyzer| match dialect {
                Dialect::Bash => analyzer.run_bash(text),
                Dialect::PowerShell => analyzer.run_powershell(text),
                Dialect::Cmd => analyzer.run_cmd(text),
            })
        });
        self.dialect = outer_dialect;
    }

    /// Runs `source` in a new shell process, which inherits only the directory and the exported variables.
    pub fn run_child_shell(&mut self, source: &Argument, dialect: Dialect, set_up: impl FnOnce(&mut Self)) {
        let mut variables = (*self.scope.variables).clone();
        variables.retain(|_, variable| variable.is_exported);
        let child = Scope {
            directory: self.scope.directory.clone(),
            variables: variables.into(),
            is_directory_guess: self.scope.is_directory_guess,
            has_unknown_variables: self.scope.has_unknown_variables,
            is_unreachable: self.scope.is_unreachable,
            may_have_jumped: self.scope.may_have_jumped,
            ..Scope::default()
        };
        self.run_in_subshell(|analyzer| {
            analyzer.scope = child;
            set_up(analyzer);
            analyzer.run_script(source, dialect);
        });
    }

    /// Returns `None` if `name` is set neither in the command nor in the environment.
    pub fn get_variable(&self, name: &str) -> Option<Vec<Argument>> {
        if let Some(variable) = self.scope.variables.get(name) {
            return (!variable.values.is_empty()).then(|| variable.values.to_vec());
        }
        (self.get_environment_variable)(name).map(|value| vec![Argument::new(value)])
    }

    /// The value of a variable for which `get_variable` returned `None`.
    pub fn expand_unset_variable(&mut self, name: &str) -> Argument {
        if self.scope.has_unknown_variables {
            return Argument::new_unknown();
        }
        self.unset_count += 1;
        Argument { unset_variable: Some(name.into()), ..Argument::default() }
    }

    pub fn set_variable(&mut self, name: &str, values: Vec<Argument>) {
        let is_exported = match self.scope.variables.get(name) {
            Some(variable) => variable.is_exported,
            None => (self.get_environment_variable)(name).is_some(),
        };
        self.store_variable(name, values, is_exported || self.scope.exports_all);
    }

    pub fn store_variable(&mut self, name: &str, mut values: Vec<Argument>, is_exported: bool) {
        let is_harmless = contains_word(HARMLESS_VARIABLES, name)
            || name.starts_with("LC_")
            || name == "IFS"
            || name.ends_with("PAGER")
                && matches!(values.first().and_then(Argument::as_literal), Some("" | "cat"));
        // zsh ties `path` to `PATH`.
        if is_exported && !is_harmless || contains_word("PATH path CDPATH GLOBIGNORE", name) {
            self.mark_unknown();
        }
        if values.len() > MAX_LIST_LENGTH {
            values = vec![Argument::new_unknown()];
        }
        Rc::make_mut(&mut self.scope.variables)
            .insert(name.into(), Variable { values: values.into(), is_exported });
    }

    /// Records that a condition depends on `name`, so the code after it may not run with the current value.
    pub fn mark_tested(&mut self, name: &str, is_comparison: bool) {
        let values = self.get_variable(name).unwrap_or_default();
        let stored = self.scope.variables.get(name);
        if values.iter().all(|value| value.text.is_empty()) || is_comparison && stored.is_some() {
            let is_exported = stored.is_some_and(|variable| variable.is_exported);
            let variable = Variable { values: to_guesses(&values).into(), is_exported };
            Rc::make_mut(&mut self.scope.variables).insert(name.into(), variable);
        }
    }

    pub fn get_home_directory(&self) -> Argument {
        let is_native = cfg!(windows) && self.dialect != Dialect::Bash;
        let names = if is_native { ["USERPROFILE", "HOME"] } else { ["HOME", "USERPROFILE"] };
        names.iter().find_map(|name| self.get_variable(name)?.pop()).unwrap_or_else(Argument::new_unknown)
    }
}
