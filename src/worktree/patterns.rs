//! The rules of one file in gitignore syntax.

use std::borrow::Cow;

use bstr::ByteSlice;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};
use unicode_normalization::UnicodeNormalization;

use crate::platform::IS_CASE_INSENSITIVE;

#[derive(Clone, Default)]
pub struct Patterns {
    rules: Vec<Pattern>,
    folding: Folding,
}

/// The differences that a match ignores.
#[derive(Clone, Copy, Default)]
struct Folding {
    ignores_case: bool,
    /// Whether "é" matches however it is encoded.
    normalizes_unicode: bool,
}

impl Folding {
    /// ASCII case is left to the matcher.
    fn fold_text(self, text: &[u8]) -> Cow<'_, [u8]> {
        match text.to_str() {
            Ok(text) if self.normalizes_unicode && !text.is_ascii() => {
                let fold_case = |character: char| match self.ignores_case && !character.is_ascii() {
                    true => character.to_lowercase().next().unwrap_or(character),
                    false => character,
                };
                text.nfc().map(fold_case).collect::<String>().into_bytes().into()
            }
            _ => text.into(),
        }
    }
}

impl Patterns {
    /// A `.gitignore`. Git also sets `core.ignoreCase` by probing the file system.
    pub fn parse(text: &[u8], ignores_case: bool) -> Patterns {
        Patterns::new(text, Folding { ignores_case, normalizes_unicode: ignores_case || IS_CASE_INSENSITIVE })
    }

    /// The user's exclusions. A failed match would leak a file, so every line ending and both Unicode
    /// normalization forms are accepted.
    pub fn parse_exclusions(text: &[u8], ignores_case: bool) -> Patterns {
        Patterns::new(&text.replace("\r", "\n"), Folding { ignores_case, normalizes_unicode: true })
    }

    fn new(text: &[u8], folding: Folding) -> Patterns {
        let lines: Vec<_> = text.split_str("\n").map(|line| folding.fold_text(line)).collect();
        let rules = gix_ignore::parse(&bstr::join("\n", lines), false).map(|(rule, ..)| rule).collect();
        Patterns { rules, folding }
    }

    /// The rules whose pattern contains `text`. `None` if there is none.
    pub fn select_containing(&self, text: &[u8]) -> Option<Patterns> {
        let rules: Vec<_> = self.rules.iter().filter(|rule| rule.text.contains_str(text)).cloned().collect();
        (!rules.is_empty()).then_some(Patterns { rules, folding: self.folding })
    }

    /// Whether the last rule that matches `path` excludes it. `directory` contains the rule file.
    pub fn match_path(&self, directory: &[u8], path: &[u8], is_directory: bool) -> Option<bool> {
        if self.rules.is_empty() {
            return None;
        }
        let path = self.folding.fold_text(&path[directory.len() + usize::from(!directory.is_empty())..]);
        let name_start = path.rfind_byte(b'/').map(|slash| slash + 1);
        let case = if self.folding.ignores_case { Case::Fold } else { Case::Sensitive };
        let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
        let matches = |rule: &&Pattern| {
            rule.matches_repo_relative_path(path.as_bstr(), name_start, Some(is_directory), case, mode)
        };
        self.rules.iter().rev().find(matches).map(|rule| !rule.is_negative())
    }
}

/// The `.rewindignore` line that covers exactly `path`. A byte that can't be typed on one line becomes `?`.
pub fn format_inclusion(path: &[u8]) -> String {
    let mut pattern = String::from("!/");
    for chunk in path.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\\' | '*' | '?' | '[' | ']' => pattern.extend(['\\', character]),
                _ if character.is_control() => pattern += &"?".repeat(character.len_utf8()),
                _ => pattern.push(character),
            }
        }
        pattern += &"?".repeat(chunk.invalid().len());
    }
    // An editor or a terminal may drop a trailing space, even an escaped one.
    if let Some(stem) = pattern.strip_suffix(' ') {
        return format!("{stem}[ ]");
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inclusion_matches_its_path_and_no_similar_path() {
        let cases: [(&[u8], &[u8]); 11] = [
            (b"app/[id]/build", b"app/i/build"),
            (b"a*", b"ab"),
            (b"a?", b"ab"),
            (b"a\\b", b"ab"),
            (b"#a", b"a"),
            (b"!a", b"a"),
            (b"a  ", b"a"),
            (b"**/a", b"b/a"),
            (b"a\nb\r", b"a"),
            (b"a\xffb", b"ab"),
            (b"build", b"src/build"),
        ];
        for (path, similar_path) in cases {
            let pattern = format_inclusion(path);
            let patterns = Patterns::parse_exclusions(pattern.as_bytes(), false);
            assert_eq!(patterns.match_path(b"", path, true), Some(false), "{pattern}");
            assert_eq!(patterns.match_path(b"", similar_path, true), None, "{pattern}");
        }
    }
}
