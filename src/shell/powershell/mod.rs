//! Interprets PowerShell's statements.

mod cmdlets;
mod expressions;
mod invocation;
mod lexer;
mod parameters;

use self::lexer::{Part, Token, split_tokens};
use super::analysis::Effect;
use super::analyzer::argument::Argument;
use super::analyzer::scope::Outcome;
use super::analyzer::{Analyzer, MAX_LIST_LENGTH, Stream};
use super::programs::contains_word;

const CONDITIONAL_KEYWORDS: &str = "if elseif else try catch finally while do until for switch";

fn create_unknown_values() -> Vec<Argument> {
    vec![Argument::new_unknown()]
}

/// The key in `Scope::variables`. An environment variable has the one that other dialects use.
fn to_variable_key(name: &str) -> String {
    match name.split_once(':') {
        Some(("env", name)) => name.to_ascii_uppercase(),
        Some(("script" | "global" | "local", name)) => format!("${name}"),
        _ if name == "psitem" => "$_".into(),
        _ => format!("${name}"),
    }
}

impl Analyzer<'_> {
    pub fn run_powershell(&mut self, source: &str) {
        match split_tokens(source) {
            Some(tokens) => drop(self.run_statements(&tokens)),
            None => self.mark_unknown_code(),
        }
    }

    /// Returns the output of all statements.
    fn run_statements(&mut self, tokens: &[Token]) -> Vec<Argument> {
        let mut output = Vec::new();
        for statement in tokens.split(|token| *token == Token::Separator).filter(|tokens| !tokens.is_empty())
        {
            let values = self.run_nested(|analyzer| analyzer.run_statement(statement)).flatten();
            output.extend(values.unwrap_or_else(create_unknown_values));
            if output.len() > MAX_LIST_LENGTH {
                output = create_unknown_values();
            }
        }
        output
    }

    fn run_statement(&mut self, tokens: &[Token]) -> Stream {
        let Token::Word(first) = tokens.first()? else { return self.run_chain(tokens) };
        let keyword = if let Some(Part::Bare(text)) = first.first() {
            text.to_ascii_lowercase()
        } else {
            String::new()
        };
        match (first.as_slice(), &tokens[1..]) {
            ([Part::Variable(name)], [Token::Assign, value @ ..]) => {
                let values = self.run_nested(|analyzer| analyzer.run_statement(value)).flatten();
                self.assign_variable(name, values.unwrap_or_else(create_unknown_values));
            }
            _ if keyword == "foreach" || contains_word(CONDITIONAL_KEYWORDS, &keyword) => {
                self.run_compound_statement(tokens)
            }
            _ if contains_word("function filter class param trap", &keyword) => self.mark_unknown_code(),
            _ if contains_word("exit throw return break continue", &keyword) => {
                self.run_statements(&tokens[1..]);
                self.evaluate_token(&tokens[0]);
                self.scope.is_unreachable |= contains_word("exit throw", &keyword);
                self.scope.may_have_jumped |= !self.scope.is_unreachable;
            }
            _ => return self.run_chain(tokens),
        }
        None
    }

    fn assign_variable(&mut self, name: &str, values: Vec<Argument>) {
        let key = to_variable_key(name);
        match name {
            // `$HOME` is a constant, so a script that assigns it goes on with the user's profile.
            "home" | "null" => {}
            "erroractionpreference" => {
                self.scope.exits_on_error = values.iter().any(|value| value.text.eq_ignore_ascii_case("stop"))
            }
            "whatifpreference" => self.scope.may_have_jumped = true,
            // `${C:\file} = 1` writes a file, and `$function:ls = ...` redefines a command.
            _ if key.contains(':') || name == "psdefaultparametervalues" => self.mark_unknown(),
            _ => self.store_variable(
                &key,
                if values.is_empty() { create_unknown_values() } else { values },
                !key.starts_with('$'),
            ),
        }
    }

    /// Runs each condition, and each block as a branch. Any other statement may follow a block on its line.
    fn run_compound_statement(&mut self, tokens: &[Token]) {
        let (mut iteration, mut keyword, mut is_after_block) = (None, String::new(), false);
        for (index, token) in tokens.iter().enumerate() {
            let parts = if let Token::Word(parts) = token { parts.as_slice() } else { &[] };
            if parts.is_empty() {
                self.mark_unknown_code();
            }
            for part in parts {
                match part {
                    Part::Bare(text)
                        if text.eq_ignore_ascii_case("foreach")
                            || contains_word(CONDITIONAL_KEYWORDS, &text.to_ascii_lowercase()) =>
                    {
                        keyword = text.to_ascii_lowercase();
                    }
                    _ if is_after_block => return drop(self.run_statements(&tokens[index..])),
                    Part::Group(header) => match header.as_slice() {
                        [Token::Word(variable), operator, collection @ ..]
                            if keyword == "foreach" && operator.as_bare().is_some() =>
                        {
                            if let [Part::Variable(name)] = variable.as_slice() {
                                iteration = Some((to_variable_key(name), self.run_statements(collection)));
                            }
                        }
                        _ => {
                            self.run_statements(header);
                            self.mark_condition_tested(header, false);
                        }
                    },
                    Part::Block(body) => match iteration.take() {
                        Some((key, values)) => {
                            self.run_loop(&key, &values, |analyzer| drop(analyzer.run_statements(body)))
                        }
                        None if keyword == "try" => drop(self.run_statements(body)),
                        None => self.run_branch(|analyzer| drop(analyzer.run_statements(body))),
                    },
                    _ => self.mark_unknown_code(),
                }
                is_after_block = matches!(part, Part::Block(_));
            }
        }
    }

    fn mark_condition_tested(&mut self, tokens: &[Token], is_comparison: bool) {
        let is_operator = |token: &Token| {
            token.as_bare().is_some_and(|text| {
                contains_word("-eq -ne -like -notlike -match -notmatch", &text.to_ascii_lowercase())
            })
        };
        let is_comparison = is_comparison || tokens.iter().any(is_operator);
        for part in tokens
            .iter()
            .flat_map(|token| if let Token::Word(parts) = token { parts.as_slice() } else { &[] })
        {
            match part {
                Part::Variable(name) => self.mark_tested(&to_variable_key(name), is_comparison),
                Part::Group(inner) => self.mark_condition_tested(inner, is_comparison),
                _ => {}
            }
        }
    }

    fn run_chain(&mut self, tokens: &[Token]) -> Stream {
        let (mut outcome, mut output, mut is_and) = (None, None, true);
        for pipeline in tokens.split_inclusive(|token| matches!(token, Token::And | Token::Or)) {
            let operator = pipeline.last().filter(|token| matches!(token, Token::And | Token::Or));
            let mut run = |analyzer: &mut Self| {
                let mut outcome = Outcome::new(&analyzer.scope);
                let elements = pipeline[..pipeline.len() - usize::from(operator.is_some())]
                    .split(|token| *token == Token::Pipe);
                output = None;
                for element in elements {
                    (outcome, output) = analyzer.run_element(element, output.take());
                }
                outcome
            };
            outcome = Some(match outcome {
                Some(left) => self.run_after(left, is_and, run),
                None => run(self),
            });
            is_and = operator == Some(&Token::And);
        }
        let outcome = outcome?;
        self.scope = if self.scope.exits_on_error { outcome.success } else { outcome.merge() };
        output
    }

    /// Runs one element of a pipeline.
    fn run_element(&mut self, tokens: &[Token], input: Stream) -> (Outcome, Stream) {
        let mut command = Vec::new();
        let mut remaining = tokens.iter();
        while let Some(token) = remaining.next() {
            if *token != Token::Redirect {
                command.push(token);
            } else if let Some(path) =
                remaining.next().filter(|path| **path != Token::Word(vec![Part::Variable("null".into())]))
            {
                let paths = self.evaluate_token(path);
                self.add_targets(&paths, Effect::Overwrite);
            }
        }
        let is_command_name = |parts: &[Part]| match parts.first() {
            Some(Part::Bare(text)) => !text.starts_with(['[', '@', '-', '!']) && text.parse::<f64>().is_err(),
            _ => false,
        };
        match command.as_slice() {
            [Token::Call, Token::Word(parts), ..] if matches!(parts.as_slice(), [Part::Block(_)]) => {
                let output = self.run_block(command[1]);
                (Outcome::new(&self.scope), Some(output))
            }
            [Token::Call, name, arguments @ ..] => self.run_named_command(name, arguments, input),
            [name @ Token::Word(parts), arguments @ ..] if is_command_name(parts) => {
                self.run_named_command(name, arguments, input)
            }
            _ => {
                let output = self.evaluate_expression(&command);
                (Outcome::new(&self.scope), Some(output))
            }
        }
    }

    /// Runs `token` if it is a script block.
    fn run_block(&mut self, token: &Token) -> Vec<Argument> {
        if let Token::Word(parts) = token
            && let [Part::Block(body)] = parts.as_slice()
        {
            return self.run_statements(body);
        }
        self.evaluate_token(token)
    }
}
