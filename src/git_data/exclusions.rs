//! Applies `exclude`, `.rewindignore` and `forget` to Git data. The worktree scan never evaluates them there.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use bstr::BString;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::repo_path::{is_within, iter_ancestors, join_path};
use crate::platform::{bytes_to_path, open_nonblocking};
use crate::worktree::coverage::{Coverage, REWINDIGNORE};
use crate::worktree::patterns::Patterns;

const MAX_RULE_FILE_BYTES: u64 = 16 << 20;

struct RuleFile {
    text: Vec<u8>,
    ignores_case: bool,
    patterns: OnceCell<Patterns>,
}

pub struct Exclusions<'a> {
    root: &'a Path,
    coverage: &'a Coverage,
    /// The `.rewindignore` of each directory that was consulted.
    rule_files: RefCell<BTreeMap<BString, Rc<RuleFile>>>,
}

/// The rules for the entries of one Git directory.
pub struct InnerRules {
    git_directory: BString,
    /// Each rule file's directory and patterns, nearest first.
    rules: Vec<(BString, Patterns)>,
    forgotten: Vec<BString>,
}

impl<'a> Exclusions<'a> {
    pub fn new(root: &'a Path, coverage: &'a Coverage) -> Self {
        Exclusions { root, coverage, rule_files: RefCell::default() }
    }

    /// The rule files that apply to `path`, outermost first. The scan has already reported unreadable ones.
    fn load_rule_files<'p>(&self, path: &'p [u8]) -> Vec<(&'p [u8], Rc<RuleFile>)> {
        let load_rule_file = |directory: &'p [u8]| {
            let mut rule_files = self.rule_files.borrow_mut();
            let file = rule_files.entry(directory.into()).or_insert_with(|| {
                let mut text = Vec::new();
                let _ = open_nonblocking(&self.root.join(bytes_to_path(&join_path(directory, REWINDIGNORE))))
                    .and_then(|file| file.take(MAX_RULE_FILE_BYTES).read_to_end(&mut text));
                Rc::new(RuleFile {
                    text,
                    ignores_case: self.coverage.ignores_case,
                    patterns: OnceCell::new(),
                })
            });
            (directory, file.clone())
        };
        if is_outside_project(path) {
            return Vec::new();
        }
        [&b""[..]].into_iter().chain(iter_ancestors(path)).map(load_rule_file).collect()
    }

    /// A hash of the rules that apply to `path`. Parses nothing.
    pub fn hash_rules(&self, path: &[u8]) -> u64 {
        let rule_files = self.load_rule_files(path);
        rule_files.iter().fold(self.coverage.hash, |seed, (_, file)| xxh3_64_with_seed(&file.text, seed))
    }

    /// Whether the user excluded the directory `path` or an ancestor. A `.git` file counts as a directory.
    pub fn is_excluded(&self, path: &[u8]) -> bool {
        let matches_rules = |path: &[u8]| {
            let rule_files = self.load_rule_files(path);
            let mut matches = rule_files
                .iter()
                .rev()
                .map(|(directory, file)| file.get_patterns().match_path(directory, path, true));
            matches.find_map(|is_match| is_match).or(self.coverage.exclude.match_path(b"", path, true))
                == Some(true)
        };
        !is_outside_project(path)
            && (self.coverage.forgotten.iter().any(|forgotten| is_within(path, forgotten))
                || iter_ancestors(path).chain([path]).any(matches_rules))
    }

    /// Only a pattern that names `.git/` applies inside a Git directory. `logs/` or `*.idx` is meant for the
    /// project's files, and would silently lose stashes or objects.
    pub fn build_inner_rules(&self, git_directory: &[u8]) -> InnerRules {
        let rule_files = self.load_rule_files(git_directory);
        let patterns = rule_files.iter().rev().map(|(directory, file)| (*directory, file.get_patterns()));
        let rules = patterns
            .chain([(&b""[..], &self.coverage.exclude)])
            .filter(|_| !is_outside_project(git_directory))
            .filter_map(|(directory, patterns)| {
                Some((directory.into(), patterns.select_containing(b".git/")?))
            });
        let forgotten = self.coverage.forgotten.iter().filter(|path| is_within(path, git_directory));
        InnerRules {
            git_directory: git_directory.into(),
            rules: rules.collect(),
            forgotten: forgotten.cloned().collect(),
        }
    }
}

impl RuleFile {
    fn get_patterns(&self) -> &Patterns {
        self.patterns.get_or_init(|| Patterns::parse_exclusions(&self.text, self.ignores_case))
    }
}

impl InnerRules {
    /// `path` is relative to the Git directory.
    pub fn is_excluded(&self, path: &[u8], is_directory: bool) -> bool {
        if self.rules.is_empty() && self.forgotten.is_empty() {
            return false;
        }
        let path = join_path(&self.git_directory, path);
        let match_path =
            |(directory, patterns): &(BString, Patterns)| patterns.match_path(directory, &path, is_directory);
        self.forgotten.contains(&path) || self.rules.iter().find_map(match_path) == Some(true)
    }
}

fn is_outside_project(path: &[u8]) -> bool {
    bytes_to_path(path).is_absolute()
}
