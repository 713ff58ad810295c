//! The commands that change the shell's own state.

use std::rc::Rc;

use crate::shell::analyzer::argument::Argument;
use crate::shell::analyzer::scope::Outcome;
use crate::shell::analyzer::{Analyzer, Stream};
use crate::shell::programs::contains_word;

pub const DECLARATIONS: &str = "export declare typeset local readonly";

impl Analyzer<'_> {
    /// Runs a function, builtin or program. `command` isn't empty.
    pub(super) fn run_shell_command(&mut self, command: &[Argument], input: Stream) -> (Outcome, Stream) {
        let (name, arguments) = (command[0].as_literal().unwrap_or_default(), &command[1..]);
        let is_option = |argument: &&Argument| argument.text.len() > 1 && argument.text.starts_with('-');
        let mut operands = arguments.iter().filter(|argument| !is_option(argument));
        let has_flag =
            |letter: char| arguments.iter().filter(is_option).any(|option| option.text.contains(letter));
        match name {
            _ if self.functions.contains_key(name) => self.call_function(name, arguments),
            "builtin" | "command"
                if arguments
                    .first()
                    .is_some_and(|first| contains_word("cd pushd popd source .", &first.text)) =>
            {
                return self.run_shell_command(arguments, input);
            }
            "cd" | "chdir" => {
                let mut directory = match operands.next() {
                    None => self.get_home_directory(),
                    Some(operand) if operand.text == "-" => {
                        let previous =
                            self.scope.variables.get("OLDPWD").and_then(|variable| variable.values.first());
                        previous.cloned().unwrap_or_else(Argument::new_unknown)
                    }
                    Some(operand) => operand.clone(),
                };
                directory.is_guess |= operands.next().is_some() || has_flag('P');
                return (self.change_directory(&directory), None);
            }
            "pushd" => {
                let directory = operands.next().filter(|operand| !operand.text.starts_with('+'));
                return (self.push_directory(directory.unwrap_or(&Argument::new_unknown())), None);
            }
            "popd" => return (self.pop_directory(), None),
            "true" | "false" => {
                let outcome = Outcome { success: self.scope.clone(), failure: self.scope.to_unreachable() };
                return (if name == "true" { outcome } else { outcome.negate() }, None);
            }
            "exit" => self.scope.is_unreachable = true,
            "return" | "break" | "continue" => self.scope.may_have_jumped = true,
            "set" => self.set_options(arguments),
            "shopt" => {
                if arguments.iter().any(|argument| argument.text == "dotglob") {
                    self.scope.globs_dotfiles = has_flag('s');
                }
                if !operands.all(|option| contains_word("dotglob nullglob globstar extglob", &option.text)) {
                    self.mark_unknown();
                }
            }
            "shift" => self.store_variable("@", vec![Argument::new_unknown()], false),
            "unset" => operands.for_each(|operand| self.set_variable(&operand.text, Vec::new())),
            "read" | "mapfile" | "readarray" | "getopts" => {
                if name != "read" {
                    self.mark_unknown();
                }
                operands.for_each(|operand| self.set_variable(&operand.text, vec![Argument::new_unknown()]));
            }
            "printf" if arguments.first().is_some_and(|first| first.text.starts_with("-v")) => {
                self.mark_unknown_code()
            }
            "let" => arguments.iter().for_each(|argument| self.run_arithmetic(&argument.text)),
            _ if contains_word(DECLARATIONS, name) => {
                for operand in operands {
                    self.declare_variable(operand, name == "export" || has_flag('x'));
                }
                // These attributes change what an assignment stores.
                if "nilu".chars().any(has_flag) {
                    self.mark_unknown_code();
                    for operand in arguments.iter().filter(|argument| !is_option(argument)) {
                        self.set_variable(&operand.text, vec![Argument::new_unknown()]);
                    }
                }
            }
            "eval" => {
                let source = Argument::join(arguments, " ");
                match source.as_literal() {
                    Some(text) => {
                        drop(self.run_as_guess(source.is_guess, |analyzer| analyzer.run_bash_source(text)))
                    }
                    None => self.mark_unknown_code(),
                }
            }
            "trap" => {
                self.mark_unknown();
                self.traps.extend(operands.next().cloned());
            }
            // The last five are shell functions that set variables.
            "" | "source" | "." | "alias" | "setopt" | "nvm" | "conda" | "mamba" | "module" | "workon" => {
                self.mark_unknown_code()
            }
            _ => {
                let output = self.run_program(command, input);
                return (Outcome::new(&self.scope), output);
            }
        }
        (Outcome::new(&self.scope), None)
    }

    fn call_function(&mut self, name: &str, arguments: &[Argument]) {
        let body = Rc::clone(&self.functions[name]);
        let before = self.scope.clone();
        self.store_variable("@", arguments.to_vec(), false);
        let input = self.apply_redirects(body.1.as_ref(), None);
        let after = self.run_compound(&body.0, input).merge();
        // A variable that the function set may have been local.
        self.scope =
            if after.is_unreachable && !before.is_unreachable { after } else { before.clone().merge(after) };
        self.scope.may_have_jumped = before.may_have_jumped;
        let parameters = before
            .variables
            .get("@")
            .map_or_else(|| vec![Argument::new_unknown()], |variable| variable.values.to_vec());
        self.store_variable("@", parameters, false);
    }

    fn declare_variable(&mut self, operand: &Argument, is_exported: bool) {
        if operand.is_unknown {
            return self.mark_unknown_code();
        }
        let (name, values) = match operand.text.split_once('=') {
            Some((name, value)) => (name, vec![operand.with_text(value)]),
            None => (operand.text.as_str(), self.get_variable(&operand.text).unwrap_or_default()),
        };
        if is_exported {
            self.store_variable(name, values, true);
        } else {
            self.set_variable(name, values);
        }
    }

    /// Applies the options of `set` or of a shell's command line.
    pub fn set_options(&mut self, arguments: &[Argument]) {
        let mut is_enabled = true;
        for (index, argument) in arguments.iter().enumerate() {
            let letters = match argument.text.as_str() {
                "errexit" => "e",
                "nounset" => "u",
                "noglob" => "f",
                "allexport" => "a",
                text if index > 0
                    && arguments[index - 1].text.ends_with('o')
                    && !text.starts_with(['-', '+']) =>
                {
                    ""
                }
                "--" => return self.store_variable("@", arguments[index + 1..].to_vec(), false),
                text if text.starts_with("--") => "",
                text if text.starts_with(['-', '+']) => {
                    is_enabled = text.starts_with('-');
                    text
                }
                _ => return self.store_variable("@", arguments[index..].to_vec(), false),
            };
            for letter in letters.chars() {
                match letter {
                    'e' => self.scope.exits_on_error = is_enabled,
                    'u' => self.scope.has_unknown_variables |= is_enabled,
                    'f' => self.scope.is_glob_disabled = is_enabled,
                    'a' => self.scope.exports_all = is_enabled,
                    'n' => self.scope.is_unreachable |= is_enabled,
                    _ => {}
                }
            }
        }
    }
}
