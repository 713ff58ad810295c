//! Prints the result of a failed argument parse: help, the version or a usage error.

use std::ffi::OsString;

use clap::CommandFactory;
use clap::error::{ContextKind, ErrorKind};

use super::args::{Arguments, GlobalOptions};
use super::console::Console;
use super::exit_code::ExitCode;
use crate::base::error::{Error, ErrorCode};
use crate::base::hint::{Hint, UsageHelp};

pub fn print_usage(parse_error: &clap::Error, args: &[OsString]) -> ExitCode {
    let json = args.iter().take_while(|argument| *argument != "--").any(|argument| argument == "--json");
    let is_implicit_help = parse_error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand && !json;
    if is_implicit_help || !parse_error.use_stderr() {
        let _ = parse_error.print();
        return if is_implicit_help { ExitCode::Usage } else { ExitCode::Success };
    }
    let text = parse_error.to_string();
    let definition = Arguments::command();
    let subcommand = args.iter().find_map(|argument| definition.find_subcommand(argument));
    let subcommand = subcommand.map(|subcommand| subcommand.get_name().into());
    // clap's other tip is to put a mistyped option after `--`, where it would be parsed as a path.
    let has_suggestion =
        [ContextKind::SuggestedArg, ContextKind::SuggestedSubcommand, ContextKind::SuggestedValue]
            .iter()
            .any(|&kind| parse_error.get(kind).is_some());
    let suggestion = extract_sentence(&text, "tip: ").filter(|_| has_suggestion);
    let message = extract_sentence(&text, "error: ").unwrap_or("A command is missing.".into());
    let hint = Hint::ShowUsage(Box::new(UsageHelp { subcommand, suggestion }));
    Console::new(&GlobalOptions { json, ..GlobalOptions::default() }).report_error(&Error::new(
        ErrorCode::Usage,
        message,
        hint,
    ))
}

/// Converts the paragraph of `text` that starts with `prefix` to a one-line sentence.
fn extract_sentence(text: &str, prefix: &str) -> Option<String> {
    let paragraph = text.split("\n\n").find_map(|paragraph| paragraph.trim_start().strip_prefix(prefix))?;
    let mut line = paragraph.lines().map(str::trim).collect::<Vec<_>>().join(" ");
    line.get_mut(..1)?.make_ascii_uppercase();
    Some(line + ".")
}
