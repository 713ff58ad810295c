//! The command line of `powershell` and `pwsh`.

use crate::shell::analysis::Dialect;
use crate::shell::analyzer::argument::Argument;
use crate::shell::analyzer::{Analyzer, Stream};

const VALUE_PARAMETERS: [&str; 8] = [
    "executionpolicy",
    "ep",
    "windowstyle",
    "inputformat",
    "outputformat",
    "version",
    "configurationname",
    "settingsfile",
];

impl Analyzer<'_> {
    pub fn run_powershell_program(&mut self, program: &str, arguments: &[Argument], input: Stream) {
        let mut remaining = arguments;
        let source = loop {
            let Some((first, suffix)) = remaining.split_first() else { break None };
            let name = first.text.trim_start_matches(['-', '/']).to_ascii_lowercase();
            let abbreviates = |parameter: &str| !name.is_empty() && parameter.starts_with(&name);
            if !first.text.starts_with(['-', '/']) {
                // `pwsh` takes a script's path here.
                break (program == "powershell").then(|| Argument::join(remaining, " "));
            } else if abbreviates("command") {
                break match (suffix, input) {
                    ([only], lines) if only.text == "-" => lines.map(|lines| Argument::join(&lines, "\n")),
                    _ => Some(Argument::join(suffix, " ")),
                };
            } else if abbreviates("encodedcommand") || name == "ec" {
                break suffix
                    .first()
                    .and_then(|encoded| Some(encoded.with_text(decode_command(encoded.as_literal()?)?)));
            } else if abbreviates("file") || name.contains('/') {
                break None;
            }
            let is_directory = name == "wd" || name.len() > 1 && abbreviates("workingdirectory");
            if is_directory && let Some(directory) = suffix.first() {
                self.enter_directory(directory);
            }
            let has_value = is_directory || VALUE_PARAMETERS.into_iter().any(abbreviates);
            remaining = suffix.get(usize::from(has_value)..).unwrap_or_default();
        };
        match source {
            Some(source) => self.run_child_shell(&source, Dialect::PowerShell, |_| {}),
            None => self.mark_unknown(),
        }
    }
}

/// Decodes the base64 of UTF-16LE text.
fn decode_command(encoded: &str) -> Option<String> {
    const ALPHABET: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let (mut units, mut bits, mut bit_count) = (Vec::new(), 0_usize, 0);
    for character in encoded.trim_end_matches('=').chars() {
        bits = bits << 6 | ALPHABET.find(character)?;
        bit_count += 6;
        if bit_count >= 16 {
            bit_count -= 16;
            units.push(((bits >> bit_count) as u16).swap_bytes());
        }
    }
    String::from_utf16(&units).ok()
}
