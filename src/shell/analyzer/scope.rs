//! The shell's state at one point of a script.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use super::argument::Argument;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Variable {
    /// One element for a scalar, and none after `unset`.
    pub values: Rc<[Argument]>,
    pub is_exported: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub directory: PathBuf,
    pub is_directory_guess: bool,
    /// The stack of `pushd`, with each entry's `is_directory_guess`.
    pub directory_stack: Vec<(PathBuf, bool)>,
    /// The variables that the script set. `@` holds the positional parameters.
    pub variables: Rc<BTreeMap<String, Variable>>,
    /// Whether a variable that isn't set may have a value, as after `source`, or can't expand, as after `set -u`.
    pub has_unknown_variables: bool,
    pub exports_all: bool,
    pub exits_on_error: bool,
    pub globs_dotfiles: bool,
    pub is_glob_disabled: bool,
    /// Whether this point is not expected to be reached, as after `exit`. Its targets are guesses.
    pub is_unreachable: bool,
    /// Whether `break`, `continue` or `return` may have skipped this point. Its targets are guesses.
    pub may_have_jumped: bool,
}

impl Scope {
    pub fn to_unreachable(&self) -> Scope {
        Scope { is_unreachable: true, ..self.clone() }
    }

    /// The state after either of two branches. Where they differ, the value is a guess.
    pub fn merge(self, mut later: Scope) -> Scope {
        if self.is_unreachable != later.is_unreachable {
            return if self.is_unreachable { later } else { self };
        }
        later.is_directory_guess |= self.is_directory_guess;
        if self.directory != later.directory {
            later.is_directory_guess = true;
            // A directory that doesn't exist yet has nothing to preserve.
            if !later.directory.is_dir() {
                later.directory = self.directory;
            }
        }
        if self.directory_stack != later.directory_stack {
            later.directory_stack.clear();
        }
        later.may_have_jumped |= self.may_have_jumped;
        later.has_unknown_variables |= self.has_unknown_variables;
        if !Rc::ptr_eq(&self.variables, &later.variables) {
            let mut merged = BTreeMap::new();
            for (name, variable) in self.variables.iter().chain(later.variables.iter()) {
                let mut variable = variable.clone();
                if self.variables.get(name) != later.variables.get(name) {
                    variable.values = to_guesses(&variable.values).into();
                }
                merged.insert(name.clone(), variable);
            }
            later.variables = merged.into();
        }
        later
    }
}

/// An empty value becomes unknown, because `/` is no useful guess for `"$name"/`.
pub fn to_guesses(values: &[Argument]) -> Vec<Argument> {
    if values.iter().all(|value| value.text.is_empty()) {
        return vec![Argument::new_unknown()];
    }
    values.iter().map(|value| Argument { is_guess: true, ..value.clone() }).collect()
}

/// The states after a command, by its exit status.
pub struct Outcome {
    pub success: Scope,
    pub failure: Scope,
}

impl Outcome {
    pub fn new(scope: &Scope) -> Outcome {
        Outcome { success: scope.clone(), failure: scope.clone() }
    }

    pub fn merge(self) -> Scope {
        self.failure.merge(self.success)
    }

    pub fn negate(self) -> Outcome {
        Outcome { success: self.failure, failure: self.success }
    }
}
