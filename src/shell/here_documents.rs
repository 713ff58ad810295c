//! Hides the bodies of long here-documents from the tokenizer, so that they don't count against its limits.

use brush_parser::Token;

use super::error::ParseError;

/// With here-documents.
const MAX_TOTAL_BYTES: usize = 4 << 20;
/// A shorter body stays in the source.
const MIN_ELIDED_BYTES: usize = 1 << 10;
const PLACEHOLDER: &str = "elided-here-document\n";

/// The delimiter of the first `<<` in `line`, and whether it is `<<-`.
fn find_delimiter(line: &str) -> Option<(&str, bool)> {
    let (_, suffix) = line.split_once("<<")?;
    let word = suffix.trim_start_matches('-').trim_start().trim_start_matches(['\'', '"', '\\']);
    let delimiter = word.split(|c: char| c.is_whitespace() || "'\";&|<>()".contains(c)).next()?;
    (!delimiter.is_empty()).then_some((delimiter, suffix.starts_with('-')))
}

/// `source` with `PLACEHOLDER` for each long body, and those bodies. It ignores quoting, so `restore_bodies` must
/// confirm the result.
pub fn elide_bodies(source: &str) -> Result<(String, Vec<String>), ParseError> {
    if source.len() > MAX_TOTAL_BYTES || source.contains(PLACEHOLDER) {
        return Err(ParseError::LimitExceeded);
    }
    let (mut script, mut bodies) = (String::new(), Vec::new());
    let mut lines = source.split_inclusive('\n');
    while let Some(line) = lines.next() {
        script.push_str(line);
        let Some((delimiter, strips_tabs)) = find_delimiter(line) else { continue };
        let (mut body, mut unstripped_body) = (String::new(), String::new());
        let last_line = lines.find(|line| {
            let text = if strips_tabs { line.trim_start_matches('\t') } else { line };
            let is_last = text.strip_suffix('\n').unwrap_or(text) == delimiter;
            if !is_last {
                body.push_str(text);
                unstripped_body.push_str(line);
            }
            is_last
        });
        if last_line.is_some() && body.len() >= MIN_ELIDED_BYTES {
            script.push_str(PLACEHOLDER);
            bodies.push(body);
        } else {
            script.push_str(&unstripped_body);
        }
        script.extend(last_line);
    }
    Ok((script, bodies))
}

/// Fails unless each placeholder is a token, which shows that the tokenizer took it for a whole body.
pub fn restore_bodies(tokens: &mut [Token], bodies: Vec<String>) -> Result<(), ParseError> {
    let mut placeholders = tokens.iter_mut().filter_map(|token| match token {
        Token::Word(word, _) if word == PLACEHOLDER => Some(word),
        _ => None,
    });
    for body in bodies {
        *placeholders.next().ok_or(ParseError::LimitExceeded)? = body;
    }
    Ok(())
}
