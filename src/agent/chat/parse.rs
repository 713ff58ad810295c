//! Recognizes a chat command in a prompt, and parses its arguments.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, Parser};

use crate::agent::arguments::{AuthorFilter, RestoreOptions, RevertOptions};
use crate::agent::queries::SearchArguments;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;

/// The command prefix that works in every host's chat.
pub const PREFIX: &str = "$rewind";
const DEFAULT_ROW_COUNT: usize = 15;

pub const HELP: &str = "\
list [-n N] [--all]                 your prompts, newest first
  --grep TEXT, -S TEXT              by prompt or path; by text that was added or removed
  --since WHEN, --deleted           since 2h or yesterday; deleted files instead of prompts
diff N [--stat] [paths]             what restoring N would change; 5..2 compares two
show N [--stat] [paths]             what turn N itself did; or --session
sessions                            the sessions in this project
restore N [--keep-mine] [paths]     restore to before N; 3.2 is a step, 3.end the end of turn 3
  --deleted                         only what is missing
  --git                             also branches, stashes, HEAD and the index
  --conversation                    also fork the conversation before N
restore -- paths                    the previous version of changed or deleted files
revert N... [paths]                 revert only those turns or steps; or --session
  --merge, --skip-conflicts         write conflict markers, or revert the other files
  --include-unsure                  with revert or --keep-mine: also changes whose author is unknown
undo, redo                          undo the last restore, or redo it
yes                                 apply the plan just shown
save [label]                        create a checkpoint now
status                              what is covered
";

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_subcommand = true)]
pub enum ChatCommand {
    List {
        #[arg(short = 'n', default_value_t = DEFAULT_ROW_COUNT)]
        limit: usize,
        #[arg(long)]
        all: bool,
        #[arg(long, value_name = "ID")]
        session: Option<Option<String>>,
        #[command(flatten)]
        search: SearchArguments,
        paths: Vec<PathBuf>,
    },
    Diff {
        #[arg(value_name = "N", default_value = "1")]
        selector: String,
        #[arg(long)]
        stat: bool,
        #[command(flatten)]
        author_filter: AuthorFilter,
        paths: Vec<PathBuf>,
    },
    Show {
        #[arg(value_name = "N", default_value = "1")]
        selector: String,
        #[arg(long, value_name = "ID", conflicts_with = "selector")]
        session: Option<Option<String>>,
        #[arg(long)]
        stat: bool,
        paths: Vec<PathBuf>,
    },
    Sessions,
    Restore {
        #[arg(value_name = "N", required_unless_present_any = ["undo", "paths"])]
        selector: Option<String>,
        #[command(flatten)]
        options: RestoreOptions,
        #[arg(long, requires = "selector")]
        conversation: bool,
        #[arg(long, exclusive = true)]
        undo: bool,
        bare_paths: Vec<PathBuf>,
        #[arg(last = true)]
        paths: Vec<PathBuf>,
    },
    Revert {
        /// Selectors, then paths.
        #[arg(value_name = "N", required_unless_present = "session")]
        arguments: Vec<PathBuf>,
        #[arg(long, value_name = "ID")]
        session: Option<Option<String>>,
        #[command(flatten)]
        options: RevertOptions,
        #[arg(last = true)]
        paths: Vec<PathBuf>,
    },
    Undo,
    Redo,
    #[command(alias = "y")]
    Yes,
    #[command(aliases = ["n", "cancel"])]
    No,
    Save {
        #[arg(short = 'm', value_name = "LABEL", conflicts_with = "label_tokens")]
        label: Option<String>,
        #[arg(value_name = "LABEL")]
        label_tokens: Vec<String>,
    },
    Status,
    Help,
}

impl ChatCommand {
    /// Whether it accepts or prints turn numbers, excluding `list`, which reassigns them.
    pub fn uses_turn_numbers(&self) -> bool {
        use ChatCommand::*;
        matches!(self, Diff { .. } | Show { .. } | Restore { .. } | Revert { .. } | Undo | Redo)
    }
}

/// Returns the text after [`PREFIX`] or `host_prefix`, or `None` if `prompt` isn't a chat command.
/// `$rewindlist` and `$rewind-lsit` count as mistyped commands; `$rewinder` is an unrelated name.
pub fn extract_command<'a>(prompt: &'a str, host_prefix: &str) -> Option<&'a str> {
    let remainder = [PREFIX, host_prefix].into_iter().find_map(|prefix| {
        let (start, remainder) = prompt.trim().split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix).then_some(remainder)
    })?;
    let command_line = remainder.trim_start_matches(['-', '_']);
    let is_separator = |character: char| !character.is_alphanumeric() && !"_-".contains(character);
    let name_suffix = command_line.split(is_separator).next().unwrap_or_default().to_ascii_lowercase();
    (name_suffix.is_empty() || resembles_subcommand(&name_suffix)).then_some(command_line.trim())
}

/// Whether `token` has the length and the character set of a subcommand's name or alias.
fn resembles_subcommand(token: &str) -> bool {
    let collect_characters = |text: &str| text.chars().collect::<BTreeSet<_>>();
    ChatCommand::command()
        .get_subcommands()
        .flat_map(|subcommand| subcommand.get_all_aliases().chain([subcommand.get_name()]))
        .any(|name| name.len() == token.len() && collect_characters(name) == collect_characters(token))
}

/// Whether `command_line` applies a plan, in which case no deadline may interrupt it.
pub fn is_confirmation(command_line: &str) -> bool {
    matches!(parse_command(command_line, PREFIX), Ok(ChatCommand::Yes))
}

/// `prefix` is used in error messages.
pub fn parse_command(command_line: &str, prefix: &str) -> Result<ChatCommand> {
    let mut tokens = split_tokens(command_line)?;
    match tokens.first_mut() {
        Some(subcommand) => subcommand.make_ascii_lowercase(),
        None => tokens.push("list".into()),
    }
    ChatCommand::try_parse_from(&tokens).or_else(|error| match error.kind() {
        ErrorKind::DisplayHelp => Ok(ChatCommand::Help),
        _ => Err(create_usage_error(format_parse_error(&error, prefix, &tokens[0]))),
    })
}

fn split_tokens(command_line: &str) -> Result<Vec<String>> {
    if command_line.contains('\0') {
        return Err(create_usage_error("The command contains a NUL character."));
    }
    // shlex would drop the `#3` of `restore #3` as a comment, so NUL substitutes for `#` while it splits.
    let tokens = shlex::split(&command_line.replace('#', "\0"))
        .ok_or_else(|| create_usage_error("A quote isn't closed."))?;
    Ok(tokens.iter().map(|token| token.replace('\0', "#")).collect())
}

fn format_parse_error(error: &clap::Error, prefix: &str, subcommand: &str) -> String {
    let get_context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let argument = get_context(ContextKind::InvalidArg);
    match (error.kind(), argument.as_str()) {
        (ErrorKind::InvalidSubcommand, _) => {
            match get_context(ContextKind::SuggestedSubcommand).rsplit(", ").next() {
                Some(suggestion) if suggestion.len() > 1 => {
                    format!("`{subcommand}` isn't a chat command. Did you mean `{prefix} {suggestion}`?")
                }
                _ => format!(
                    "`{subcommand}` isn't a chat command. A terminal has more: see `rewind --help` there."
                ),
            }
        }
        (ErrorKind::MissingRequiredArgument, "--keep-mine") => {
            format!("`{subcommand}` takes --include-unsure only with --keep-mine.")
        }
        (ErrorKind::MissingRequiredArgument, _) => {
            format!("`{subcommand}` needs a number from the list, as in `{prefix} {subcommand} 1`.")
        }
        (_, "-y" | "--yes" | "--dry-run") => {
            format!("Omit {argument}: a chat always shows the plan and waits for `{prefix} yes`.")
        }
        (_, "--show-ignored") => "Sensitive contents are shown only in a terminal.".into(),
        _ => format!("Invalid use of {argument} with `{subcommand}`."),
    }
}

fn create_usage_error(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::Usage, message, Hint::ShowChatHelp)
}
