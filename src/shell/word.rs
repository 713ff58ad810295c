//! One shell word, split into literal text and expansions.

use brush_parser::ParserOptions;
use brush_parser::word::{self, Parameter, ParameterExpr, WordPiece, WordPieceWithSource};

use super::limits::exceeds_bracket_limit;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WordPart {
    /// Text that is subject to tilde, brace and glob expansion.
    Unquoted(String),
    Quoted(String),
    /// `$NAME` or `${NAME}`.
    Variable(String),
    /// The source of a command substitution.
    Substitution(String),
    /// Any other expansion, or a word that exceeds the limits.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Word {
    /// The word as it was written, with its quotes.
    pub source: String,
    pub parts: Vec<WordPart>,
}

impl Word {
    pub(super) fn parse(source: &str) -> Word {
        let mut parts = Vec::new();
        match parse_pieces(source) {
            Some(pieces) => append_parts(&mut parts, pieces, false),
            None => parts.push(WordPart::Unknown),
        }
        Word { source: source.into(), parts }
    }

    /// The text without its quotes, or `None` if the word has an expansion.
    pub fn to_literal(&self) -> Option<String> {
        let texts = self.parts.iter().map(|part| match part {
            WordPart::Unquoted(text) | WordPart::Quoted(text) => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }
}

/// The word parser reads the body of a here-document in `$(...)` as code, so a parenthesis or quote in it would turn
/// the remaining text into commands.
fn has_here_document(word: &str) -> bool {
    word.split_once("$(").is_some_and(|(_, code)| code.contains('\n') && code.contains("<<"))
}

/// Returns `None` if `source` is invalid or exceeds the limits. A leading `~` stays text.
pub(super) fn parse_pieces(source: &str) -> Option<Vec<WordPieceWithSource>> {
    if !source.contains(['$', '`', '\'', '"', '\\']) {
        let piece = WordPiece::Text(source.into());
        return Some(vec![WordPieceWithSource { piece, start_index: 0, end_index: source.len() }]);
    }
    let is_single_quoted = source.starts_with('\'') && source[1..].find('\'') == source.len().checked_sub(2);
    if !is_single_quoted
        && source.contains('$')
        && (exceeds_bracket_limit(source) || has_here_document(source))
    {
        return None;
    }
    // Tilde expansion panics on `~99999999999999999999`.
    let options = ParserOptions { tilde_expansion_at_word_start: false, ..ParserOptions::default() };
    word::parse(source, &options).ok()
}

fn append_parts(parts: &mut Vec<WordPart>, pieces: Vec<WordPieceWithSource>, is_quoted: bool) {
    for WordPieceWithSource { piece, .. } in pieces {
        let part = match piece {
            WordPiece::DoubleQuotedSequence(inner) => {
                append_parts(parts, inner, true);
                continue;
            }
            WordPiece::Text(text) if !is_quoted => WordPart::Unquoted(text),
            WordPiece::Text(text) | WordPiece::SingleQuotedText(text) => WordPart::Quoted(text),
            WordPiece::EscapeSequence(text) => WordPart::Quoted(text[1..].into()),
            WordPiece::ParameterExpansion(ParameterExpr::Parameter {
                parameter: Parameter::Named(name),
                indirect: false,
            }) => WordPart::Variable(name),
            WordPiece::CommandSubstitution(source) | WordPiece::BackquotedCommandSubstitution(source) => {
                WordPart::Substitution(source)
            }
            _ => WordPart::Unknown,
        };
        parts.push(part);
    }
}
