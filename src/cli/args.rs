//! The command line. Parsing, help and completions all derive from this definition.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::PossibleValuesParser;
use clap::{Args, ColorChoice, Parser, Subcommand, ValueHint};
use clap_complete::Shell;

use crate::agent::arguments::{AuthorFilter, RestoreOptions, RevertOptions};
use crate::agent::queries::SearchArguments;
use crate::hosts;

macro_rules! format_examples {
    ($($line:literal),+) => { concat!("Examples:", $("\n  ", $line),+) };
}

const SELECTOR_HELP: &str =
    "A number from `list`, a step such as 3.2, a turn's end such as 3.end, an id, or a save's label";

/// Undo for what coding agents do to files. With no command, opens the picker.
#[derive(Parser)]
#[command(name = "rewind", version, after_help = concat!(format_examples!(
    "rewind install         Set up the agents on this machine",
    "rewind                 Select a turn, view its diff, restore",
    "rewind restore 1       Restore to before the last prompt",
    "rewind undo            Undo that restore",
    "rewind revert 3        Revert turn 3 and keep all later work"
), "\n\nExit codes: 0 success; 1 failure; 2 usage error or not confirmed; 3 some paths were not restored."))]
pub struct Arguments {
    #[command(flatten)]
    pub global: GlobalOptions,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Global options")]
pub struct GlobalOptions {
    /// Run as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub directory: Option<PathBuf>,
    /// Skip the confirmation prompt
    #[arg(short = 'y', long = "yes", global = true)]
    pub skip_confirmation: bool,
    /// Print one JSON object, for errors too
    #[arg(long, global = true)]
    pub json: bool,
    /// Show the contents of git-ignored files, .env files and keys
    #[arg(long, global = true)]
    pub show_ignored: bool,
    /// When to use color
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
    /// Don't send long output to a pager
    #[arg(long, global = true)]
    pub no_pager: bool,
}

/// Paths may follow `--` or, if they are unambiguous, omit it.
#[derive(Args, Default)]
pub struct PathArguments {
    #[arg(hide = true, value_name = "PATH")]
    bare_paths: Vec<PathBuf>,
    /// Only these files and directories; literal, and relative to the current directory
    #[arg(last = true)]
    paths: Vec<PathBuf>,
}

impl PathArguments {
    pub fn into_paths(self) -> Vec<PathBuf> {
        [self.bare_paths, self.paths].concat()
    }
}

#[derive(Args, Clone, Copy)]
pub struct DryRunOption {
    /// Show what would change, without applying it
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// List prompts, runs and saves, newest first
    #[command(visible_alias = "log", after_help = format_examples!(
        "rewind list -n 5",
        "rewind list -- src/app.js      Only turns that changed this file",
        "rewind list --deleted          Deleted files that can be restored",
        "rewind list -S retryCount      Turns that added or removed this text",
        "rewind list --since yesterday"
    ))]
    List(ListArguments),
    /// Show what restoring a checkpoint would change now, or compare two
    #[command(after_help = format_examples!(
        "rewind diff 3 --stat",
        "rewind diff 5..2                    From before turn 5 to before turn 2",
        "rewind diff 3 -- src | git apply    In a pipe, the output is an exact patch"
    ))]
    Diff(DiffArguments),
    /// Show what one turn or session did, or a file as it was before a turn
    #[command(after_help = format_examples!(
        "rewind show 3",
        "rewind show 3 --stat -- src",
        "rewind show --session ID",
        "rewind show 3:src/app.js > app.old.js"
    ))]
    Show(ShowArguments),
    /// List the agents' sessions in this project
    #[command(after_help = format_examples!("rewind sessions", "rewind show --session ID"))]
    Sessions,
    /// List every project that has a history, from any directory
    #[command(after_help = format_examples!("rewind projects"))]
    Projects,
    /// Restore the files to before a prompt, discarding every newer change
    #[command(after_help = format_examples!(
        "rewind restore 1                Before the last prompt",
        "rewind restore 3.2              Before step 2 of turn 3",
        "rewind restore 3 -- src .env    Only these paths",
        "rewind restore -- notes.md      The previous version of a changed or deleted file",
        "rewind restore 3 --deleted      Only what is missing",
        "rewind restore 3 --keep-mine    Keep what you changed yourself",
        "rewind restore 3 --git          Also branches, stashes, HEAD and the index"
    ))]
    Restore {
        #[arg(value_name = "SEL", help = SELECTOR_HELP, value_hint = ValueHint::Other)]
        selector: Option<String>,
        #[command(flatten)]
        options: RestoreOptions,
        /// Also fork the agent's conversation before that prompt, and print the command that opens it
        #[arg(long, requires = "selector")]
        conversation: bool,
        /// The same as `rewind undo`
        #[arg(long, conflicts_with_all = ["selector", "keep_mine", "git", "deleted", "external", "merge", "skip_conflicts", "bare_paths", "paths"])]
        undo: bool,
        #[command(flatten)]
        dry_run_option: DryRunOption,
        #[command(flatten)]
        paths: PathArguments,
    },
    /// Revert turns, steps or a session, line by line, and keep all other work
    #[command(after_help = format_examples!(
        "rewind revert 3",
        "rewind revert 3 5 7.2         Two turns and a step",
        "rewind revert 3 --merge       Write conflict markers",
        "rewind revert 3 -- src/app.js",
        "rewind revert --session ID    `rewind show 3` names turn 3's session"
    ))]
    Revert {
        /// Numbers from `list`, steps such as 3.2, or ids
        #[arg(value_name = "SEL", value_hint = ValueHint::Other)]
        selectors: Vec<PathBuf>,
        /// Revert every turn of this session; HOST:ID if two hosts share the id
        #[arg(long, value_name = "ID", conflicts_with = "selectors")]
        session: Option<String>,
        #[command(flatten)]
        options: RevertOptions,
        #[command(flatten)]
        dry_run_option: DryRunOption,
        /// Only these files and directories; literal, and relative to the current directory
        #[arg(last = true)]
        paths: Vec<PathBuf>,
    },
    /// Undo the last restore, revert or capsule restore
    #[command(after_help = format_examples!("rewind undo --dry-run", "rewind undo -y"))]
    Undo(DryRunOption),
    /// Reapply the last undone restore
    #[command(after_help = format_examples!("rewind redo -y"))]
    Redo(DryRunOption),
    /// Apply the plan that was last shown without a terminal, as after `!rewind restore 2` in a chat
    #[command(after_help = format_examples!("rewind yes"))]
    Yes,
    /// Create a checkpoint now
    #[command(after_help = format_examples!("rewind save -m green", "rewind restore green"))]
    Save {
        /// A name to restore it by; retention keeps labelled saves
        #[arg(short = 'm', long = "message", value_name = "LABEL")]
        label: Option<String>,
    },
    /// Run any command as a turn that can be reverted
    #[command(after_help = format_examples!("rewind run -- npx prettier --write .", "rewind run -- aider"))]
    Run(ProgramArguments),
    /// Show which prompt wrote each line of a file
    #[command(after_help = format_examples!("rewind blame src/app.js"))]
    Blame { path: PathBuf },
    /// Find the first turn after which a command fails
    #[command(after_help = format_examples!(
        "rewind bisect -- npm test                         Exit code 125 skips a turn",
        "rewind bisect --keep test/new.js -- npm test      A test that is newer than the turns",
        "rewind bisect --good 20 -- npm test"
    ))]
    Bisect {
        /// A checkpoint where the command passes; by default it is searched for, newest first
        #[arg(long, value_name = "SEL", value_hint = ValueHint::Other)]
        good: Option<String>,
        /// Leave this path as it is now; can be repeated
        #[arg(long, value_name = "PATH")]
        keep: Vec<PathBuf>,
        #[command(flatten)]
        dry_run_option: DryRunOption,
        #[command(flatten)]
        program: ProgramArguments,
    },
    /// Write a checkpoint's files to a new directory
    #[command(after_help = format_examples!("rewind export 3 ../before-turn-3"))]
    Export {
        #[arg(value_name = "SEL", help = SELECTOR_HELP, value_hint = ValueHint::Other)]
        selector: String,
        #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
        output_directory: PathBuf,
    },
    /// Save the unstaged changes as a patch that can be reverted later
    #[command(subcommand, after_help = format_examples!("rewind capsule save -m debug", "rewind capsule restore debug    Revert its changes", "rewind capsule apply debug      Make them again"))]
    Capsule(CapsuleCommand),
    /// Show the project, its store, and what isn't covered
    #[command(after_help = format_examples!("rewind status --json"))]
    Status,
    /// Check the hooks, the config and every stored object
    #[command(after_help = format_examples!("rewind doctor --repair"))]
    Doctor {
        /// Recover damaged objects from the files on disk
        #[arg(long)]
        repair: bool,
    },
    /// Apply retention now
    #[command(after_help = format_examples!("rewind gc --all"))]
    Gc {
        /// In every project, including deleted ones
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        dry_run_option: DryRunOption,
    },
    /// Erase this project's history, or some paths from all of it
    #[command(after_help = format_examples!("rewind forget .env    Erase one file and stop saving it", "rewind forget         Erase everything"))]
    Forget {
        /// Save these paths again from now on
        #[arg(long, requires = "paths")]
        resume: bool,
        #[command(flatten)]
        dry_run_option: DryRunOption,
        /// Literal, and relative to the current directory
        paths: Vec<PathBuf>,
    },
    /// Add rewind's hooks to agents
    #[command(after_help = format_examples!("rewind install", "rewind install codex --dry-run"))]
    Install(HostArguments),
    /// Remove rewind's hooks from agents
    #[command(after_help = format_examples!("rewind uninstall codex"))]
    Uninstall(HostArguments),
    /// Serve the Model Context Protocol on standard input and output
    #[command(after_help = format_examples!("claude mcp add rewind -- rewind mcp"))]
    Mcp,
    /// Record an agent's event; called by hooks
    #[command(disable_help_flag = true, after_help = "`rewind hook --help` describes the arguments.")]
    Hook {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Print a shell's completion script
    #[command(after_help = format_examples!(
        "source <(rewind completions bash)    In ~/.bashrc",
        "source <(rewind completions zsh)     In ~/.zshrc, after compinit",
        "rewind completions fish | source     In ~/.config/fish/config.fish"
    ))]
    Completions { shell: Shell },
}

#[derive(Args, Default)]
pub struct ListArguments {
    /// Maximum number of rows [default: 50]
    #[arg(short = 'n', long, value_name = "N")]
    pub limit: Option<usize>,
    /// Include tool steps, turn ends and restores
    #[arg(long)]
    pub all: bool,
    /// Only this session's turns
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    #[command(flatten)]
    pub search: SearchArguments,
    #[command(flatten)]
    pub paths: PathArguments,
}

#[derive(Args)]
pub struct DiffArguments {
    #[arg(value_name = "SEL[..SEL]", default_value = "1", help = SELECTOR_HELP, value_hint = ValueHint::Other)]
    pub selector: String,
    /// Show the changes that this session made
    #[arg(long, value_name = "ID", conflicts_with_all = ["selector", "keep_mine"])]
    pub session: Option<String>,
    /// Print only each file's changed line counts
    #[arg(long)]
    pub stat: bool,
    #[command(flatten)]
    pub author_filter: AuthorFilter,
    #[command(flatten)]
    pub paths: PathArguments,
}

#[derive(Args)]
pub struct ShowArguments {
    #[arg(value_name = "SEL[:PATH]", default_value = "1", help = SELECTOR_HELP, value_hint = ValueHint::Other)]
    pub target: OsString,
    /// Show this session's turns and changes
    #[arg(long, value_name = "ID", conflicts_with = "target")]
    pub session: Option<String>,
    /// Print only each file's changed line counts
    #[arg(long)]
    pub stat: bool,
    #[command(flatten)]
    pub paths: PathArguments,
}

#[derive(Args)]
pub struct ProgramArguments {
    /// The program and its arguments
    #[arg(value_name = "COMMAND", required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub args: Vec<OsString>,
}

#[derive(Args)]
pub struct HostArguments {
    /// Default: the hosts detected on this machine
    #[arg(value_name = "HOST", value_parser = PossibleValuesParser::new(hosts::list_host_names()))]
    pub names: Vec<String>,
    #[command(flatten)]
    pub dry_run_option: DryRunOption,
}

#[derive(Subcommand)]
pub enum CapsuleCommand {
    /// Capture the unstaged changes to tracked files
    Save {
        /// A label to select it by
        #[arg(short = 'm', long = "message", value_name = "LABEL")]
        label: Option<String>,
    },
    /// List the capsules of all projects, newest first
    List,
    /// Print a capsule's patch
    Show { name: String },
    /// Revert a capsule's changes in this project
    Restore {
        /// Its label, id or file name
        name: String,
        #[command(flatten)]
        dry_run_option: DryRunOption,
    },
    /// Make a capsule's changes in this project
    Apply {
        /// Its label, id or file name
        name: String,
        #[command(flatten)]
        dry_run_option: DryRunOption,
    },
    /// Remove a capsule
    Delete { name: String },
}

#[cfg(test)]
mod tests {
    #[test]
    fn definition_passes_clap_assertions() {
        <crate::cli::args::Arguments as clap::CommandFactory>::command().debug_assert();
    }
}
