//! The Git subcommands that only read, and those that discard files in a work tree.

use super::options::{Options, may_hide_option};
use crate::shell::analysis::Effect;
use crate::shell::analyzer::Analyzer;
use crate::shell::analyzer::argument::Argument;
use crate::shell::programs::contains_word;

const READ_ONLY_SUBCOMMANDS: &str = "status log diff show blame annotate grep shortlog whatchanged describe \
    rev-parse rev-list ls-files ls-tree cat-file show-ref show-branch for-each-ref merge-base name-rev diff-tree \
    diff-index diff-files check-ignore check-attr count-objects cherry version";
const LIST_VALUE_OPTIONS: &str = "--contains --no-contains --merged --no-merged --points-at --sort --format";
const LIST_FLAGS: &str = "-a -r -v -l -n --all --remotes --verbose --list --show-current --color --no-color";

impl Analyzer<'_> {
    pub(super) fn run_git(&mut self, arguments: &[Argument]) {
        let global =
            Options::parse_leading(arguments, "-C -c --git-dir --work-tree --namespace --config-env");
        let Some((subcommand, arguments)) = global.operands.split_first() else {
            if !global.has_only("--version") {
                self.mark_unknown();
            }
            return;
        };
        let subcommand = subcommand.as_literal().unwrap_or_default();
        let is_harmless_setting = |setting: &Argument| {
            let text = setting.text.to_ascii_lowercase();
            text == "core.pager=cat"
                || ["color.", "core.quotepath=", "safe.directory="]
                    .iter()
                    .any(|prefix| text.starts_with(prefix))
        };
        if global
            .has_only("-C -c -P --no-pager --no-optional-locks --git-dir --work-tree --literal-pathspecs")
            && global.get_values("-c").all(is_harmless_setting)
            && is_read_only(subcommand, arguments)
        {
            return;
        }
        // Git also writes its own directory, and runs hooks.
        self.mark_unknown();
        for directory in global.get_values("-C") {
            self.enter_directory(directory);
        }
        let variable = self.get_variable("GIT_WORK_TREE").and_then(|mut values| values.pop());
        let work_tree = global.get_value("--work-tree").cloned().or(variable);
        if let Some(directory) = &work_tree {
            self.enter_directory(directory);
        }
        let options = Options::parse(arguments, "-e -s -b -B -c -C -m --exclude --source --message");
        let action = options.operands.first().map_or("", |operand| operand.text.as_str());
        let pathspecs = &options.operands[options.separator_index.unwrap_or(0)..];
        match subcommand {
            "clean" | "rm" if options.has_any("-n --dry-run --cached") => {}
            "clean" if pathspecs.is_empty() => self.add_target(&Argument::new("."), Effect::DeleteMatches),
            "clean" | "rm" => self.add_pathspecs(pathspecs, Effect::DeleteMatches),
            "restore" if options.has_any("-S --staged") && !options.has_any("-W --worktree") => {}
            "restore" => self.add_pathspecs(pathspecs, Effect::ReplaceTracked),
            "checkout" if options.separator_index.is_some() && !pathspecs.is_empty() => {
                self.add_pathspecs(pathspecs, Effect::ReplaceTracked);
            }
            "checkout" | "switch" if options.has_any("-f --force --discard-changes") => {
                self.add_work_tree(work_tree.is_some())
            }
            "checkout" => {
                // An operand that names no file is a revision.
                let mut paths = self.expand_globs(pathspecs);
                paths.retain(|path| {
                    self.resolve_path(path).is_some_and(|(path, _)| path.symlink_metadata().is_ok())
                });
                self.add_pathspecs(&paths, Effect::ReplaceTracked);
            }
            "reset" if options.has_any("--hard") => self.add_work_tree(work_tree.is_some()),
            "stash" if matches!(action, "" | "push" | "save") || options.separator_index == Some(0) => {
                self.add_work_tree(work_tree.is_some())
            }
            "worktree" if action == "remove" => {
                self.add_targets(&options.operands[1..], Effect::DeleteMatches)
            }
            _ => {}
        }
    }

    fn add_pathspecs(&mut self, pathspecs: &[Argument], effect: Effect) {
        for pathspec in pathspecs {
            // Git's own wildcards match across directories.
            match pathspec.text.find(['*', '?', '[']) {
                _ if pathspec.text.starts_with(':') => self.add_work_tree(false),
                Some(index) => {
                    let directory =
                        pathspec.text[..index].rfind('/').map_or(".", |end| &pathspec.text[..=end]);
                    self.add_target(&pathspec.with_text(directory), effect);
                }
                None => self.add_target(pathspec, effect),
            }
        }
    }

    fn add_work_tree(&mut self, is_working_directory: bool) {
        let directory = self.scope.directory.clone();
        if let Some(root) =
            directory.ancestors().find(|path| is_working_directory || path.join(".git").exists())
        {
            self.add_target(
                &Argument { raw_path: Some(root.into()), ..Argument::new(".") },
                Effect::ReplaceTracked,
            );
        }
    }
}

fn is_read_only(subcommand: &str, arguments: &[Argument]) -> bool {
    let options = Options::parse(arguments, LIST_VALUE_OPTIONS);
    let action = options.operands.first().map(|operand| operand.text.as_str());
    // A separate value can look like an option, and a `--` can be a value, so every argument is checked.
    let is_unsafe_option = |argument: &Argument| {
        let option = Options::parse(std::slice::from_ref(argument), "-e -S -G");
        option.has_any("--output --ext-diff --open-files-in-pager --help")
            || subcommand == "grep" && option.has_any("-O")
    };
    if may_hide_option(arguments) || arguments.iter().any(is_unsafe_option) {
        return false;
    }
    match subcommand {
        "branch" | "tag" => {
            options.has_only(&format!("{LIST_FLAGS} {LIST_VALUE_OPTIONS}"))
                && (action.is_none() || options.has_any("-l --list"))
        }
        "remote" => matches!(action, None | Some("get-url")),
        "stash" => matches!(arguments.first().and_then(Argument::as_literal), Some("list" | "show")),
        "worktree" => action == Some("list"),
        "submodule" => action == Some("status"),
        "reflog" => matches!(action, None | Some("show" | "HEAD")),
        "config" => {
            let is_query = options.entries.iter().any(|(name, _)| name.starts_with("--get"))
                || matches!(options.operands.as_slice(), [key] if key.text.contains('.') && key.as_literal().is_some())
                || options.has_any("-l --list");
            is_query
                && options.has_only(
                    "-l --list --get --get-all --get-regexp --global --local --system --show-origin",
                )
        }
        _ => contains_word(READ_ONLY_SUBCOMMANDS, subcommand),
    }
}
