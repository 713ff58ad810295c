//! Programs that run another command.

use super::options::Options;
use crate::shell::analysis::Dialect;
use crate::shell::analyzer::argument::{Argument, Extent};
use crate::shell::analyzer::{Analyzer, MAX_LIST_LENGTH, Stream};
use crate::shell::programs::contains_word;

/// If `name` is a wrapper, returns its options that take a value.
pub fn get_wrapper_options(name: &str) -> Option<&'static str> {
    Some(match name {
        "sudo" | "doas" => "-u -g -p -C -D -h -R -T -U -r -t --user --group --prompt --chdir --chroot",
        "env" => "-u -C -S --unset --chdir --split-string",
        "timeout" | "gtimeout" => "-k -s --kill-after --signal",
        "nice" | "ionice" => "-n -c --adjustment",
        "stdbuf" => "-i -o -e",
        "time" => "-f -o --format --output",
        "exec" => "-a",
        "npx" | "bunx" => "-p --package",
        "command" | "builtin" | "nohup" | "setsid" | "busybox" | "noglob" | "caffeinate" => "",
        _ => return None,
    })
}

impl Analyzer<'_> {
    pub(super) fn run_wrapper(
        &mut self,
        name: &str,
        value_options: &str,
        arguments: &[Argument],
        input: Stream,
    ) -> Stream {
        let options = Options::parse_leading(arguments, value_options);
        let mut command = options.operands.as_slice();
        match name {
            "command" if options.has_any("-v -V") => return None,
            "timeout" | "gtimeout" => command = command.get(1..).unwrap_or_default(),
            "env" | "sudo" => {
                if let Some(directory) =
                    options.get_value(if name == "env" { "-C --chdir" } else { "-D --chdir" })
                {
                    self.enter_directory(directory);
                }
                while let Some((variable, value)) =
                    command.first().and_then(|first| first.text.split_once('='))
                {
                    self.store_variable(variable, vec![command[0].with_text(value)], true);
                    command = &command[1..];
                }
            }
            _ => {}
        }
        let is_transparent = match name {
            "env" => options.has_only("-C --chdir -0"),
            "time" => !options.has_any("-o --output"),
            _ => contains_word("command builtin exec timeout gtimeout nice stdbuf busybox", name),
        };
        if !is_transparent {
            self.mark_unknown();
        }
        if name == "env"
            && let Some(source) = options.get_value("-S --split-string")
        {
            self.run_as_guess(true, |analyzer| analyzer.run_script(source, Dialect::Bash));
            return None;
        }
        if name == "sudo" && options.has_any("-l --list -e --edit -R --chroot") {
            return None;
        }
        if matches!(name, "sudo" | "doas") && options.has_any("-u --user") {
            // Whether `HOME` is the other user's depends on the configuration.
            let home = Argument { is_guess: true, ..self.get_home_directory() };
            self.store_variable("HOME", vec![home], true);
        }
        self.scope.is_directory_guess |= name == "sudo" && options.has_any("-i --login");
        self.run_program(command, input)
    }

    pub(super) fn run_posix_shell(&mut self, arguments: &[Argument], input: Stream) {
        let mut index = 0;
        while let Some(option) = arguments.get(index).filter(|argument| argument.text.starts_with(['-', '+']))
        {
            index += if option.text.ends_with(['o', 'O']) && !option.text.starts_with("--") { 2 } else { 1 };
        }
        let (shell_options, operands) = arguments.split_at(index.min(arguments.len()));
        let options = Options::parse(shell_options, "-o -O");
        if !options.has_only("-c -l -e -u -x -o -f -s --login --norc --noprofile") {
            self.mark_unknown();
        }
        let (source, parameters) = match (operands.split_first(), input) {
            (Some((source, parameters)), _) if options.has_any("-c") => (source.clone(), parameters),
            (None, Some(lines)) => (Argument::join(&lines, "\n"), operands),
            _ => return self.mark_unknown(),
        };
        self.run_child_shell(&source, Dialect::Bash, |analyzer| {
            analyzer.set_options(shell_options);
            if let Some((name, parameters)) = parameters.split_first() {
                analyzer.store_variable("0", vec![name.clone()], false);
                analyzer.store_variable("@", parameters.to_vec(), false);
            }
        });
    }

    pub(super) fn run_xargs(&mut self, arguments: &[Argument], input: Stream) {
        let value_options =
            "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars";
        let options = Options::parse_leading(arguments, value_options);
        let input = input.filter(|_| !options.has_any("-a --arg-file -d --delimiter -E"));
        let placeholder = options.get_value("-I -J --replace").map(|value| value.text.as_str());
        let placeholder = placeholder.or(options.has_any("-i --replace").then_some("{}"));
        let splits_words = placeholder.is_none() && !options.has_any("-0 --null");
        let mut items = Vec::new();
        for line in input.unwrap_or_else(|| vec![Argument::new_unknown()]) {
            match line.as_literal().filter(|_| line.pattern.is_none()) {
                Some(text) if text.contains(['\'', '"', '\\']) => items.push(Argument::new_unknown()),
                Some(text) if splits_words => {
                    items.extend(text.split_whitespace().map(|word| line.with_text(word)))
                }
                Some(text) => items.extend(text.lines().map(|word| line.with_text(word))),
                None => items.push(line),
            }
        }
        match placeholder {
            _ if options.operands.is_empty() => {}
            Some(placeholder) => self.run_for_each(&options.operands, placeholder, &items),
            None => drop(self.run_program(&[options.operands.as_slice(), &items].concat(), None)),
        }
    }

    /// Runs `command` with each of `items` in place of `placeholder`.
    pub(super) fn run_for_each(&mut self, command: &[Argument], placeholder: &str, items: &[Argument]) {
        let unknown_items = [Argument::new_unknown()];
        let was_in_loop = std::mem::replace(&mut self.is_in_loop, true);
        for item in if items.len() > MAX_LIST_LENGTH { &unknown_items } else { items } {
            let substitute = |argument: &Argument| match argument.text.split_once(placeholder) {
                None => argument.clone(),
                Some(("", "")) => item.clone(),
                Some(_) if item.extent == Extent::Exact && !item.is_unknown && item.text.len() < 4096 => {
                    Argument {
                        is_guess: argument.is_guess || item.is_guess,
                        ..argument.with_text(argument.text.replacen(placeholder, &item.text, 8))
                    }
                }
                Some((prefix, _)) => Argument { is_unknown: true, ..Argument::new(prefix) },
            };
            self.run_program(&command.iter().map(substitute).collect::<Vec<_>>(), None);
        }
        self.is_in_loop = was_in_loop;
    }
}
