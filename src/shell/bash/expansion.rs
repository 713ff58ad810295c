//! Expands a bash word: braces, `~`, parameters, substitutions and field splitting.

use brush_parser::ParserOptions;
use brush_parser::ast::IoHereDocument;
use brush_parser::word::{
    Parameter, ParameterExpr, ParameterTestType, SpecialParameter, WordPiece, WordPieceWithSource,
    parse_heredoc,
};

use super::braces::expand_braces;
use crate::shell::analyzer::Analyzer;
use crate::shell::analyzer::argument::{Argument, Extent};
use crate::shell::limits::{MAX_SOURCE_BYTES, exceeds_bracket_limit};
use crate::shell::programs::contains_word;
use crate::shell::word::parse_pieces;

/// The shell sets these without exporting them.
const SHELL_VARIABLES: &str = "_ RANDOM SRANDOM SECONDS EPOCHSECONDS EPOCHREALTIME LINENO UID EUID GID PPID GROUPS \
    HOST HOSTNAME HOSTTYPE MACHTYPE OSTYPE REPLY OPTARG OPTIND MAPFILE FUNCNAME PIPESTATUS DIRSTACK SHELL SHLVL \
    USERNAME HISTFILE IFS PATH";

/// The fields of one word.
#[derive(Default)]
struct Fields {
    complete: Vec<Argument>,
    /// The values that make up the current field, each with whether it is quoted.
    segments: Vec<(Argument, bool)>,
    /// Whether the word is one value, as in an assignment, with no splitting or globs.
    is_scalar: bool,
}

impl Fields {
    fn push_values(&mut self, values: Vec<Argument>, is_quoted: bool) {
        if self.is_scalar {
            return self.segments.push((Argument::join(&values, " "), true));
        }
        for (index, value) in values.into_iter().enumerate() {
            if index > 0 {
                self.finish_field();
            }
            if is_quoted || value.as_literal().is_none() || !value.text.contains([' ', '\t', '\n']) {
                self.segments.push((value, is_quoted));
                continue;
            }
            for (index, text) in value.text.split([' ', '\t', '\n']).enumerate() {
                if index > 0 {
                    self.finish_field();
                }
                self.segments.push((value.with_text(text), false));
            }
        }
    }

    fn finish_field(&mut self) {
        let mut segments = std::mem::take(&mut self.segments);
        let is_quoted = segments.iter().any(|(_, is_quoted)| *is_quoted);
        segments.retain(|(value, _)| *value != Argument::default());
        let has_wildcard =
            segments.iter().any(|(value, is_quoted)| !is_quoted && value.text.contains(['*', '?', '[', '(']));
        let mut pattern = String::new();
        for (value, is_quoted) in segments.iter().filter(|_| has_wildcard) {
            for character in value.text.chars() {
                if character == '\\' || *is_quoted && "*?[](".contains(character) {
                    pattern.push('\\');
                }
                pattern.push(character);
            }
        }
        let values: Vec<_> = segments.into_iter().map(|(value, _)| value).collect();
        let mut field = Argument::join(&values, "");
        if has_wildcard && !self.is_scalar && field.extent == Extent::Exact {
            field.pattern = Some(pattern);
        }
        if is_quoted || field.is_unknown || !field.text.is_empty() {
            self.complete.push(field);
        }
    }
}

impl Analyzer<'_> {
    pub(super) fn expand_word(&mut self, source: &str) -> Vec<Argument> {
        let pieces = parse_pieces(source);
        let has_brace =
            |piece: &WordPieceWithSource| matches!(&piece.piece, WordPiece::Text(text) if text.contains('{'));
        let mut fields = Fields::default();
        if !pieces.iter().flatten().any(has_brace) || !source.contains(',') && !source.contains("..") {
            self.append_word(&mut fields, source, pieces);
        } else if let Some(words) = expand_braces(source) {
            for word in self.limit_expansion(words.into_iter().map(Argument::new).collect()) {
                self.append_word(&mut fields, &word.text, word.as_literal().and_then(parse_pieces));
            }
        } else {
            self.append_word(&mut fields, source, None);
        }
        for field in fields.complete.iter_mut().filter(|_| self.scope.is_glob_disabled) {
            field.pattern = None;
        }
        fields.complete
    }

    pub(super) fn expand_to_scalar(&mut self, source: &str) -> Argument {
        let mut fields = Fields { is_scalar: true, ..Fields::default() };
        self.append_word(&mut fields, source, parse_pieces(source));
        fields.complete.pop().unwrap_or_default()
    }

    pub(super) fn expand_here_document(&mut self, document: &IoHereDocument) -> Argument {
        let text = &document.doc.value;
        if !document.requires_expansion || !text.contains(['$', '`', '\\']) {
            return Argument::new(text);
        }
        let is_within_limits =
            text.len() <= MAX_SOURCE_BYTES && !(text.contains('$') && exceeds_bracket_limit(text));
        let Some(Ok(pieces)) = is_within_limits.then(|| parse_heredoc(text, &ParserOptions::default()))
        else {
            return self.skip_expansion(text);
        };
        let mut fields = Fields { is_scalar: true, ..Fields::default() };
        self.append_pieces(&mut fields, text, &pieces, true);
        fields.finish_field();
        fields.complete.pop().unwrap_or_default()
    }

    /// The value of an expansion that isn't evaluated. Its `source` may still run commands or assign variables.
    fn skip_expansion(&mut self, source: &str) -> Argument {
        if ["$(", "`", "<(", ">(", "@P", "${ ", "${|"].iter().any(|syntax| source.contains(syntax)) {
            self.mark_unknown();
        }
        self.scope.has_unknown_variables |= source.contains(":=") || source.contains(":?");
        Argument::new_unknown()
    }

    pub(super) fn run_arithmetic(&mut self, expression: &str) {
        self.skip_expansion(expression);
        let is_assignment = ["=", "++", "--"].iter().any(|operator| expression.contains(operator));
        for name in expression.split(|c| !is_name_character(c)) {
            if is_assignment && name.starts_with(|c: char| !c.is_ascii_digit()) {
                self.set_variable(name, vec![Argument::new_unknown()]);
            }
        }
    }

    /// Marks the variables of a word in a condition. `-d "$name/"` is true for an empty `name`, so it is no check.
    pub(super) fn mark_word_tested(&mut self, source: &str, is_comparison: bool) {
        if is_comparison || !source.trim_end_matches('"').ends_with('/') {
            for suffix in source.split('$').skip(1) {
                let name = suffix.trim_start_matches(['{', '#']).split(|c| !is_name_character(c)).next();
                self.mark_tested(name.unwrap_or_default(), is_comparison);
            }
        }
    }

    fn append_word(&mut self, fields: &mut Fields, source: &str, pieces: Option<Vec<WordPieceWithSource>>) {
        let Some(mut pieces) = pieces else {
            return fields.complete.push(self.skip_expansion(source));
        };
        let is_only_piece = pieces.len() == 1;
        if let Some(WordPiece::Text(text)) = pieces.first_mut().map(|first| &mut first.piece) {
            // bash also expands the `~` of `of=~/file`.
            let is_name =
                |name: &str| !fields.is_scalar && !name.is_empty() && name.chars().all(is_name_character);
            let start = text.find("=~").filter(|index| is_name(&text[..*index])).map_or(0, |index| index + 1);
            let end =
                text[start..].find('/').map(|index| start + index).or(is_only_piece.then_some(text.len()));
            if let Some(end) = end.filter(|_| text[start..].starts_with('~')) {
                fields.segments.push((Argument::new(&text[..start]), true));
                fields.segments.push((self.expand_tilde(&text[start + 1..end]), true));
                text.drain(..end);
            }
        }
        self.append_pieces(fields, source, &pieces, false);
        fields.finish_field();
    }

    fn expand_tilde(&self, user: &str) -> Argument {
        let is_current_user = || self.get_variable("USER").is_some_and(|values| values[0].text == user);
        match user {
            "+" => self.get_directory(),
            _ if user.is_empty() || is_current_user() => self.get_home_directory(),
            _ => Argument::new_unknown(),
        }
    }

    fn append_pieces(
        &mut self,
        fields: &mut Fields,
        source: &str,
        pieces: &[WordPieceWithSource],
        is_quoted: bool,
    ) {
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            match piece {
                WordPiece::Text(text) => {
                    // zsh runs the code of `=(...)` and of a glob qualifier, and bash that of `${ ...; }`.
                    if !is_quoted && text.contains('(') || text.contains("${") {
                        self.mark_unknown();
                    }
                    fields.segments.push((Argument::new(text), is_quoted));
                }
                WordPiece::SingleQuotedText(text) => fields.push_values(vec![Argument::new(text)], true),
                WordPiece::AnsiCQuotedText(text) if !text.contains('\\') => {
                    fields.push_values(vec![Argument::new(text)], true)
                }
                WordPiece::EscapeSequence(text) if text == "\\\n" => {}
                WordPiece::EscapeSequence(text) => fields.push_values(vec![Argument::new(&text[1..])], true),
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    fields.segments.push((Argument::default(), true));
                    self.append_pieces(fields, source, inner, true);
                }
                WordPiece::ParameterExpansion(expression) => {
                    let piece_source = source.get(*start_index..*end_index).unwrap_or(source);
                    let values = self.expand_parameter(expression).map(|values| self.limit_expansion(values));
                    let mut values = values.unwrap_or_else(|| vec![self.skip_expansion(piece_source)]);
                    if !is_quoted && !fields.is_scalar && self.scope.variables.contains_key("IFS") {
                        values.iter_mut().for_each(|value| value.is_guess = true);
                    }
                    fields.push_values(values, is_quoted);
                }
                WordPiece::CommandSubstitution(script) | WordPiece::BackquotedCommandSubstitution(script) => {
                    let output = self.run_in_subshell(|analyzer| analyzer.run_bash_source(script));
                    let lines = output.unwrap_or_else(|| vec![Argument::new_unknown()]);
                    fields.push_values(
                        if is_quoted { vec![Argument::join(&lines, "\n")] } else { lines },
                        is_quoted,
                    );
                }
                WordPiece::ArithmeticExpression(expression) => {
                    self.run_arithmetic(&expression.value);
                    fields.push_values(vec![Argument::new_unknown()], true);
                }
                WordPiece::AnsiCQuotedText(_) | WordPiece::TildeExpansion(_) => {
                    fields.push_values(vec![Argument::new_unknown()], true);
                }
            }
        }
    }

    /// Returns `None` for an expression that isn't evaluated.
    fn expand_parameter(&mut self, expression: &ParameterExpr) -> Option<Vec<Argument>> {
        let is_missing =
            |values: &Option<Vec<Argument>>, test_type: &ParameterTestType| match values.as_deref() {
                Some([value]) => {
                    matches!(test_type, ParameterTestType::UnsetOrNull) && value.as_literal() == Some("")
                }
                values => values.is_none(),
            };
        match expression {
            ParameterExpr::Parameter { parameter, indirect: false } => {
                let values = self.get_parameter(parameter)?;
                Some(values.unwrap_or_else(|| match parameter {
                    Parameter::Named(name) => vec![self.expand_unset_variable(name)],
                    Parameter::Positional(number) => vec![self.expand_unset_variable(&number.to_string())],
                    _ => Vec::new(),
                }))
            }
            ParameterExpr::UseDefaultValues { parameter, indirect: false, test_type, default_value }
            | ParameterExpr::AssignDefaultValues { parameter, indirect: false, test_type, default_value } => {
                let values = self.get_parameter(parameter)?;
                let mut default = self.expand_to_scalar(default_value.as_deref().unwrap_or_default());
                if !is_missing(&values, test_type) {
                    return values;
                }
                if self.scope.has_unknown_variables {
                    (default.is_guess, default.is_unknown) =
                        (true, default.is_unknown || default.text.is_empty());
                }
                self.unset_count += 1;
                if let (ParameterExpr::AssignDefaultValues { .. }, Parameter::Named(name)) =
                    (expression, parameter)
                {
                    self.set_variable(name, vec![default.clone()]);
                }
                Some(vec![default])
            }
            ParameterExpr::IndicateErrorIfNullOrUnset {
                parameter,
                indirect: false,
                test_type,
                error_message,
            } => {
                self.skip_expansion(error_message.as_deref().unwrap_or_default());
                let values = self.get_parameter(parameter)?;
                if let Parameter::Named(name) = parameter {
                    self.mark_tested(name, false);
                }
                if is_missing(&values, test_type) { Some(vec![Argument::new_unknown()]) } else { values }
            }
            ParameterExpr::RemoveSmallestSuffixPattern {
                parameter,
                indirect: false,
                pattern: Some(suffix),
            } if suffix.chars().all(|c| is_name_character(c) || "./-".contains(c)) => {
                let strip_suffix = |value: &Argument| {
                    value.with_text(value.text.strip_suffix(suffix).unwrap_or(&value.text))
                };
                Some(self.get_parameter(parameter)??.iter().map(strip_suffix).collect())
            }
            _ => None,
        }
    }

    /// Returns `None` if the value is unknown, and `Some(None)` if `parameter` is unset.
    fn get_parameter(&self, parameter: &Parameter) -> Option<Option<Vec<Argument>>> {
        match parameter {
            Parameter::Named(name) if name == "PWD" => Some(Some(vec![self.get_directory()])),
            Parameter::Named(name) if name == "HOME" => Some(Some(vec![self.get_home_directory()])),
            Parameter::Named(name) if name == "OLDPWD" && !self.scope.variables.contains_key(name) => None,
            Parameter::Named(name) => {
                let values = self.get_variable(name).map(|mut values| vec![values.swap_remove(0)]);
                let is_shell_variable = contains_word(SHELL_VARIABLES, name)
                    || name.starts_with("BASH")
                    || name.starts_with("ZSH");
                (values.is_some() || !is_shell_variable).then_some(values)
            }
            Parameter::NamedWithAllIndices { name, concatenate: false } => {
                Some(Some(self.get_variable(name)?))
            }
            Parameter::Special(SpecialParameter::AllPositionalParameters { concatenate: false }) => {
                Some(Some(self.scope.variables.get("@")?.values.to_vec()))
            }
            Parameter::Positional(0) => Some(Some(self.scope.variables.get("0")?.values.to_vec())),
            // A condition tested it.
            Parameter::Positional(number)
                if self.scope.variables.contains_key(&number.to_string())
                    && self.scope.variables.get("@")?.values.len() < *number as usize =>
            {
                None
            }
            Parameter::Positional(number) => {
                let values = &self.scope.variables.get("@")?.values;
                // An unknown value or a glob may be any number of parameters.
                let mut preceding = values.iter().take(*number as usize);
                let is_certain = preceding.all(|value| !value.is_unknown && value.pattern.is_none());
                is_certain.then(|| values.get(*number as usize - 1).map(|value| vec![value.clone()]))
            }
            _ => None,
        }
    }
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
