//! The cmdlets that change files or the location, and those that can't.

use super::create_unknown_values;
use super::lexer::{Part, Token};
use super::parameters::{CommandArgument, Parameters, Signature};
use crate::shell::analysis::{Dialect, Effect};
use crate::shell::analyzer::argument::{Argument, Extent};
use crate::shell::analyzer::scope::Outcome;
use crate::shell::analyzer::targets::{Transfer, TransferKind};
use crate::shell::analyzer::{Analyzer, MAX_LIST_LENGTH, Stream};
use crate::shell::programs::contains_word;

const READ_ONLY_CMDLETS: &str = "get-content gc cat type test-path select-string sls measure-object measure \
    format-table ft format-list fl format-wide fw format-hex out-string out-null out-host write-host write-error \
    write-warning write-verbose get-date get-command gcm get-process gps get-member gm get-filehash get-itemproperty \
    get-acl split-path compare-object group-object convertto-json convertfrom-json convertfrom-csv import-csv \
    start-sleep sleep";
/// These pass on some of their input, and run their script blocks for each object.
const FILTER_CMDLETS: &str = "where-object where ? select-object select sort-object sort";

/// Returns the cmdlet's full name, and its parameters.
fn get_signature(name: &str) -> Option<(&'static str, Signature)> {
    let (name, positional, named, switches) = match name {
        "remove-item" | "ri" | "rm" | "rmdir" | "rd" | "del" | "erase" => {
            ("remove-item", "path", "", "recurse")
        }
        "move-item" | "mi" | "mv" | "move" => ("move-item", "path destination", "", ""),
        "copy-item" | "cpi" | "cp" | "copy" => ("copy-item", "path destination", "", "recurse container"),
        "rename-item" | "rni" | "ren" => ("rename-item", "path newname", "", ""),
        "set-content" | "sc" | "add-content" | "ac" | "clear-content" | "clc" => {
            ("set-content", "path value", "encoding", "nonewline asbytestream")
        }
        "out-file" | "tee-object" | "tee" => {
            ("out-file", "filepath encoding", "path inputobject width", "append noclobber nonewline")
        }
        "export-csv" | "epcsv" => {
            ("out-file", "path", "encoding delimiter inputobject", "append notypeinformation")
        }
        "new-item" | "ni" => ("new-item", "path", "itemtype type name value target", ""),
        "mkdir" | "md" => ("mkdir", "path", "", ""),
        "set-location" | "sl" | "cd" | "chdir" => ("set-location", "path", "", ""),
        "push-location" | "pushd" => ("push-location", "path", "", ""),
        "get-childitem" | "gci" | "ls" | "dir" => {
            ("get-childitem", "path filter", "depth attributes", "recurse file directory hidden name")
        }
        "get-item" | "gi" | "resolve-path" | "rvpa" | "convert-path" => ("get-item", "path", "", ""),
        "join-path" => ("join-path", "path childpath additionalchildpath", "", "resolve"),
        _ => return None,
    };
    Some((name, Signature { positional, named, switches }))
}

impl Analyzer<'_> {
    pub(super) fn run_named_command(
        &mut self,
        name: &Token,
        tokens: &[&Token],
        input: Stream,
    ) -> (Outcome, Stream) {
        let program = Argument::join(&self.evaluate_token(name), " ");
        let name = program.as_literal().unwrap_or_default().to_ascii_lowercase();
        let is_filter = contains_word(FILTER_CMDLETS, &name);
        if is_filter || contains_word("foreach-object foreach %", &name) {
            let items = input.unwrap_or_else(create_unknown_values);
            self.run_loop("$_", &items, |analyzer| {
                for token in tokens {
                    analyzer.run_as_guess(is_filter, |analyzer| analyzer.run_block(token));
                }
            });
            // `ForEach-Object Delete` calls a method.
            if !is_filter
                && tokens.iter().any(
                    |token| !matches!(token, Token::Word(parts) if matches!(parts[..], [Part::Block(_)])),
                )
            {
                self.mark_unknown();
            }
            return (
                Outcome::new(&self.scope),
                is_filter.then(|| items.iter().map(Argument::to_filtered).collect()),
            );
        }
        if contains_word("powershell powershell.exe pwsh pwsh.exe", &name)
            && let Some(Token::Word(parts)) = tokens.last()
            && let [Part::Block(body)] = parts.as_slice()
        {
            self.run_in_subshell(|analyzer| analyzer.run_statements(body));
            return (Outcome::new(&self.scope), None);
        }
        let unset_count = self.unset_count;
        let arguments = self.evaluate_arguments(tokens);
        let words = flatten_arguments(&arguments);
        // `-OutVariable name` and the like assign variables.
        self.scope.has_unknown_variables |= words.iter().any(|word| {
            contains_word("-outvariable -ov -pipelinevariable -pv -variable", &word.text.to_ascii_lowercase())
        });
        if let Some((cmdlet, signature)) = get_signature(&name) {
            let parameters = Parameters::bind(&arguments, &signature);
            // Outside Windows these are no aliases, so `rm -rf` works.
            if !(parameters.has_unbound && contains_word("rm mv cp mkdir", &name)) {
                return self.run_as_guess(parameters.has_unbound, |analyzer| {
                    analyzer.run_cmdlet(cmdlet, &parameters, input)
                });
            }
            let words: Vec<_> =
                words.iter().map(|word| self.enable_wildcards(&self.expand_path(word))).collect();
            self.run_program(&[&[program], words.as_slice()].concat(), None);
            return (Outcome::new(&self.scope), None);
        }
        let mut output = None;
        match name.as_str() {
            "pop-location" | "popd" => return (self.pop_directory(), None),
            "get-location" | "gl" | "pwd" => output = Some(vec![self.get_directory()]),
            "write-output" | "write" | "echo" => output = Some(words),
            "invoke-expression" | "iex" => {
                self.run_script(words.last().unwrap_or(&Argument::new_unknown()), Dialect::PowerShell)
            }
            "" | "." | "set-variable" | "sv" | "set" | "new-variable" | "nv" | "set-strictmode"
            | "import-module" => self.mark_unknown_code(),
            _ if contains_word(READ_ONLY_CMDLETS, &name) => {}
            _ => {
                if name.ends_with(".ps1") {
                    self.mark_unknown_code();
                } else if self.unset_count != unset_count {
                    self.mark_unknown();
                }
                output = self.run_program(&[&[program], words.as_slice()].concat(), input);
            }
        }
        (Outcome::new(&self.scope), output)
    }

    fn evaluate_arguments(&mut self, tokens: &[&Token]) -> Vec<CommandArgument> {
        let mut arguments = Vec::new();
        let mut continues_list = false;
        for token in tokens {
            let parts = if let Token::Word(parts) = token { parts.as_slice() } else { &[] };
            match (parts, arguments.last_mut()) {
                _ if **token == Token::Comma => {}
                (_, Some(CommandArgument::Value(values) | CommandArgument::Parameter(_, Some(values))))
                    if continues_list =>
                {
                    values.extend(self.evaluate_token(token));
                    if values.len() > MAX_LIST_LENGTH {
                        *values = create_unknown_values();
                    }
                }
                ([Part::Bare(text), suffix @ ..], _)
                    if text.starts_with('-')
                        && text[1..].starts_with(char::is_alphabetic)
                        && (suffix.is_empty() || text.contains(':')) =>
                {
                    let (name, value) = text.split_once(':').unwrap_or((text, ""));
                    let value_parts =
                        [&[Part::Bare(value.into())][..usize::from(!value.is_empty())], suffix].concat();
                    let values =
                        (!value_parts.is_empty()).then(|| self.evaluate_token(&Token::Word(value_parts)));
                    arguments.push(CommandArgument::Parameter(name.into(), values));
                }
                _ => {
                    // After `&`, which starts a job, comes another command.
                    if parts.is_empty() {
                        self.mark_unknown();
                    }
                    arguments.push(CommandArgument::Value(self.evaluate_token(token)));
                }
            }
            continues_list = **token == Token::Comma;
        }
        arguments
    }

    fn run_cmdlet(&mut self, cmdlet: &str, parameters: &Parameters, input: Stream) -> (Outcome, Stream) {
        let default = match cmdlet {
            "get-childitem" | "new-item" => Some(vec![Argument::new(".")]),
            "set-location" | "push-location" | "out-file" | "set-content" => None,
            _ => input,
        };
        let mut paths = self
            .get_paths(parameters, cmdlet != "join-path")
            .or(default)
            .unwrap_or_else(create_unknown_values);
        if parameters.has_any("filter include exclude") && cmdlet != "get-childitem" {
            paths = self.expand_globs(&paths).iter().map(Argument::to_filtered).collect();
        }
        let get_value = |name| parameters.get_values(name).map(|values| Argument::join(values, " "));
        let mut output = None;
        match cmdlet {
            "set-location" | "push-location" => {
                let path = Argument::join(&paths, " ");
                let mut outcome = if cmdlet == "set-location" {
                    self.change_directory(&path)
                } else {
                    self.push_directory(&path)
                };
                let action = get_value("erroraction").or_else(|| get_value("ea"));
                outcome.failure.is_unreachable |=
                    action.is_some_and(|action| action.text.eq_ignore_ascii_case("stop"));
                return (outcome, None);
            }
            "get-item" => output = Some(paths),
            "get-childitem" => {
                let is_filtered = parameters.has_unbound
                    || parameters.has_any("filter include exclude attributes hidden name depth directory");
                let list_entries = |path: &Argument| match parameters.has_any("recurse") {
                    _ if path.is_unknown => path.clone(),
                    // `Get-ChildItem $null` lists the working directory.
                    _ if path.text.is_empty() => {
                        Argument { is_guess: true, ..path.with_text(".") }.with_extent(Extent::Children)
                    }
                    true if !is_filtered && path.pattern.is_none() => path.with_extent(Extent::Descendants),
                    // With `-Recurse`, a wildcard in the last component applies in every subdirectory.
                    true if path.pattern.is_some() => path
                        .with_text(path.text.rfind(['\\', '/']).map_or(".", |end| &path.text[..=end]))
                        .to_filtered(),
                    _ if is_filtered || parameters.has_any("file") => path.to_filtered(),
                    _ if path.pattern.is_some() => path.clone(),
                    _ => path.with_extent(Extent::Children),
                };
                output = Some(paths.iter().map(list_entries).collect());
            }
            "join-path" => {
                paths.truncate(1);
                paths.extend(["childpath", "additionalchildpath"].into_iter().filter_map(get_value));
                // An empty parent is an error.
                output = paths
                    .first()
                    .filter(|parent| !parent.text.is_empty() && !parameters.has_unbound)
                    .map(|_| vec![Argument::join(&paths, "/")]);
            }
            _ if parameters.has_any("whatif") => self.mark_unknown(),
            "remove-item" => self.add_targets(
                &paths,
                if parameters.has_any("recurse") { Effect::DeleteTree } else { Effect::Unlink },
            ),
            "rename-item" => paths.iter().for_each(|path| self.add_rename(path)),
            "move-item" | "copy-item" => {
                let destination =
                    self.expand_path(&get_value("destination").unwrap_or_else(|| Argument::new(".")));
                let kind = if cmdlet == "move-item" { TransferKind::Move } else { TransferKind::Copy };
                self.add_transfer(&paths, &destination, Transfer { kind, is_into_directory: None });
            }
            "mkdir" => self.create_directories(&paths),
            "new-item" => {
                for path in paths.iter_mut().filter(|_| parameters.has_any("name")) {
                    *path = Argument::join(&[path.clone(), get_value("name").unwrap_or_default()], "/");
                }
                let kind = get_value("itemtype").or_else(|| get_value("type")).unwrap_or_default();
                if kind.text.starts_with(['d', 'D']) {
                    self.create_directories(&paths);
                } else {
                    self.add_targets(
                        &paths,
                        if parameters.has_any("force") { Effect::Overwrite } else { Effect::Create },
                    );
                }
            }
            _ => self.add_targets(&paths, Effect::Overwrite),
        }
        (Outcome::new(&self.scope), output)
    }

    fn get_paths(&self, parameters: &Parameters, has_wildcards: bool) -> Stream {
        if let Some(paths) = parameters.get_values("literalpath") {
            return Some(paths.iter().map(|path| self.expand_path(path)).collect());
        }
        let paths = parameters.get_values("path").or(parameters.get_values("filepath"))?;
        let convert_path = |path| {
            if has_wildcards {
                self.enable_wildcards(&self.expand_path(path))
            } else {
                self.expand_path(path)
            }
        };
        Some(paths.iter().map(convert_path).collect())
    }

    /// Expands `~`, even in quotes. A path of another provider, such as `Env:NAME`, becomes unknown.
    fn expand_path(&self, path: &Argument) -> Argument {
        match path
            .text
            .strip_prefix('~')
            .filter(|suffix| suffix.is_empty() || suffix.starts_with(['/', '\\']))
        {
            Some(suffix) => Argument::join(&[self.get_home_directory(), path.with_text(suffix)], ""),
            None if path.text.split(['/', '\\']).next().is_some_and(|drive| drive.find(':') > Some(1)) => {
                Argument::new_unknown()
            }
            None => path.clone(),
        }
    }
}

/// The arguments as a native program receives them.
fn flatten_arguments(arguments: &[CommandArgument]) -> Vec<Argument> {
    let flatten = |argument: &CommandArgument| match argument {
        CommandArgument::Value(values) => values.clone(),
        CommandArgument::Parameter(name, None) => vec![Argument::new(name)],
        CommandArgument::Parameter(name, Some(values)) => {
            vec![Argument::join(&[Argument::new(name), Argument::join(values, ",")], ":")]
        }
    };
    arguments.iter().flat_map(flatten).collect()
}
