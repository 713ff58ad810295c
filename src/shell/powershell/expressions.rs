//! Evaluates PowerShell's words and expressions.

use super::lexer::{Part, Token};
use super::{create_unknown_values, to_variable_key};
use crate::shell::analysis::Effect;
use crate::shell::analyzer::Analyzer;
use crate::shell::analyzer::argument::Argument;
use crate::shell::programs::contains_word;

/// PowerShell sets these itself.
const AUTOMATIC_VARIABLES: &str = "_ ? args input this error host pid profile pshome psscriptroot pscommandpath \
    psversiontable myinvocation matches lastexitcode iswindows islinux ismacos";

impl Analyzer<'_> {
    /// Evaluates `a, b` and `a + b`. The result of any other operator is unknown.
    pub(super) fn evaluate_expression(&mut self, tokens: &[&Token]) -> Vec<Argument> {
        let mut values = Vec::new();
        for item in tokens.split(|token| **token == Token::Comma) {
            let mut operands: Vec<_> = item.iter().map(|token| self.evaluate_operand(token)).collect();
            let is_sum = item.iter().skip(1).step_by(2).all(|operator| operator.as_bare() == Some("+"));
            if operands.len() == 1 {
                values.append(&mut operands[0]);
            } else if is_sum && operands.iter().all(|operand| operand.len() == 1) {
                values
                    .push(Argument::join(&operands.into_iter().step_by(2).flatten().collect::<Vec<_>>(), ""));
            } else {
                values.push(Argument::new_unknown());
            }
            // `$a += ...`, `$a.b = ...` or `[string]$a = ...`, whose right side may be a command.
            let is_assignment = |token: &&Token| match token {
                Token::Word(parts) => {
                    parts.iter().any(|part| matches!(part, Part::Bare(text) if text.contains('=')))
                }
                _ => true,
            };
            if item.iter().any(is_assignment) {
                self.mark_unknown_code();
                if let Some(Token::Word(parts)) = item.first()
                    && let Some(Part::Variable(name)) =
                        parts.iter().find(|part| matches!(part, Part::Variable(_)))
                {
                    self.assign_variable(name, create_unknown_values());
                }
            }
        }
        values
    }

    /// In an expression, bare text is a number, an operator or a type.
    fn evaluate_operand(&mut self, token: &Token) -> Vec<Argument> {
        let values = self.evaluate_token(token);
        match token {
            Token::Word(parts)
                if token.as_bare() != Some("+") && matches!(parts.first(), Some(Part::Bare(_))) =>
            {
                create_unknown_values()
            }
            _ => values,
        }
    }

    pub(super) fn evaluate_token(&mut self, token: &Token) -> Vec<Argument> {
        let Token::Word(parts) = token else { return create_unknown_values() };
        match parts.as_slice() {
            [part] => self.evaluate_part(part),
            [Part::Bare(method), Part::Group(arguments)] if method.contains("::") => {
                let arguments = self.run_statements(arguments);
                self.call_static_method(method, &arguments);
                create_unknown_values()
            }
            [object, Part::Bare(member)]
                if contains_word(".fullname .path", &member.to_ascii_lowercase()) =>
            {
                self.evaluate_part(object)
            }
            _ => {
                let mut values: Vec<_> =
                    parts.iter().map(|part| Argument::join(&self.evaluate_part(part), " ")).collect();
                for pair in parts.windows(2) {
                    if let [Part::Bare(method), Part::Group(_)] = pair
                        && !method.ends_with(['\\', '/'])
                        && !contains_word(
                            "trim trimend trimstart tolower toupper tostring split substring contains startswith endswith",
                            &method.rsplit('.').next().unwrap_or_default().to_ascii_lowercase(),
                        )
                    {
                        self.mark_unknown();
                    }
                }
                let has_member = match parts.as_slice() {
                    [Part::Bare(_), ..] => false,
                    [_, Part::Bare(text), ..] => text.starts_with(['.', '[']),
                    _ => false,
                };
                values.retain(|value| *value != Argument::default());
                if has_member { create_unknown_values() } else { vec![Argument::join(&values, "")] }
            }
        }
    }

    pub(super) fn evaluate_part(&mut self, part: &Part) -> Vec<Argument> {
        match part {
            // `@name` passes a hash table's entries as parameters.
            Part::Bare(text) if text.starts_with('@') => create_unknown_values(),
            Part::Bare(text) | Part::Quoted(text) => vec![Argument::new(text)],
            Part::Group(tokens) => self.run_statements(tokens),
            Part::Block(_) => {
                self.mark_unknown();
                create_unknown_values()
            }
            Part::Variable(name) => match name.as_str() {
                "home" => vec![self.get_home_directory()],
                "pwd" => vec![self.get_directory()],
                "null" => vec![Argument::default()],
                "true" | "false" => vec![Argument::new(name)],
                _ => self
                    .get_variable(&to_variable_key(name))
                    .map(|values| self.limit_expansion(values))
                    .unwrap_or_else(|| {
                        let is_automatic = contains_word(AUTOMATIC_VARIABLES, name) || name == "psitem";
                        if is_automatic {
                            create_unknown_values()
                        } else {
                            vec![self.expand_unset_variable(name)]
                        }
                    }),
            },
        }
    }

    fn call_static_method(&mut self, method: &str, arguments: &[Argument]) {
        let method = method.to_ascii_lowercase().replace("[system.", "[");
        let effect = match method.as_str() {
            "[io.directory]::delete" if arguments.get(1).is_some_and(|flag| flag.text == "true") => {
                Effect::DeleteTree
            }
            "[io.directory]::delete" | "[io.file]::delete" => Effect::Unlink,
            _ if method.starts_with("[io.file]::writeall") => Effect::Overwrite,
            _ if ["[io.file]::readall", "[math]::", "[string]::"]
                .iter()
                .any(|prefix| method.starts_with(prefix)) =>
            {
                return;
            }
            _ => return self.mark_unknown(),
        };
        // .NET resolves a relative path against the process's directory, which `Set-Location` doesn't change.
        self.run_in_subshell(|analyzer| {
            analyzer.scope.is_directory_guess = true;
            analyzer.add_targets(&arguments[..arguments.len().min(1)], effect);
        });
    }
}
