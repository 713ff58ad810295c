//! Brace expansion, which works on a word's source.

use brush_parser::ParserOptions;
use brush_parser::word::{BraceExpressionMember, BraceExpressionOrText, parse_brace_expansions};

use crate::shell::analyzer::MAX_LIST_LENGTH;
use crate::shell::limits::exceeds_bracket_limit;

/// Returns `None` past a limit.
pub fn expand_braces(source: &str) -> Option<Vec<String>> {
    // The parser drops the padding of `{01..10}`, and panics on a number that overflows.
    let has_unsupported_number = source.contains("..")
        && source.split(|c: char| !c.is_ascii_digit()).any(|number| number.len() > 18)
        || source.split(['{', '}']).filter(|part| part.contains("..") && !part.contains(['/', ','])).any(
            |range| {
                range
                    .split("..")
                    .any(|number| number.len() > 1 && number.trim_start_matches('-').starts_with('0'))
            },
        );
    if exceeds_bracket_limit(source) || has_unsupported_number {
        return None;
    }
    match parse_brace_expansions(source, &ParserOptions::default()).ok()? {
        Some(parts) => expand_parts(&parts),
        None => Some(vec![source.into()]),
    }
}

fn expand_parts(parts: &[BraceExpressionOrText]) -> Option<Vec<String>> {
    let mut words = vec![String::new()];
    for part in parts {
        let suffixes = match part {
            BraceExpressionOrText::Text(text) => vec![text.clone()],
            BraceExpressionOrText::Expr(members) => {
                members.iter().map(expand_member).collect::<Option<Vec<_>>>()?.concat()
            }
        };
        if words.len() * suffixes.len() > MAX_LIST_LENGTH {
            return None;
        }
        words = words
            .iter()
            .flat_map(|word| suffixes.iter().map(move |suffix| format!("{word}{suffix}")))
            .collect();
    }
    Some(words)
}

fn expand_member(member: &BraceExpressionMember) -> Option<Vec<String>> {
    let list_range = |start: i64, end: i64, increment: i64| {
        let step = increment.abs().max(1) * if end < start { -1 } else { 1 };
        let count = (end - start) / step + 1;
        (count <= MAX_LIST_LENGTH as i64).then(|| (0..count).map(move |index| start + index * step))
    };
    match member {
        BraceExpressionMember::Child(parts) => expand_parts(parts),
        BraceExpressionMember::NumberSequence { start, end, increment } => {
            Some(list_range(*start, *end, *increment)?.map(|number| number.to_string()).collect())
        }
        BraceExpressionMember::CharSequence { start, end, increment } => {
            let codes = list_range(*start as i64, *end as i64, *increment)?;
            Some(codes.map(|code| format!("'{}'", code as u8 as char)).collect())
        }
    }
}
