//! `find`, whose tests aren't evaluated: any of them makes its matches an unknown subset.

use super::options::may_hide_option;
use crate::shell::analysis::Effect;
use crate::shell::analyzer::argument::{Argument, Extent};
use crate::shell::analyzer::{Analyzer, Stream};
use crate::shell::programs::contains_word;

const VALUE_TESTS: &str = "-name -iname -path -ipath -wholename -iwholename -regex -iregex -lname -ilname -xtype \
    -mtime -mmin -atime -amin -ctime -cmin -newer -anewer -cnewer -size -perm -user -group -uid -gid -links -inum \
    -samefile -fstype -regextype -used";
const FLAG_TESTS: &str =
    "! -not -o -or , -empty -prune -quit -false -readable -writable -executable -nouser -nogroup";
/// These exclude no file.
const NEUTRAL_PRIMARIES: &str =
    "( ) -a -and -true -print -print0 -depth -d -xdev -mount -noleaf -daystart -follow";

impl Analyzer<'_> {
    pub(super) fn run_find(&mut self, arguments: &[Argument]) -> Stream {
        let option_count = arguments
            .iter()
            .take_while(|argument| contains_word("-H -L -P -E -x -s", &argument.text))
            .count();
        let (options, arguments) = arguments.split_at(option_count);
        let root_count =
            arguments.iter().take_while(|argument| !argument.text.starts_with(['-', '(', '!'])).count();
        let (roots, expression) = arguments.split_at(root_count);
        let mut roots = if roots.is_empty() { vec![Argument::new(".")] } else { roots.to_vec() };
        if may_hide_option(&roots) {
            self.mark_unknown();
        }
        let has_primary = |name: &str| options.iter().chain(expression).any(|argument| argument.text == name);
        let follows_all = has_primary("-L") || has_primary("-follow");
        for root in roots.iter_mut().filter(|_| follows_all || has_primary("-H")) {
            root.append(&Argument::new("/"));
        }
        // `-maxdepth` applies wherever it stands.
        let depth =
            expression.windows(2).find(|pair| pair[0].text == "-maxdepth").map(|pair| pair[1].text.as_str());
        let mut extent = match depth {
            None => Extent::Descendants,
            Some("0") => Extent::Exact,
            Some(_) => Extent::Children,
        };
        let list_matches = |extent: Extent| -> Vec<Argument> {
            let convert_root = |root: &Argument| match (root.extent, extent) {
                (Extent::Subset, _) | (_, Extent::Subset) => root.to_filtered(),
                _ => root.with_extent(extent),
            };
            roots.iter().map(convert_root).collect()
        };
        let (mut prints_paths, mut has_action) = (true, false);
        let mut remaining = expression.iter();
        while let Some(primary) = remaining.next() {
            match primary.as_literal().unwrap_or_default() {
                "-delete" => {
                    self.add_targets(&list_matches(extent), Effect::Unlink);
                    has_action = true;
                }
                name @ ("-exec" | "-execdir" | "-ok" | "-okdir") => {
                    let command: Vec<_> = remaining
                        .by_ref()
                        .take_while(|word| !matches!(word.text.as_str(), ";" | "+"))
                        .cloned()
                        .collect();
                    self.run_in_subshell(|analyzer| {
                        analyzer.scope.is_directory_guess |= name.ends_with("dir");
                        analyzer.run_for_each(&command, "{}", &list_matches(extent));
                    });
                    // The command's exit status is a test for the primaries after it.
                    (extent, prints_paths, has_action) = (Extent::Subset, false, true);
                }
                "-fprint" | "-fprint0" | "-fls" | "-fprintf" => {
                    self.add_target(remaining.next()?, Effect::Overwrite);
                    self.mark_unknown();
                }
                "-ls" => prints_paths = false,
                "-printf" => prints_paths = remaining.next().is_none(),
                "-maxdepth" => _ = remaining.next(),
                "-mindepth" if matches!(remaining.clone().next()?.text.as_str(), "0" | "1") => {
                    _ = remaining.next()
                }
                "-type" if extent == Extent::Descendants && remaining.clone().next()?.text == "f" => {
                    _ = remaining.next()
                }
                name if contains_word(NEUTRAL_PRIMARIES, name) => {}
                name if contains_word(FLAG_TESTS, name) => extent = Extent::Subset,
                name if contains_word(VALUE_TESTS, name)
                    || contains_word("-type -mindepth", name)
                    || name.starts_with("-newer") =>
                {
                    remaining.next();
                    extent = Extent::Subset;
                }
                _ => {
                    self.mark_unknown();
                    extent = Extent::Subset;
                }
            }
        }
        if follows_all && has_action {
            self.mark_unknown();
        }
        prints_paths.then(|| list_matches(extent))
    }
}
