//! A command's label: its programs, subcommands, option names and paths, with `…` for every other word.
//!
//! A label is itself a valid script whose label is identical, so stored labels can be redacted again.

use super::parse::{Command, Connector, Element, parse_script};
use super::programs::{self, OperandKind, ProgramSyntax, contains_word, get_program_syntax};
use super::tokens::{contains_token, is_secret_name};
use super::word::{Word, WordPart};

const PLACEHOLDER: &str = "…";
/// Each level of `sh -c` or `$(...)` gets half of its parent's length.
const MAX_LABEL_BYTES: usize = 300;
/// Nested source with a smaller limit isn't parsed, which bounds the recursion at two levels.
const MIN_NESTED_LABEL_BYTES: usize = MAX_LABEL_BYTES / 4;
const MAX_OPTION_BYTES: usize = 40;

pub fn format_command_label(source: &str) -> String {
    format_script(source, MAX_LABEL_BYTES)
}

fn format_script(source: &str, max_bytes: usize) -> String {
    if source.trim().is_empty() {
        return String::new();
    }
    if max_bytes < MIN_NESTED_LABEL_BYTES {
        return PLACEHOLDER.into();
    }
    let commands = parse_script(source)
        .or_else(|_| parse_script(&format!("{} {PLACEHOLDER}", get_plain_prefix(source))))
        .unwrap_or_default();
    let mut label = String::new();
    // The length of the longest prefix of `label` that leaves room for a final placeholder.
    let mut truncated_length = 0;
    for command in &commands {
        let mut separator = match command.connector {
            _ if label.is_empty() => "",
            Connector::Sequence => "; ",
            Connector::And => " && ",
            Connector::Or => " || ",
            Connector::Pipe => " | ",
        };
        for text in format_command(command, max_bytes / 2) {
            label.extend([separator, &text]);
            separator = " ";
            if label.len() + " ".len() + PLACEHOLDER.len() <= max_bytes {
                truncated_length = label.len();
            } else if label.len() > max_bytes {
                label.truncate(truncated_length);
                return append_placeholder(label);
            }
        }
    }
    if label.is_empty() { PLACEHOLDER.into() } else { label }
}

fn append_placeholder(label: String) -> String {
    match label.as_str() {
        "" => PLACEHOLDER.into(),
        text if text.ends_with(PLACEHOLDER) => label,
        text => format!("{text} {PLACEHOLDER}"),
    }
}

/// The complete words of unparsable `source` before its first quote, expansion, here-document or newline.
fn get_plain_prefix(source: &str) -> &str {
    let source = source.trim_start();
    let source = &source[..source.floor_char_boundary(MAX_LABEL_BYTES)];
    let end = source.find(['\'', '"', '\\', '`', '$', '(', ')', '<', '#', '\n']).unwrap_or(source.len());
    source[..end].rsplit_once(' ').map_or("", |(prefix, _)| prefix)
}

fn format_command(command: &Command, nested_max_bytes: usize) -> Vec<String> {
    let mut formatter = ArgumentFormatter {
        syntax: ProgramSyntax { takes_assignments: true, ..programs::UNKNOWN_PROGRAM },
        next_operand: OperandKind::Program,
        pending_value: None,
        nested_max_bytes,
    };
    let mut texts: Vec<String> = Vec::new();
    for element in &command.elements {
        let text = match element {
            Element::Word(word) => formatter.format_word(word),
            Element::Assignment { name, .. } => formatter.format_assignment(name),
            Element::InlineInput => Some(format!("<<< {PLACEHOLDER}")),
            Element::ProcessSubstitution(_) => formatter.skip_argument(),
            Element::Redirect { operator, target } => {
                let space = if operator.ends_with('&') { "" } else { " " };
                let target = if is_safe_name(target) { &target.source } else { PLACEHOLDER };
                Some(format!("{operator}{space}{target}"))
            }
        };
        let is_repeated_text = formatter.next_operand == OperandKind::Text
            && texts.last().is_some_and(|previous| previous == PLACEHOLDER);
        texts.extend(text.or_else(|| (!is_repeated_text).then(|| PLACEHOLDER.into())));
    }
    texts
}

/// How the previous option affects the next word, which may be its value.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PendingValue {
    ShownIfPath,
    Hidden,
}

/// Formats one command's arguments from left to right. Its methods return `None` for a hidden argument.
struct ArgumentFormatter {
    syntax: ProgramSyntax,
    next_operand: OperandKind,
    pending_value: Option<PendingValue>,
    nested_max_bytes: usize,
}

impl ArgumentFormatter {
    fn skip_argument(&mut self) -> Option<String> {
        if self.pending_value.take().is_none()
            && !matches!(self.next_operand, OperandKind::Name | OperandKind::Text)
        {
            self.next_operand = OperandKind::Unknown;
            self.syntax.is_shell = false;
        }
        None
    }

    fn format_assignment(&mut self, name: &str) -> Option<String> {
        if !self.syntax.takes_assignments || self.pending_value.is_some() || contains_token(name) {
            return self.skip_argument();
        }
        Some(format!("{name}={PLACEHOLDER}"))
    }

    fn format_word(&mut self, word: &Word) -> Option<String> {
        if self.next_operand == OperandKind::Text {
            return None;
        }
        if self.pending_value == Some(PendingValue::Hidden) && !word.source.starts_with("--") {
            return self.skip_argument();
        }
        if word.source.starts_with('-') {
            return self.format_option(&word.source);
        }
        if self.pending_value.is_none()
            && let Some(text) = self.format_quoted_pair(word).or_else(|| self.format_known_operand(word))
        {
            return Some(text);
        }
        self.skip_argument();
        match word.parts.as_slice() {
            [WordPart::Substitution(source)] => {
                Some(format!("$({})", format_script(source, self.nested_max_bytes)))
            }
            [WordPart::Variable(name)] if !name.contains(char::is_lowercase) && !contains_token(name) => {
                Some(format!("${name}"))
            }
            _ => (is_small_number(&word.source) || has_path_syntax(word)).then(|| word.source.clone()),
        }
    }

    /// `'NAME=value'` and `'--name=value'`, which is how `rewind run` quotes such arguments.
    fn format_quoted_pair(&mut self, word: &Word) -> Option<String> {
        let (name, _) = word.source.strip_prefix(['\'', '"'])?.split_once('=')?;
        if name.strip_prefix("--").is_some_and(is_long_option_name) {
            return self.format_option(&word.source[1..]);
        }
        let is_variable = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        (is_variable && self.syntax.takes_assignments).then(|| self.format_assignment(name))?
    }

    fn format_known_operand(&mut self, word: &Word) -> Option<String> {
        let text = word.source.as_str();
        match self.next_operand {
            // The duration in `timeout 60 make`.
            OperandKind::Program if is_duration(text) && !self.syntax.value_options.is_empty() => {}
            OperandKind::Program if is_safe_name(word) && !text.contains([' ', ':', '\\']) => {
                self.syntax = get_program_syntax(&word.to_literal().unwrap_or_default());
                self.next_operand = self.syntax.first_operand;
            }
            OperandKind::Subcommand if contains_word(programs::SUBCOMMANDS, text) => {
                let name_subcommands = std::mem::take(&mut self.syntax.name_subcommands);
                if contains_word(name_subcommands, text) {
                    self.next_operand = OperandKind::Name;
                } else if text == "run" && self.syntax.runs_scripts && !name_subcommands.is_empty() {
                    self.next_operand = OperandKind::ScriptName;
                } else if contains_word(programs::VALUE_SUBCOMMANDS, text) {
                    self.next_operand = OperandKind::Unknown;
                }
            }
            // After a subcommand, a word with spaces may be a command, as in `git rebase -x 'tool VALUE'`.
            OperandKind::Name
                if is_safe_name(word)
                    && (self.syntax.first_operand == OperandKind::Name || !text.contains(' ')) => {}
            OperandKind::ScriptName if is_safe_name(word) => drop(self.skip_argument()),
            OperandKind::ShellSource => {
                let label = format_script(&word.to_literal()?, self.nested_max_bytes);
                self.skip_argument();
                return Some(if label == PLACEHOLDER { label } else { quote_word(&label) });
            }
            _ => return None,
        }
        Some(text.into())
    }

    fn format_option(&mut self, option: &str) -> Option<String> {
        let (name, has_value) = option.split_once('=').map_or((option, false), |(name, _)| (name, true));
        let is_long = name.starts_with("--");
        let is_flag = contains_word(programs::LONG_FLAGS, option) || option == "--" || option == "-";
        if is_flag || is_small_number(&option[1..]) {
            self.pending_value = None;
            return Some(option.into());
        }
        if !is_long && !contains_word(programs::SINGLE_DASH_OPTIONS, option) {
            return self.format_short_options(&option[1..]);
        }
        if is_long && !is_long_option_name(&name[2..]) {
            return self.skip_argument();
        }
        self.stop_unwrapping();
        let value = if is_secret_name(name) { PendingValue::Hidden } else { PendingValue::ShownIfPath };
        self.pending_value = (!has_value).then_some(value);
        Some(if has_value { format!("{name}={PLACEHOLDER}") } else { name.into() })
    }

    /// Keeps the known flags of `cluster` and one more letter. The remainder may be a value, as in `-pVALUE`.
    fn format_short_options(&mut self, cluster: &str) -> Option<String> {
        let remainder = cluster.trim_start_matches(|letter| self.syntax.flags.contains(letter));
        let flags = &cluster[..cluster.len() - remainder.len()];
        let letter = remainder.chars().next().filter(char::is_ascii_alphabetic);
        if flags.len() > 6 || flags.is_empty() && letter.is_none() {
            return self.skip_argument();
        }
        let (letter_text, value) = remainder.split_at(usize::from(letter.is_some()));
        if self.syntax.is_shell && flags.contains('c') {
            self.next_operand = OperandKind::ShellSource;
        }
        // `sh -s` reads its script from standard input, so every operand is an argument.
        if self.syntax.is_shell && remainder.contains('s') {
            self.next_operand = OperandKind::Unknown;
            self.syntax.is_shell = false;
        }
        if letter.is_some_and(|letter| !self.syntax.value_options.contains(letter)) {
            self.stop_unwrapping();
        }
        self.pending_value = (letter.is_some() && value.is_empty()).then_some(PendingValue::ShownIfPath);
        Some(format!("-{flags}{letter_text}{}", if value.is_empty() { "" } else { PLACEHOLDER }))
    }

    /// After a wrapper's unknown option, any operand could be an argument and not the program.
    fn stop_unwrapping(&mut self) {
        if self.next_operand == OperandKind::Program {
            self.next_operand = OperandKind::Unknown;
            self.syntax = programs::UNKNOWN_PROGRAM;
        }
    }
}

fn quote_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn is_small_number(text: &str) -> bool {
    (1..=2).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_duration(text: &str) -> bool {
    text.len() <= 5 && text.trim_end_matches(['s', 'm', 'h']).parse::<u16>().is_ok()
}

fn is_long_option_name(name: &str) -> bool {
    name.len() <= MAX_OPTION_BYTES
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        && name.bytes().filter(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase()).count() <= 3
        && !contains_token(name)
}

/// Whether `word` can be shown where a name is expected: it is no URL, assignment, script or token.
fn is_safe_name(word: &Word) -> bool {
    let is_safe_part = |part: &WordPart| match part {
        WordPart::Unquoted(text) | WordPart::Quoted(text) => {
            text.chars().all(|c| c.is_alphanumeric() || !c.is_ascii() || " ._-+/~^@*?,:[]{}()".contains(c))
        }
        WordPart::Variable(_) => true,
        WordPart::Substitution(_) | WordPart::Unknown => false,
    };
    let text = word.source.as_str();
    let is_url = text.contains(':') && text.contains(['/', '@', '?']);
    word.parts.iter().all(is_safe_part)
        && !text.contains(PLACEHOLDER)
        && !text.contains(char::is_control)
        && !is_url
        && !contains_token(text)
}

/// Whether `word` is recognizable as a path without knowledge of the program.
fn has_path_syntax(word: &Word) -> bool {
    let text = word.source.trim_matches(['\'', '"']);
    let first_component = text.split('/').next().unwrap_or(text);
    let extension = text.rsplit_once('.').map_or("", |(_, extension)| extension);
    (contains_word(programs::CONVENTIONAL_PATHS, first_component)
        || contains_word(programs::FILE_EXTENSIONS, extension))
        && !text.contains([' ', ':', '@'])
        && is_safe_name(word)
}
