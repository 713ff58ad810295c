//! Interprets a command line of cmd.exe.

use super::analysis::{Dialect, Effect};
use super::analyzer::Analyzer;
use super::analyzer::argument::{Argument, Extent};
use super::analyzer::scope::Outcome;
use super::analyzer::targets::{Transfer, TransferKind};
use super::limits::MAX_SOURCE_BYTES;
use super::programs::contains_word;

/// Stands for the value of a variable that isn't known. cmd doesn't expand an unset one to nothing.
const UNKNOWN_VALUE: char = '\0';

#[derive(Clone, PartialEq, Eq)]
enum Token {
    /// The text without quotes, and whether it had any.
    Word(String, bool),
    Operator(&'static str),
}

/// Joins `arguments` as a program's command line has them.
fn join_command_line(arguments: &[Argument]) -> Argument {
    let quote = |argument: &Argument| match argument.as_literal() {
        Some(text) if text.contains(' ') || text.is_empty() => argument.with_text(format!("\"{text}\"")),
        Some(_) => argument.clone(),
        None => Argument::new(UNKNOWN_VALUE),
    };
    Argument::join(&arguments.iter().map(quote).collect::<Vec<_>>(), " ")
}

fn split_tokens(line: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let (mut word, mut has_quotes, mut is_in_quotes, mut depth) = (String::new(), false, false, 0);
    let mut characters = line.chars().chain([' ']).peekable();
    while let Some(character) = characters.next() {
        let operator = match character {
            '"' => {
                (has_quotes, is_in_quotes) = (true, !is_in_quotes);
                continue;
            }
            _ if is_in_quotes && characters.peek().is_some() => None,
            '^' => {
                word.extend(characters.next_if(|next| *next != ' '));
                continue;
            }
            '&' => Some(if characters.next_if_eq(&'&').is_some() { "&&" } else { "&" }),
            '|' => Some(if characters.next_if_eq(&'|').is_some() { "||" } else { "|" }),
            '<' => Some("<"),
            '>' => {
                if !has_quotes && word.len() == 1 && word.starts_with(|c: char| c.is_ascii_digit()) {
                    word.clear();
                }
                characters.next_if_eq(&'>');
                // `2>&1` names no file.
                Some(if characters.next_if_eq(&'&').is_some() { "<" } else { ">" })
            }
            '(' if word.is_empty() => {
                depth += 1;
                Some("(")
            }
            ')' if depth > 0 => {
                depth -= 1;
                Some(")")
            }
            ' ' | '\t' | '\r' | ',' | ';' => Some(""),
            _ => None,
        };
        let Some(operator) = operator else {
            word.push(character);
            continue;
        };
        if has_quotes || !word.is_empty() {
            tokens.push(Token::Word(std::mem::take(&mut word), std::mem::take(&mut has_quotes)));
        }
        tokens.extend((!operator.is_empty()).then_some(Token::Operator(operator)));
    }
    tokens
}

fn to_argument(text: &str) -> Argument {
    match text.split_once(UNKNOWN_VALUE) {
        Some((prefix, _)) => Argument { is_unknown: true, ..Argument::new(prefix) },
        None => Argument::new(text),
    }
}

impl Analyzer<'_> {
    /// `cmd /c ...`. Git Bash needs `//c`.
    pub fn run_cmd_program(&mut self, arguments: &[Argument]) {
        let is_switch =
            |argument: &Argument| contains_word("/c /k //c //k", &argument.text.to_ascii_lowercase());
        let Some(index) = arguments.iter().position(is_switch) else { return self.mark_unknown() };
        let mut source = join_command_line(&arguments[index + 1..]);
        // cmd removes a leading quote and the last one, unless they enclose a program's name.
        if source.text.starts_with('"')
            && let Some(end) = source.text.rfind('"').filter(|end| *end > 0)
        {
            source.text.remove(end);
            source.text.remove(0);
        }
        self.run_child_shell(&source, Dialect::Cmd, |_| {});
    }

    pub fn run_cmd(&mut self, source: &str) {
        for line in source.replace("^\r\n", "").replace("^\n", "").lines() {
            // All variables of a line expand before any of it runs.
            let line = self.expand_percent_variables(line);
            if line.text.len() >= MAX_SOURCE_BYTES {
                return self.mark_unknown_code();
            }
            self.run_as_guess(line.is_guess, |analyzer| analyzer.run_cmd_line(&split_tokens(&line.text)));
        }
    }

    fn expand_percent_variables(&self, mut line: &str) -> Argument {
        let mut expanded = Argument::default();
        while let Some((prefix, suffix)) = line.split_once('%') {
            expanded.append(&Argument::new(prefix));
            let variable =
                suffix.split_once('%').filter(|(name, _)| !name.is_empty() && !name.contains([' ', '"']));
            let value = match variable.map(|(name, _)| name.to_ascii_uppercase()) {
                Some(name) if name == "CD" => Some(self.get_directory()),
                Some(name) => self.get_variable(&name).and_then(|mut values| values.pop()),
                None => None,
            };
            expanded.append(
                &value
                    .filter(|value| value.as_literal().is_some())
                    .unwrap_or_else(|| Argument::new(UNKNOWN_VALUE)),
            );
            line = variable.map_or(suffix, |(_, remainder)| remainder);
        }
        expanded.append(&Argument::new(line));
        expanded
    }

    fn run_cmd_line(&mut self, mut tokens: &[Token]) {
        let (mut outcome, mut operator) = (Outcome::new(&self.scope), "&");
        while let Some(first) = tokens.first() {
            let keyword = match first {
                Token::Word(word, false) => word.trim_start_matches('@').to_ascii_lowercase(),
                _ => String::new(),
            };
            let is_keyword = |keywords| contains_word(keywords, &keyword);
            if is_keyword("rem ::") {
                break;
            }
            let end = tokens
                .iter()
                .position(|token| matches!(token, Token::Operator(text) if !"<>".contains(text)));
            let (command, remainder) = tokens.split_at(end.unwrap_or(tokens.len()));
            // Conditions other than `exist` aren't evaluated, and they govern the remainder of the line.
            self.is_guessing |= is_keyword("for else")
                || is_keyword("if")
                    && !matches!(command.get(1), Some(Token::Word(word, _)) if word.eq_ignore_ascii_case("exist"));
            let run = |analyzer: &mut Self| {
                analyzer
                    .run_nested(|analyzer| analyzer.run_cmd_command(command))
                    .unwrap_or_else(|| Outcome::new(&analyzer.scope))
            };
            if let "&&" | "||" = operator {
                outcome = self.run_after(outcome, operator == "&&", run);
            } else {
                self.scope = outcome.merge();
                outcome = run(self);
            }
            let Some((Token::Operator(next), remainder)) = remainder.split_first() else { break };
            (operator, tokens) = (next, remainder);
        }
        self.scope = outcome.merge();
    }

    fn run_cmd_command(&mut self, tokens: &[Token]) -> Outcome {
        let mut words = Vec::new();
        let mut remaining = tokens.iter();
        while let Some(token) = remaining.next() {
            match token {
                Token::Word(text, has_quotes) => words.push((text.as_str(), *has_quotes)),
                Token::Operator(operator) => match remaining.next() {
                    Some(Token::Word(path, _)) if *operator == ">" => {
                        self.add_target(&to_argument(path), Effect::Overwrite)
                    }
                    Some(Token::Word(..)) => {}
                    _ => self.mark_unknown(),
                },
            }
        }
        let mut words = words.as_slice();
        while let Some((first, _)) = words.first() {
            let is_word = |index: usize, list| {
                words.get(index).is_some_and(|(word, _)| contains_word(list, &word.to_ascii_lowercase()))
            };
            let length = match first.trim_start_matches('@').to_ascii_lowercase().as_str() {
                "if" => {
                    let start = 1 + usize::from(is_word(1, "/i"));
                    let start = start + usize::from(is_word(start, "not"));
                    let operand_count = if is_word(start + 1, "== equ neq lss leq gtr geq") { 3 } else { 1 };
                    start + operand_count + usize::from(is_word(start, "exist defined errorlevel"))
                }
                "else" | "do" | "call" => 1,
                _ => return self.run_cmd_words(words),
            };
            words = words.get(length..).unwrap_or_default();
        }
        Outcome::new(&self.scope)
    }

    /// `words` isn't empty.
    fn run_cmd_words(&mut self, words: &[(&str, bool)]) -> Outcome {
        let first = words[0].0.trim_start_matches('@').to_ascii_lowercase();
        // A switch needs no space before it, as in `rd/s/q`.
        let (name, attached) = first.split_at(first.find('/').filter(|_| !words[0].1).unwrap_or(first.len()));
        let (mut switches, mut operands) = (attached.to_owned(), Vec::new());
        for (text, has_quotes) in &words[1..] {
            if text.starts_with('/') && !has_quotes {
                switches.push_str(&text.to_ascii_lowercase());
            } else {
                operands.push(to_argument(text));
            }
        }
        let has_switch = |name: &str| switches.split('/').any(|switch| switch == name);
        let patterns: Vec<_> = operands.iter().map(|operand| self.enable_wildcards(operand)).collect();
        match name {
            _ if has_switch("?") => self.mark_unknown(),
            "cd" | "chdir" if operands.is_empty() => {}
            "cd" | "chdir" => return self.change_directory(&Argument::join(&operands, " ")),
            "cd.." | "cd\\" => return self.change_directory(&Argument::new(&name[2..])),
            _ if name.len() == 2 && name.ends_with(':') => {
                return self.change_directory(&Argument::new(name));
            }
            "pushd" => return self.push_directory(&Argument::join(&operands, " ")),
            "popd" => return self.pop_directory(),
            "exit" => self.scope.is_unreachable = true,
            "goto" => self.scope.may_have_jumped = true,
            "set" => {
                let assignment = Argument::join(&operands, " ");
                if let Some((name, value)) = assignment.text.split_once('=') {
                    let value = if switches.is_empty() {
                        assignment.with_text(value)
                    } else {
                        Argument::new_unknown()
                    };
                    let values = if value.as_literal() == Some("") { Vec::new() } else { vec![value] };
                    self.store_variable(&name.to_ascii_uppercase(), values, true);
                }
            }
            "dir" | "echo" | "echo." | "type" | "ver" | "vol" | "cls" | "more" | "find" | "fc" | "tree"
            | "chcp" => {}
            "rd" | "rmdir" => {
                self.add_targets(&operands, if has_switch("s") { Effect::DeleteTree } else { Effect::Unlink })
            }
            "del" | "erase" => self.run_del(&patterns, has_switch("s"), switches.contains("/a:")),
            "md" | "mkdir" => self.create_directories(&operands),
            "move" | "copy" => {
                let kind = if name == "move" { TransferKind::Move } else { TransferKind::Copy };
                let (destination, sources) = match patterns.split_last() {
                    Some((destination, sources)) if !sources.is_empty() => (destination.clone(), sources),
                    _ => (Argument::new("."), patterns.as_slice()),
                };
                if destination.pattern.is_some() || operands.iter().any(|operand| operand.text.contains('+'))
                {
                    self.mark_unknown();
                }
                self.add_transfer(sources, &destination, Transfer { kind, is_into_directory: None });
            }
            "ren" | "rename" if patterns.len() == 2 => self.add_rename(&patterns[0]),
            "xcopy" | "robocopy" if operands.len() >= 2 => {
                self.mark_unknown();
                if !has_switch("l") {
                    self.add_target(&operands[1], Effect::OverwriteMatches);
                    if has_switch("mov") || has_switch("move") {
                        self.add_target(&operands[0], Effect::DeleteMatches);
                    }
                }
            }
            // These take their operands differently from the POSIX utilities of the same name.
            "sort" | "date" | "time" | "timeout" => self.mark_unknown(),
            _ => drop(self.run_program(
                &words.iter().map(|(text, _)| to_argument(text.trim_start_matches('@'))).collect::<Vec<_>>(),
                None,
            )),
        }
        Outcome::new(&self.scope)
    }

    fn run_del(&mut self, patterns: &[Argument], is_recursive: bool, is_filtered: bool) {
        for pattern in patterns {
            let (parent, name) =
                pattern.text.split_at(pattern.text.rfind(['\\', '/']).map_or(0, |index| index + 1));
            let is_directory = self.resolve_path(pattern).is_some_and(|(path, _)| path.is_dir());
            let parent = pattern.with_text(if parent.is_empty() { "." } else { parent });
            // `del DIR` means `del DIR\*`, and `/s` applies the name in every subdirectory.
            let extent = if is_recursive && !is_filtered { Extent::Descendants } else { Extent::Subset };
            let argument = match name {
                _ if is_directory => pattern.with_extent(extent),
                "*" | "*.*" if is_recursive => parent.with_extent(extent),
                _ if is_recursive => parent.with_extent(Extent::Subset),
                _ => pattern.clone(),
            };
            self.add_target(&argument, Effect::Unlink);
        }
        if patterns.is_empty() {
            self.mark_unknown();
        }
    }

    /// A rename on Windows replaces no file, so only its source can lose a name.
    pub fn add_rename(&mut self, source: &Argument) {
        self.add_target(source, Effect::Move);
        self.mark_unknown();
    }
}
