//! The effects of programs, which are the same in every dialect.

mod files;
mod find;
mod git;
mod options;
mod read_only;
mod sed;
mod wrappers;

use self::options::Options;
use super::analysis::Dialect;
use super::analyzer::argument::{Argument, Extent};
use super::analyzer::{Analyzer, Stream};
use super::programs::contains_word;

/// A program elsewhere, such as `./ls`, may do anything.
const SYSTEM_DIRECTORIES: &str = "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /opt/homebrew/bin";

impl Analyzer<'_> {
    /// Adds the effects of the program `command[0]`, and returns its output.
    pub fn run_program(&mut self, command: &[Argument], input: Stream) -> Stream {
        let (program, arguments) = command.split_first()?;
        let Some(path) = program.as_literal() else {
            self.mark_unknown();
            return None;
        };
        let (directory, file_name) = path.rsplit_once(['/', '\\']).unwrap_or(("/bin", path));
        let lowercase = file_name.to_ascii_lowercase();
        let name = match lowercase.strip_suffix(".exe") {
            Some(stem) => stem,
            None if cfg!(windows) || self.dialect != Dialect::Bash => &lowercase,
            None => file_name,
        };
        let is_foreign = !contains_word(SYSTEM_DIRECTORIES, directory);
        if is_foreign || program.is_guess {
            self.mark_unknown();
        }
        let is_guess = program.is_guess
            || is_foreign && (directory.starts_with('.') || !directory.contains(['/', '\\']));
        let is_windows_program = lowercase.ends_with(".exe") || name == "cmd";
        let outer_dialect = std::mem::replace(&mut self.dialect, Dialect::Bash);
        let output = self.run_as_guess(is_guess, |analyzer| {
            analyzer.run_nested(|analyzer| {
                analyzer.run_in_subshell(|analyzer| {
                    // Under WSL, a Windows program has Windows's environment.
                    analyzer.scope.has_unknown_variables |= is_windows_program && !cfg!(windows);
                    analyzer.run_utility(name, arguments, input)
                })
            })
        });
        self.dialect = outer_dialect;
        output.flatten()
    }

    fn run_utility(&mut self, name: &str, arguments: &[Argument], input: Stream) -> Stream {
        match name {
            "find" => return self.run_find(arguments),
            "xargs" => self.run_xargs(arguments, input),
            "git" => self.run_git(arguments),
            "sh" | "bash" | "zsh" | "dash" | "ksh" | "ash" => self.run_posix_shell(arguments, input),
            "powershell" | "pwsh" => self.run_powershell_program(name, arguments, input),
            "cmd" => self.run_cmd_program(arguments),
            _ if read_only::is_read_only(name, arguments) => {
                return self.predict_output(name, arguments, input);
            }
            _ => match wrappers::get_wrapper_options(name) {
                Some(value_options) => return self.run_wrapper(name, value_options, arguments, input),
                None => self.run_file_utility(name, arguments),
            },
        }
        None
    }

    /// The paths that a read-only program prints, for `xargs` and command substitution.
    fn predict_output(&mut self, name: &str, arguments: &[Argument], input: Stream) -> Stream {
        let is_plain = |argument: &Argument| !argument.text.starts_with('-') && argument.pattern.is_none();
        match (name, arguments) {
            ("pwd", []) => Some(vec![self.get_directory()]),
            ("echo", _) if arguments.iter().all(is_plain) => Some(vec![Argument::join(arguments, " ")]),
            ("printf", [format, values @ ..]) if matches!(format.text.as_str(), "%s\\n" | "%s\\0") => {
                Some(values.into())
            }
            ("cat", []) => input,
            ("dirname", [path]) if is_plain(path) => {
                let parent =
                    path.text.trim_end_matches('/').rsplit_once('/').map_or(".", |(parent, _)| parent);
                Some(vec![path.with_text(if parent.is_empty() || path.text == "/" { "/" } else { parent })])
            }
            ("ls", _) if Options::parse(arguments, "").operands.is_empty() => {
                let is_whole = Options::parse(arguments, "").has_only("-1 -a -A -t -r");
                is_whole.then(|| vec![Argument::new("./").with_extent(Extent::Children)])
            }
            ("grep" | "rg", _)
                if Options::parse(arguments, "-e -g -t").has_any("-l --files-with-matches") =>
            {
                let options =
                    Options::parse(arguments, "-e -g -t --glob --type --include --exclude --exclude-dir");
                let paths = options.operands.get(usize::from(!options.has_any("-e"))..)?;
                let default = [Argument::new(".")];
                Some(
                    if paths.is_empty() { &default } else { paths }
                        .iter()
                        .map(Argument::to_filtered)
                        .collect(),
                )
            }
            ("grep" | "head" | "tail" | "sort" | "uniq", _) => {
                let paths = input?.into_iter().filter(|line| line.extent != Extent::Exact);
                Some(paths.map(|path| path.to_filtered()).chain([Argument::new_unknown()]).collect())
            }
            _ => None,
        }
    }
}
