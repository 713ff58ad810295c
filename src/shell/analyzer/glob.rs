//! Expands globs one component at a time. No pattern is recursive, so a symlink loop is harmless.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use gix_glob::wildmatch::Mode;

use super::Analyzer;
use super::argument::{Argument, Extent};
use crate::shell::analysis::Dialect;

/// The directory entries that one analysis reads.
const MAX_ENTRY_COUNT: usize = 10_000;
const GLOB_TIMEOUT: Duration = Duration::from_millis(250);

fn unescape_pattern(pattern: &str) -> String {
    let mut characters = pattern.chars();
    std::iter::from_fn(|| characters.next().and_then(|c| if c == '\\' { characters.next() } else { Some(c) }))
        .collect()
}

fn has_wildcard(component: &str) -> bool {
    let mut is_escaped = false;
    component.char_indices().any(|(index, character)| {
        let is_wildcard = !is_escaped
            && ("*?(".contains(character) || character == '[' && component[index..].contains(']'));
        is_escaped = !is_escaped && character == '\\';
        is_wildcard
    })
}

impl Analyzer<'_> {
    /// Replaces each glob with its matches. One that has none stays as it is.
    pub fn expand_globs(&mut self, arguments: &[Argument]) -> Vec<Argument> {
        let mut expanded = Vec::new();
        for argument in arguments {
            let pattern = argument.pattern.as_deref().filter(|_| !argument.is_unknown);
            let matches = pattern.map(|pattern| self.expand_glob(argument, pattern)).unwrap_or_default();
            if matches.is_empty() {
                expanded.push(Argument { pattern: None, ..argument.clone() });
            }
            expanded.extend(matches);
        }
        expanded
    }

    fn expand_glob(&mut self, argument: &Argument, pattern: &str) -> Vec<Argument> {
        let components: Vec<_> = pattern.split('/').collect();
        let Some(index) = components.iter().position(|component| has_wildcard(component)) else {
            return Vec::new();
        };
        let (literal, components) = components.split_at(index);
        let prefix: String = literal.iter().map(|component| unescape_pattern(component) + "/").collect();
        let template = Argument { pattern: None, wildcard_directory: None, ..argument.clone() };
        let root = Argument {
            text: if prefix.is_empty() { "./".into() } else { prefix.clone() },
            ..template.clone()
        };
        let Some((directory, is_guess)) = self.resolve_path(&root) else { return Vec::new() };
        let is_whole = argument.extent != Extent::Subset
            && components.iter().all(|component| component.bytes().all(|byte| byte == b'*'));
        let wildcard_directory = is_whole.then(|| directory.clone());
        // Extended globs and zsh's qualifiers aren't evaluated.
        let has_group = components.iter().any(|component| component.replace("\\(", "").contains('('));
        let Some(matches) = (!has_group).then(|| self.find_matches(&directory, components)).flatten() else {
            return vec![root.with_extent(if is_whole { Extent::Children } else { Extent::Subset })];
        };
        let convert_match = |suffix: OsString| Argument {
            text: format!("{prefix}{}", suffix.to_string_lossy()),
            raw_path: suffix.to_str().is_none().then(|| directory.join(&suffix)),
            is_guess,
            wildcard_directory: wildcard_directory.clone(),
            ..template.clone()
        };
        let mut arguments: Vec<_> = matches.into_iter().map(convert_match).collect();
        // `**/` is recursive in zsh, and in bash with `globstar`.
        if components[..components.len() - 1].contains(&"**") {
            arguments.push(Argument { is_guess: true, ..root.to_filtered() });
        }
        arguments
    }

    /// The matching paths relative to `directory`, or `None` past a limit.
    fn find_matches(&mut self, directory: &Path, components: &[&str]) -> Option<Vec<OsString>> {
        let is_bash = self.dialect == Dialect::Bash;
        let mode = if is_bash { Mode::empty() } else { Mode::IGNORE_CASE };
        let mut suffixes = vec![OsString::new()];
        for (index, component) in components.iter().enumerate() {
            let matches_dotfiles =
                !is_bash || self.scope.globs_dotfiles || unescape_pattern(component).starts_with('.');
            let mut next_suffixes = Vec::new();
            for mut parent in suffixes {
                parent.push(if index == 0 { "" } else { "/" });
                let mut names = vec![unescape_pattern(component).into()];
                if has_wildcard(component) {
                    names = self.list_directory(&directory.join(&parent))?;
                    names.retain(|name| {
                        (matches_dotfiles || !name.as_encoded_bytes().starts_with(b"."))
                            && matches_name(component, &name.to_string_lossy(), mode)
                    });
                } else if directory.join(&parent).join(&names[0]).symlink_metadata().is_err() {
                    continue;
                }
                next_suffixes
                    .extend(names.into_iter().map(|name| OsString::from_iter([parent.clone(), name])));
            }
            suffixes = next_suffixes;
        }
        Some(suffixes)
    }

    /// The sorted names in `directory`, or `None` past a limit.
    pub fn list_directory(&mut self, directory: &Path) -> Option<Vec<OsString>> {
        let is_exhausted = |analyzer: &Self| {
            analyzer.entry_count > MAX_ENTRY_COUNT || analyzer.start_time.elapsed() > GLOB_TIMEOUT
        };
        let mut names = Vec::new();
        if is_exhausted(self) {
            return None;
        }
        for entry in directory.read_dir().into_iter().flatten().map_while(Result::ok) {
            self.entry_count += 1;
            if is_exhausted(self) {
                return None;
            }
            names.push(entry.file_name());
        }
        names.sort_unstable();
        Some(names)
    }

    /// Sets the pattern of a PowerShell or cmd path, whose wildcards are active even in quotes.
    pub fn enable_wildcards(&self, argument: &Argument) -> Argument {
        let wildcards: &[char] = if self.dialect == Dialect::Cmd { &['*', '?'] } else { &['*', '?', '['] };
        let text = argument.text.replace('\\', "/");
        let text = text.strip_prefix("//?/").unwrap_or(&text);
        if !text.contains(wildcards)
            || argument.extent != Extent::Exact
            || argument.wildcard_directory.is_some()
        {
            return argument.clone();
        }
        let mut pattern = text.replace('(', "\\(");
        if self.dialect == Dialect::Cmd {
            pattern = pattern.replace('[', "\\[").replace("*.*", "*");
        }
        Argument { pattern: Some(pattern), ..argument.clone() }
    }
}

/// `wildmatch` compares bytes, so each non-ASCII character is first mapped to one byte.
fn matches_name(pattern: &str, name: &str, mode: Mode) -> bool {
    let alphabet: Vec<char> = pattern.chars().filter(|character| !character.is_ascii()).take(127).collect();
    let encode_character = |character: char| match u8::try_from(character) {
        Ok(byte @ ..128) => byte,
        _ => alphabet.iter().position(|entry| *entry == character).map_or(255, |index| 128 + index as u8),
    };
    let [pattern, name] = [pattern, name].map(|text| text.chars().map(encode_character).collect::<Vec<_>>());
    gix_glob::wildmatch(pattern.as_slice().into(), name.as_slice().into(), mode)
}
