//! Input limits for `brush-parser`, which recurses and backtracks without limits of its own.

use brush_parser::Token;

use super::error::ParseError;

pub const MAX_SOURCE_BYTES: usize = 16 << 10;
/// The tokenizer recurses at `$(`, `${` and `$[`, so their count bounds its depth.
const MAX_EXPANSION_COUNT: usize = 128;
const MAX_TOKEN_COUNT: usize = 1024;
/// The grammar recurses at each of `COMPOUND_KEYWORDS` and at `(`.
const MAX_COMPOUND_COUNT: usize = 48;
const COMPOUND_KEYWORDS: [&str; 10] =
    ["{", "[[", "!", "if", "for", "while", "until", "case", "coproc", "function"];
/// Each level of parentheses, and each nested `case`, can double the time to reject a script.
const MAX_PARENTHESIS_DEPTH: usize = 5;
const MAX_CASE_COUNT: usize = 3;
/// Each bracket inside an expansion or array index can multiply the time to parse a word by about 20.
const MAX_WORD_BRACKET_COUNT: usize = 3;

pub fn check_source(source: &str) -> Result<(), ParseError> {
    let is_expansion = |pair: &&[u8]| matches!(pair, [b'$', b'(' | b'{' | b'[']);
    if source.len() > MAX_SOURCE_BYTES
        || source.as_bytes().windows(2).filter(is_expansion).count() > MAX_EXPANSION_COUNT
    {
        return Err(ParseError::LimitExceeded);
    }
    Ok(())
}

pub fn check_tokens(tokens: &[Token]) -> Result<(), ParseError> {
    let (mut compound_count, mut case_count, mut depth) = (0, 0, 0_usize);
    for (index, token) in tokens.iter().enumerate() {
        match token {
            Token::Operator(operator, _) if operator == "(" => {
                compound_count += 1;
                depth += 1;
            }
            Token::Operator(operator, _) if operator == ")" => depth = depth.saturating_sub(1),
            Token::Operator(..) => {}
            Token::Word(word, _) => {
                compound_count += usize::from(COMPOUND_KEYWORDS.contains(&word.as_str()));
                case_count += usize::from(word == "case");
                if starts_with_array_index(word) && exceeds_bracket_limit(word) {
                    return Err(ParseError::LimitExceeded);
                }
                if tokens.get(index + 1).is_some_and(|next| is_descriptor_overflow(token, next)) {
                    return Err(ParseError::Syntax);
                }
            }
        }
        if index >= MAX_TOKEN_COUNT
            || compound_count > MAX_COMPOUND_COUNT
            || case_count > MAX_CASE_COUNT
            || depth > MAX_PARENTHESIS_DEPTH
        {
            return Err(ParseError::LimitExceeded);
        }
    }
    Ok(())
}

pub fn exceeds_bracket_limit(word: &str) -> bool {
    word.bytes().filter(|byte| b"([{".contains(byte)).count() > MAX_WORD_BRACKET_COUNT
}

/// The grammar tries to parse every word as `name[index]=value`.
fn starts_with_array_index(word: &str) -> bool {
    let suffix = word.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    suffix.len() < word.len() && suffix.starts_with('[')
}

/// The grammar panics on `99999999999>file`.
fn is_descriptor_overflow(word: &Token, next: &Token) -> bool {
    word.location().end.index == next.location().start.index
        && next.to_str().starts_with(['<', '>'])
        && word.to_str().bytes().all(|byte| byte.is_ascii_digit())
        && word.to_str().parse::<i32>().is_err()
}
