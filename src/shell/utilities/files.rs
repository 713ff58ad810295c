//! Utilities that write the files that their arguments name.

use super::options::{Options, may_hide_option};
use super::sed;
use crate::shell::analysis::Effect;
use crate::shell::analyzer::Analyzer;
use crate::shell::analyzer::argument::{Argument, Extent};
use crate::shell::analyzer::paths::normalize_path;
use crate::shell::analyzer::targets::{Transfer, TransferKind};

const RSYNC_VALUE_OPTIONS: &str = "-e -f -B -T -M --rsh --filter --exclude --include --exclude-from --include-from \
    --files-from --backup-dir --suffix --link-dest --compare-dest --copy-dest --temp-dir --partial-dir --chmod \
    --chown --bwlimit --timeout --port --max-size --min-size --max-delete --log-file --rsync-path --out-format";

/// None of these spares a file from `--delete`.
const RSYNC_MIRROR_OPTIONS: &str =
    "-a -r -v -z -h -q -P --archive --recursive --verbose --progress --delete --delete-after";

impl Analyzer<'_> {
    /// A program that isn't listed has unknown effects.
    pub(super) fn run_file_utility(&mut self, name: &str, arguments: &[Argument]) {
        let parse = |value_options| Options::parse(arguments, value_options);
        if may_hide_option(arguments) {
            self.mark_unknown();
        }
        match name {
            _ if parse("").has_any("--help --version") => self.mark_unknown(),
            "rm" => self.run_rm(&parse("")),
            "rimraf" | "trash" | "trash-put" => {
                self.add_targets(
                    &parse("").operands,
                    if name == "rimraf" { Effect::DeleteTree } else { Effect::Move },
                );
                self.mark_unknown();
            }
            "unlink" => self.add_targets(&parse("").operands, Effect::Unlink),
            "rmdir" => {
                let keep_files = |path: &Argument| {
                    if path.extent == Extent::Exact { path.clone() } else { path.to_filtered() }
                };
                self.add_targets(
                    &parse("").operands.iter().map(keep_files).collect::<Vec<_>>(),
                    Effect::Unlink,
                );
                self.mark_unknown_if(parse("").has_any("-p --parents"));
            }
            "mv" | "cp" | "ln" | "install" => self.run_transfer(name, arguments),
            "mkdir" => self.create_directories(&parse("-m --mode").operands),
            "touch" => self.add_targets(&parse("-d -r -t --date --reference").operands, Effect::Create),
            "tee" if parse("").operands.is_empty() => {}
            "tee" => self.add_targets(&parse("").operands, Effect::Overwrite),
            "truncate" => self.add_targets(&parse("-s -r --size --reference").operands, Effect::Overwrite),
            "shred" => {
                let options = parse("-n -s --iterations --size --random-source");
                self.add_targets(&options.operands, Effect::Overwrite);
                if options.has_any("-u --remove") {
                    self.add_targets(&options.operands, Effect::Unlink);
                }
            }
            "dd" => {
                let find_output =
                    |argument: &Argument| Some(argument.with_text(argument.text.strip_prefix("of=")?));
                self.add_targets(
                    &arguments.iter().filter_map(find_output).collect::<Vec<_>>(),
                    Effect::Overwrite,
                );
            }
            "sed" | "gsed" => {
                let invocation = sed::parse_invocation(arguments);
                self.mark_unknown_if(!invocation.has_only_edits);
                if invocation.is_in_place {
                    self.add_edited_files(&invocation.files);
                }
            }
            "perl" => {
                let options = Options::parse_leading(arguments, "-e -E -I -M");
                // The letters after `-i` are a backup suffix.
                if options.has_any("-i") && options.has_any("-e -E") {
                    self.add_edited_files(&options.operands);
                }
                self.mark_unknown();
            }
            "rsync" => self.run_rsync(&parse(RSYNC_VALUE_OPTIONS)),
            "sort" | "curl" | "wget" => {
                let names = if name == "wget" { "-O --output-document" } else { "-o --output" };
                let paths: Vec<_> =
                    parse(names).get_values(names).filter(|path| path.text != "-").cloned().collect();
                self.add_targets(&paths, Effect::Overwrite);
                self.mark_unknown();
            }
            _ => self.mark_unknown(),
        }
    }

    fn mark_unknown_if(&mut self, condition: bool) {
        if condition {
            self.mark_unknown();
        }
    }

    /// An editor's `-i` writes a file or renames another over it, which replaces a symlink.
    fn add_edited_files(&mut self, files: &[Argument]) {
        let files = self.expand_globs(files);
        self.add_targets(&files, Effect::Overwrite);
        for file in &files {
            if self.resolve_path(file).is_some_and(|(path, _)| path.is_symlink()) {
                self.add_target(file, Effect::Unlink);
            }
        }
    }

    fn run_rm(&mut self, options: &Options) {
        let effect = if options.has_any("-r -R --recursive") { Effect::DeleteTree } else { Effect::Unlink };
        let mut operands = options.operands.clone();
        for operand in operands.iter_mut().filter(|operand| operand.extent == Extent::Exact) {
            // POSIX requires `rm` to refuse these.
            operand.is_guess |=
                matches!(operand.text.trim_end_matches('/').rsplit('/').next(), Some("." | ".."));
        }
        self.add_targets(&operands, effect);
    }

    fn run_transfer(&mut self, name: &str, arguments: &[Argument]) {
        let value_options = match name {
            "install" => "-t -S -m -o -g --target-directory --suffix --mode --owner --group",
            _ => "-t -S --target-directory --suffix",
        };
        let options = Options::parse(arguments, value_options);
        if name == "install" && options.has_any("-d --directory") {
            return self.create_directories(&options.operands);
        }
        let creates_links = name == "cp" && options.has_any("-l -s --link --symbolic-link");
        self.mark_unknown_if(
            creates_links || options.has_any("-b -S -D --backup --suffix --parents --exchange"),
        );
        // After earlier commands, any match of a final glob may be the last one.
        if let Some(last) =
            options.operands.last().filter(|last| last.pattern.is_some() && self.has_effects())
        {
            self.mark_unknown();
            self.run_as_guess(true, |analyzer| analyzer.add_target(last, Effect::OverwriteMatches));
        }
        let mut sources = self.expand_globs(&options.operands);
        let (destination, mut is_into_directory) = match options.get_value("-t --target-directory") {
            Some(directory) => (directory.clone(), Some(true)),
            None if name == "ln" && sources.len() == 1 => (Argument::new("."), Some(true)),
            None => (sources.pop().unwrap_or_else(Argument::new_unknown), None),
        };
        let path = self.resolve_path(&destination).map(|(path, _)| path);
        let replaces_symlink = name == "ln"
            && options.has_any("-n -h --no-dereference")
            && path.as_ref().is_some_and(|path| path.is_symlink());
        if replaces_symlink || options.has_any("-T --no-target-directory") {
            is_into_directory = Some(false);
        }
        // A symlink's text is relative to its own directory.
        if name == "ln"
            && options.has_any("-s --symbolic")
            && !options.has_any("-r --relative")
            && let Some(path) = path
        {
            let is_parent = is_into_directory.unwrap_or_else(|| path.is_dir());
            let parent = if is_parent { &path } else { path.parent().unwrap_or(&path) };
            for source in sources.iter_mut().filter(|source| !source.text.starts_with('/')) {
                source.raw_path = Some(normalize_path(&parent.join(&source.text), false));
            }
        }
        let kind = match name {
            "mv" => TransferKind::Move,
            "ln" => TransferKind::Link,
            _ => TransferKind::Copy,
        };
        self.add_transfer(&sources, &destination, Transfer { kind, is_into_directory });
    }

    fn run_rsync(&mut self, options: &Options) {
        let is_mirror = !self.has_effects()
            && options.has_any("-a -r --archive --recursive")
            && options.has_only(RSYNC_MIRROR_OPTIONS);
        // Its options can name further files, and commands to run.
        self.mark_unknown();
        let is_remote =
            |path: &Argument| path.text.split('/').next().is_some_and(|host| host.find(':') > Some(1));
        let operands = self.expand_globs(&options.operands);
        let Some((destination, sources)) = operands.split_last() else { return };
        if sources.is_empty() || options.has_any("-n --dry-run --list-only") {
            return;
        }
        let deletes = options.entries.iter().any(|(name, _)| name == "--del" || name.starts_with("--delete"));
        for source in sources {
            if options.has_any("--remove-source-files") && !is_remote(source) {
                self.add_target(source, Effect::DeleteMatches);
            }
            if is_remote(destination) {
                continue;
            }
            let name = source.text.rsplit(['/', ':']).next().unwrap_or_default();
            let mut path = destination.clone();
            if self.resolve_path(destination).is_some_and(|(path, _)| path.is_dir()) {
                let is_named =
                    source.as_literal().is_some() && name != ".." && !options.has_any("-R --relative");
                path.append(&Argument::new(format!("/{}", if is_named { name } else { "" })));
            }
            // By default, rsync writes a temporary file and renames it.
            let is_in_place = options.has_any("--inplace --append --append-verify");
            if deletes && (!is_mirror || sources.len() > 1 || self.add_mirror(source, &path).is_none()) {
                self.add_target(&path, Effect::DeleteMatches);
            }
            if is_in_place || !deletes {
                self.add_target(&path, Effect::OverwriteMatches);
            }
        }
    }

    /// `rsync --delete` removes each entry of `destination` that `source` lacks. Returns `None` if they can't be listed.
    fn add_mirror(&mut self, source: &Argument, destination: &Argument) -> Option<()> {
        let (source_path, is_guess) = self.resolve_path(source).filter(|(path, _)| path.is_dir())?;
        let (directory, _) = self.resolve_path(destination).filter(|(path, _)| path.is_dir())?;
        let is_exact = source.as_literal().and(destination.as_literal()).is_some();
        let source_names = self.list_directory(&source_path).filter(|_| is_exact)?;
        for name in self.list_directory(&directory)? {
            let effect = if source_names.binary_search(&name).is_ok() {
                Effect::DeleteMatches
            } else {
                Effect::DeleteTree
            };
            let mut entry = destination.with_text(format!("{}/{}", destination.text, name.display()));
            entry.raw_path = Some(directory.join(name));
            entry.is_guess |= is_guess;
            entry.wildcard_directory = source_names.is_empty().then(|| directory.clone());
            self.add_target(&entry, effect);
        }
        Some(())
    }
}
