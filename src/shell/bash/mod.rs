//! Interprets bash's control flow. Every branch is analyzed, because no exit status is known.

mod braces;
mod builtins;
mod expansion;

use std::rc::Rc;

use brush_parser::ast::{
    self, CommandPrefixOrSuffixItem as Item, CompoundCommand, ExtendedTestExpr, IoFileRedirectKind,
    IoFileRedirectTarget, IoRedirect,
};

use super::analysis::{Dialect, Effect};
use super::analyzer::argument::Argument;
use super::analyzer::scope::Outcome;
use super::analyzer::{Analyzer, Stream};
use super::parse::parse_program;
use super::programs::contains_word;

impl Analyzer<'_> {
    pub fn run_bash(&mut self, source: &str) {
        let outer_traps = std::mem::take(&mut self.traps);
        self.run_bash_source(source);
        for trap in std::mem::replace(&mut self.traps, outer_traps) {
            self.run_as_guess(true, |analyzer| analyzer.run_script(&trap, Dialect::Bash));
        }
    }

    /// Returns the output of `source`, if it is one pipeline whose output is known.
    fn run_bash_source(&mut self, source: &str) -> Stream {
        let Ok(program) = parse_program(source) else {
            self.mark_unknown_code();
            return None;
        };
        if let [list] = program.complete_commands.as_slice()
            && let [ast::CompoundListItem(and_or, ast::SeparatorOperator::Sequence)] = list.0.as_slice()
            && and_or.additional.is_empty()
        {
            let (outcome, output) = self.run_pipeline(&and_or.first);
            self.scope = outcome.merge();
            return output;
        }
        for list in &program.complete_commands {
            self.run_list(list);
        }
        None
    }

    /// Returns the outcome of the last item.
    fn run_list(&mut self, list: &ast::CompoundList) -> Outcome {
        let mut outcome = Outcome::new(&self.scope);
        for ast::CompoundListItem(and_or, separator) in &list.0 {
            let before = Outcome::new(&self.scope);
            outcome = self.run_pipeline(&and_or.first).0;
            for item in &and_or.additional {
                let (ast::AndOr::And(pipeline) | ast::AndOr::Or(pipeline)) = item;
                let is_and = matches!(item, ast::AndOr::And(_));
                outcome = self.run_after(outcome, is_and, |analyzer| analyzer.run_pipeline(pipeline).0);
            }
            if matches!(separator, ast::SeparatorOperator::Async) {
                outcome = before;
            }
            self.scope = if outcome.success.exits_on_error && and_or.additional.is_empty() {
                outcome.success.clone()
            } else {
                outcome.failure.clone().merge(outcome.success.clone())
            };
        }
        outcome
    }

    fn run_pipeline(&mut self, pipeline: &ast::Pipeline) -> (Outcome, Stream) {
        let (outcome, output) = if let [command] = pipeline.seq.as_slice() {
            self.run_command(command, None)
        } else {
            let output = pipeline.seq.iter().fold(None, |input, command| {
                self.run_in_subshell(|analyzer| analyzer.run_command(command, input).1)
            });
            // zsh runs the last command in the current shell, so its `read` sets variables.
            if let Some(ast::Command::Simple(last)) = pipeline.seq.last() {
                self.scope.has_unknown_variables |=
                    last.word_or_name.as_ref().is_some_and(|name| name.value == "read");
            }
            (Outcome::new(&self.scope), output)
        };
        (if pipeline.bang { outcome.negate() } else { outcome }, output)
    }

    fn run_command(&mut self, command: &ast::Command, input: Stream) -> (Outcome, Stream) {
        let result = self.run_nested(|analyzer| match command {
            ast::Command::Simple(simple) => Some(analyzer.run_simple_command(simple, input)),
            ast::Command::Compound(compound, redirects) => {
                let input = analyzer.apply_redirects(redirects.as_ref(), input);
                Some((analyzer.run_compound(compound, input), None))
            }
            ast::Command::Function(function) => {
                analyzer.functions.insert(function.fname.value.clone(), Rc::new(function.body.clone()));
                // The definition may be conditional, or be called by code that isn't analyzed.
                analyzer.mark_unknown();
                None
            }
            ast::Command::ExtendedTest(test, redirects) => {
                analyzer.apply_redirects(redirects.as_ref(), None);
                analyzer.run_extended_test(&test.expr);
                None
            }
        });
        result.flatten().unwrap_or_else(|| (Outcome::new(&self.scope), None))
    }

    fn run_compound(&mut self, compound: &CompoundCommand, input: Stream) -> Outcome {
        match compound {
            CompoundCommand::BraceGroup(group) => return self.run_list(&group.list),
            CompoundCommand::Subshell(subshell) => self.run_subshell(subshell),
            CompoundCommand::Arithmetic(command) => self.run_arithmetic(&command.expr.value),
            CompoundCommand::IfClause(clause) => self.run_if_clause(clause),
            CompoundCommand::ForClause(clause) => {
                let values = match &clause.values {
                    Some(words) => words.iter().flat_map(|word| self.expand_word(&word.value)).collect(),
                    None => self.get_variable("@").unwrap_or_default(),
                };
                self.run_loop(&clause.variable_name, &values, |analyzer| {
                    drop(analyzer.run_list(&clause.body.list))
                });
            }
            CompoundCommand::ArithmeticForClause(clause) => {
                for expression in
                    [&clause.initializer, &clause.condition, &clause.updater].into_iter().flatten()
                {
                    self.run_arithmetic(&expression.value);
                }
                self.run_unbounded_loop(|analyzer| drop(analyzer.run_list(&clause.body.list)));
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.run_while_clause(clause, input);
            }
            CompoundCommand::CaseClause(clause) => {
                self.expand_to_scalar(&clause.value.value);
                self.mark_word_tested(&clause.value.value, true);
                for case in &clause.cases {
                    for pattern in &case.patterns {
                        self.expand_to_scalar(&pattern.value);
                    }
                    if let Some(list) = &case.cmd {
                        self.run_branch(|analyzer| drop(analyzer.run_list(list)));
                    }
                }
            }
            CompoundCommand::Coprocess(coprocess) => {
                self.run_in_subshell(|analyzer| analyzer.run_command(&coprocess.body, None));
            }
        }
        Outcome::new(&self.scope)
    }

    fn run_subshell(&mut self, subshell: &ast::SubshellCommand) {
        self.run_in_subshell(|analyzer| analyzer.run_list(&subshell.list));
    }

    fn run_if_clause(&mut self, clause: &ast::IfClauseCommand) {
        let elses = clause.elses.iter().flatten().map(|branch| (branch.condition.as_ref(), &branch.body));
        let mut merged = self.scope.to_unreachable();
        for (condition, body) in [(Some(&clause.condition), &clause.then)].into_iter().chain(elses) {
            let Outcome { success, failure } = match condition {
                Some(condition) => self.run_list(condition),
                None => Outcome { success: self.scope.clone(), failure: self.scope.to_unreachable() },
            };
            self.scope = success;
            self.run_as_guess(self.is_in_loop, |analyzer| analyzer.run_list(body));
            merged = merged.merge(std::mem::replace(&mut self.scope, failure));
        }
        self.scope = std::mem::take(&mut self.scope).merge(merged);
    }

    fn run_while_clause(&mut self, clause: &ast::WhileOrUntilClauseCommand, input: Stream) {
        let condition = clause.0.to_string();
        let words: Vec<_> = condition.split([' ', ';']).filter(|word| !word.is_empty()).collect();
        // `find ... | while read -r name` is a loop over the input.
        if let (Some(input), [.., "read" | "-r" | "''", name]) = (input, words.as_slice())
            && words.contains(&"read")
        {
            self.run_list(&clause.0);
            return self.run_loop(name, &input, |analyzer| drop(analyzer.run_list(&clause.1.list)));
        }
        self.run_unbounded_loop(|analyzer| {
            analyzer.run_list(&clause.0);
            analyzer.run_list(&clause.1.list);
        });
    }

    /// The second pass turns whatever changes between iterations into guesses.
    fn run_unbounded_loop(&mut self, mut run_iteration: impl FnMut(&mut Self)) {
        let before = self.scope.clone();
        self.run_branch(&mut run_iteration);
        if before.variables != self.scope.variables || before.directory != self.scope.directory {
            self.run_branch(&mut run_iteration);
        }
        self.scope.may_have_jumped = before.may_have_jumped;
    }

    fn run_extended_test(&mut self, expression: &ExtendedTestExpr) {
        match expression {
            ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                self.run_extended_test(left);
                self.run_extended_test(right);
            }
            ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
                self.run_extended_test(inner)
            }
            ExtendedTestExpr::UnaryTest(predicate, word) => {
                self.expand_to_scalar(&word.value);
                self.mark_word_tested(&word.value, false);
                if matches!(predicate, ast::UnaryPredicate::ShellVariableIsSetAndAssigned) {
                    self.mark_tested(&word.value, false);
                }
            }
            ExtendedTestExpr::BinaryTest(_, left, right) => {
                for word in [left, right] {
                    self.expand_to_scalar(&word.value);
                    self.mark_word_tested(&word.value, true);
                }
            }
        }
    }

    fn run_simple_command(&mut self, command: &ast::SimpleCommand, mut input: Stream) -> (Outcome, Stream) {
        let unset_count = self.unset_count;
        let name = command.word_or_name.as_ref().map(|word| word.value.as_str());
        let is_declaration = name.is_some_and(|name| contains_word(builtins::DECLARATIONS, name));
        let prefix = command.prefix.iter().flat_map(|prefix| &prefix.0);
        let suffix = command.suffix.iter().flat_map(|suffix| &suffix.0);
        let mut arguments = name.map(|name| self.expand_word(name)).unwrap_or_default();
        for item in suffix.clone() {
            match item {
                Item::AssignmentWord(assignment, _) if is_declaration => {
                    arguments.push(Argument::new(self.run_assignment(assignment, false)));
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => {
                    arguments.extend(self.expand_word(&word.value))
                }
                Item::ProcessSubstitution(_, subshell) => {
                    self.run_subshell(subshell);
                    arguments.push(Argument { is_unknown: true, ..Argument::new("/dev/fd/") });
                }
                Item::IoRedirect(_) => {}
            }
        }
        // The shell may have variables that the environment lacks.
        if self.unset_count != unset_count
            && !name.is_some_and(|name| contains_word("echo ls cat [ test", name))
        {
            self.mark_unknown();
        }
        let mut is_output_redirected = false;
        for item in prefix.clone().chain(suffix.clone()) {
            if let Item::IoRedirect(redirect) = item {
                is_output_redirected |=
                    matches!(redirect, IoRedirect::File(None | Some(1), ..) | IoRedirect::OutputAndError(..));
                input = self.apply_redirect(redirect, input);
            }
        }
        if matches!(name, Some("[" | "test")) {
            let is_comparison = arguments.iter().any(|argument| contains_word("= == != -ef", &argument.text));
            for item in suffix {
                if let Item::Word(word) = item {
                    self.mark_word_tested(&word.value, is_comparison);
                    self.scope.has_unknown_variables |= word.value == "-v";
                }
            }
        }
        let outer_variables = self.scope.variables.clone();
        let mut assigned_names = Vec::new();
        for item in prefix {
            match item {
                Item::AssignmentWord(assignment, _) => {
                    assigned_names.push(self.run_assignment(assignment, name.is_some()))
                }
                Item::IoRedirect(_) => {}
                _ => self.mark_unknown(),
            }
        }
        if arguments.is_empty() {
            return (Outcome::new(&self.scope), None);
        }
        let (mut outcome, output) = self.run_shell_command(&arguments, input);
        for name in assigned_names {
            for scope in [&mut outcome.success, &mut outcome.failure] {
                match outer_variables.get(&name) {
                    Some(variable) => {
                        Rc::make_mut(&mut scope.variables).insert(name.clone(), variable.clone())
                    }
                    None => Rc::make_mut(&mut scope.variables).remove(&name),
                };
            }
        }
        (outcome, output.filter(|_| !is_output_redirected))
    }

    /// Returns the variable's name.
    fn run_assignment(&mut self, assignment: &ast::Assignment, is_exported: bool) -> String {
        let (ast::AssignmentName::VariableName(name) | ast::AssignmentName::ArrayElementName(name, _)) =
            &assignment.name;
        let mut values =
            if assignment.append { self.get_variable(name).unwrap_or_default() } else { Vec::new() };
        match &assignment.value {
            ast::AssignmentValue::Scalar(word) => {
                values.truncate(1);
                values.push(self.expand_to_scalar(&word.value));
                values = vec![Argument::join(&values, "")];
            }
            ast::AssignmentValue::Array(elements) => {
                for (index, word) in elements {
                    self.run_arithmetic(index.as_ref().map_or("", |index| &index.value));
                    let elements = self.expand_word(&word.value);
                    values.extend(self.expand_globs(&elements));
                }
            }
        }
        if let ast::AssignmentName::ArrayElementName(_, index) = &assignment.name {
            self.run_arithmetic(index);
            values = vec![Argument::new_unknown()];
        }
        if is_exported {
            self.store_variable(name, values, true);
        } else {
            self.set_variable(name, values);
        }
        name.clone()
    }

    fn apply_redirects(&mut self, redirects: Option<&ast::RedirectList>, input: Stream) -> Stream {
        redirects
            .iter()
            .flat_map(|list| &list.0)
            .fold(input, |input, redirect| self.apply_redirect(redirect, input))
    }

    /// Returns the command's standard input after `redirect`.
    fn apply_redirect(&mut self, redirect: &IoRedirect, input: Stream) -> Stream {
        let (word, is_duplicate) = match redirect {
            IoRedirect::HereString(_, word) => return Some(vec![self.expand_to_scalar(&word.value)]),
            IoRedirect::HereDocument(_, document) => return Some(vec![self.expand_here_document(document)]),
            IoRedirect::OutputAndError(word, _) => (word, false),
            IoRedirect::File(_, _, IoFileRedirectTarget::Fd(_)) => return input,
            IoRedirect::File(_, _, IoFileRedirectTarget::ProcessSubstitution(_, subshell)) => {
                self.run_subshell(subshell);
                return None;
            }
            IoRedirect::File(
                _,
                kind,
                IoFileRedirectTarget::Filename(word) | IoFileRedirectTarget::Duplicate(word),
            ) => {
                if matches!(kind, IoFileRedirectKind::Read | IoFileRedirectKind::DuplicateInput) {
                    self.expand_word(&word.value);
                    return None;
                }
                (word, matches!(kind, IoFileRedirectKind::DuplicateOutput))
            }
        };
        if !(is_duplicate && word.value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')) {
            let paths = self.expand_word(&word.value);
            self.add_targets(&paths, Effect::Overwrite);
        }
        input
    }
}
