//! Reads `sed`'s arguments, and checks its script for commands that write files or run programs.

use std::iter::Peekable;
use std::str::Chars;

use super::options::{Options, may_hide_option};
use crate::shell::analyzer::argument::Argument;

const HARMLESS_OPTIONS: &str = "-n -e -E -r -s -u -z --quiet --silent --expression \
    --regexp-extended --separate --null-data --posix --follow-symlinks";

pub struct Invocation {
    pub files: Vec<Argument>,
    pub is_in_place: bool,
    /// Whether nothing is written but the output, or `files` if `is_in_place`.
    pub has_only_edits: bool,
}

pub fn parse_invocation(arguments: &[Argument]) -> Invocation {
    let (mut is_in_place, mut has_backup) = (false, false);
    let mut other_arguments = Vec::new();
    let mut remaining = arguments.iter().peekable();
    // `-i` takes an attached suffix, or on macOS a separate one.
    while let Some(argument) = remaining.next() {
        let text = argument.text.as_str();
        let after_flags =
            text.strip_prefix('-').map(|flags| flags.trim_start_matches(['n', 'E', 'r', 's', 'u', 'z']));
        match after_flags.and_then(|flags| flags.strip_prefix(['i', 'I'])).or(text.strip_prefix("--in-place"))
        {
            Some(suffix) => {
                let separate_suffix =
                    remaining.next_if(|next| matches!(next.as_literal(), Some("" | ".bak")));
                is_in_place = true;
                has_backup |=
                    !suffix.is_empty() || separate_suffix.is_some_and(|suffix| !suffix.text.is_empty());
            }
            None => other_arguments.push(argument.clone()),
        }
    }
    let options = Options::parse(&other_arguments, "-e -f -l --expression --file");
    let mut scripts: Vec<_> = options.get_values("-e --expression").cloned().collect();
    let mut files = options.operands.clone();
    if scripts.is_empty() && !options.has_any("-f --file") && !files.is_empty() {
        scripts.push(files.remove(0));
    }
    let has_only_edits = !has_backup
        && options.has_only(HARMLESS_OPTIONS)
        && !may_hide_option(arguments)
        && scripts.iter().all(|script| script.as_literal().and_then(check_script).is_some());
    Invocation { files, is_in_place, has_only_edits }
}

/// Returns `None` unless every command of `script` is known to be harmless.
fn check_script(script: &str) -> Option<()> {
    let mut characters = script.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '/' => skip_delimited(&mut characters, '/', true)?,
            's' | 'y' => {
                let delimiter = characters.next()?;
                skip_delimited(&mut characters, delimiter, character == 's')?;
                skip_delimited(&mut characters, delimiter, false)?;
                while characters.next_if(|flag| "gpiImM".contains(*flag) || flag.is_ascii_digit()).is_some() {
                }
            }
            // The remainder of the line is text.
            'a' | 'i' | 'c' => while characters.next_if(|next| *next != '\n').is_some() {},
            _ if character.is_ascii_digit() || " \t\n;,$!~+{}=IpPdDqQnNgGhHxlz".contains(character) => {}
            _ => return None,
        }
    }
    Some(())
}

fn skip_delimited(characters: &mut Peekable<Chars>, delimiter: char, is_regex: bool) -> Option<()> {
    loop {
        match characters.next()? {
            character if character == delimiter => return Some(()),
            '\\' => _ = characters.next()?,
            '[' if is_regex => {
                characters.next_if_eq(&'^');
                characters.next_if_eq(&']');
                while let Some(member) = characters.next().filter(|member| *member != ']') {
                    if member == '[' && characters.next_if(|next| ":.=".contains(*next)).is_some() {
                        characters.find(|next| *next == ']')?;
                    }
                }
            }
            _ => {}
        }
    }
}
