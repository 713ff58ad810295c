//! Coverage: the rules that decide which paths a checkpoint includes.

use std::io::{self, Read};
use std::sync::OnceLock;

use bstr::{BString, ByteSlice};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::patterns::Patterns;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::skip_reason::SkipReason;
use crate::config::Config;
use crate::model::Oid;
use crate::model::repo_path::{self, STAGING_PREFIX};
use crate::platform::{Directory, IS_CASE_INSENSITIVE};
use crate::store::objects::content::compute_content_id;

pub const GITIGNORE: &[u8] = b".gitignore";
pub const REWINDIGNORE: &[u8] = b".rewindignore";

/// Directories that contain only files that a tool can regenerate.
const GENERATED_DIRECTORIES: [&str; 19] = [
    "node_modules",
    "bower_components",
    "__pycache__",
    ".pnpm-store",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".angular",
    ".turbo",
    ".parcel-cache",
    ".gradle",
    ".dart_tool",
    ".terraform",
    ".tox",
    ".nox",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".zig-cache",
];
/// Names that are build output in most projects and source in some. They are excluded if git-ignored.
const OUTPUT_DIRECTORIES: [&str; 6] = ["build", "dist", "target", "out", "vendor", "coverage"];
/// This many `OUTPUT_DIRECTORIES` are also excluded at a root that has no `.gitignore`.
const ROOT_OUTPUT_DIRECTORY_COUNT: usize = 3;
/// A directory that contains one of these is a cache or a virtual environment.
pub const MARKER_FILES: [&[u8]; 2] = [b"CACHEDIR.TAG", b"pyvenv.cfg"];
/// The subdirectories of `.hatfield` in which that host keeps its session state.
const HOST_STATE_DIRECTORIES: [&str; 5] = ["sessions", "tmp", "cache", "logs", "rewind"];
/// A larger file is bulk data.
pub const BULK_FILE_THRESHOLD_BYTES: u64 = 16 << 20;
pub(super) const MAX_RULE_FILE_BYTES: u64 = 16 << 20;

fn contains_name(names: &[&str], name: &[u8]) -> bool {
    names.iter().any(|candidate| candidate.as_bytes() == name)
}

pub fn is_generated(name: &[u8]) -> bool {
    contains_name(&GENERATED_DIRECTORIES, name)
}

/// Whether `reason` comes from a default, which `!pattern` and Git's index override.
pub fn is_default_exclusion(reason: SkipReason) -> bool {
    matches!(reason, SkipReason::Generated | SkipReason::Log | SkipReason::LargeIgnoredDirectory)
}

/// Whether a default excludes entries called `name` under some `.gitignore`.
pub fn may_exclude_by_name(name: &[u8]) -> bool {
    is_generated(name) || contains_name(&OUTPUT_DIRECTORIES, name) || name.ends_with(b".log")
}

/// The rules that apply to the entire project.
#[derive(Clone)]
pub struct Coverage {
    pub exclude: Patterns,
    /// Whether patterns match in any case.
    pub ignores_case: bool,
    capture_ignored: bool,
    /// The limit for the worktree's tree: the lower of `maxFileBytes` and `BULK_FILE_THRESHOLD_BYTES`.
    pub max_file_bytes: u64,
    /// rewind's home, if it lies inside the project.
    home: Option<BString>,
    pub forgotten: Vec<BString>,
    /// If set, only these paths are scanned. Such a scan can't use the stat cache.
    path_filter: Option<foldhash::HashSet<BString>>,
    pub hash: u64,
}

impl Coverage {
    /// For the operating system's default file system.
    pub fn new(config: &Config, home: Option<BString>, forgotten: Vec<BString>) -> Coverage {
        Coverage::for_file_system(config, home, forgotten, IS_CASE_INSENSITIVE)
    }

    pub fn for_file_system(
        config: &Config,
        home: Option<BString>,
        forgotten: Vec<BString>,
        ignores_case: bool,
    ) -> Coverage {
        let Config { exclude, capture_ignored, max_file_bytes, .. } = config;
        let max_file_bytes = max_file_bytes.unwrap_or(u64::MAX).min(BULK_FILE_THRESHOLD_BYTES);
        // The built-in lists are hashed too, so that an upgrade that changes them invalidates cached decisions.
        let hash_inputs = (
            exclude,
            capture_ignored,
            max_file_bytes,
            &home,
            &forgotten,
            GENERATED_DIRECTORIES,
            OUTPUT_DIRECTORIES,
            HOST_STATE_DIRECTORIES,
        );
        Coverage {
            hash: xxh3_64_with_seed(format!("{hash_inputs:?}").as_bytes(), ignores_case.into()),
            exclude: Patterns::parse_exclusions(exclude.join("\n").as_bytes(), ignores_case),
            ignores_case,
            capture_ignored: *capture_ignored,
            max_file_bytes,
            home,
            forgotten,
            path_filter: None,
        }
    }

    /// Restricts coverage to `paths`, their ancestors and the ancestors' rule files.
    pub fn restrict_to(self, paths: &[BString]) -> Coverage {
        let included_paths =
            paths.iter().flat_map(|path| repo_path::iter_ancestors(path).chain([path.as_slice()]));
        Coverage { path_filter: Some(included_paths.map(BString::from).collect()), ..self }
    }

    /// The number of paths in the filter that `restrict_to` set.
    pub fn get_filter_size(&self) -> Option<usize> {
        self.path_filter.as_ref().map(|filter| filter.len())
    }

    /// The reason that no rule can override, if there is one.
    pub fn get_mandatory_skip_reason(&self, path: &[u8]) -> Option<SkipReason> {
        let (directory, name) = repo_path::split_parent(path);
        let is_host_state = repo_path::split_parent(directory).1 == b".hatfield"
            && contains_name(&HOST_STATE_DIRECTORIES, name);
        if repo_path::is_vcs_directory_name(name) {
            Some(SkipReason::Repository)
        } else if is_host_state
            || name.starts_with_str(STAGING_PREFIX)
            || self.home.as_ref().is_some_and(|home| home == path)
        {
            Some(SkipReason::LiveState)
        } else {
            self.forgotten.iter().any(|forgotten| forgotten == path).then_some(SkipReason::Forgotten)
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CoverageDecision {
    /// Set when a rule excludes the path by its name.
    pub skip_reason: Option<SkipReason>,
    pub is_ignored: bool,
    /// A `!pattern` includes the path, so no default applies.
    pub is_force_included: bool,
    /// A directory that one of `MARKER_FILES` excludes.
    pub has_marker: bool,
    /// Git's index has the path, or a path below it. Set only where a default excludes the path.
    pub is_tracked: bool,
    /// A directory with its own `.git`. Set only where a default excludes it and `is_tracked` is false.
    pub is_work_tree: bool,
}

impl CoverageDecision {
    /// Why the path isn't visited.
    pub fn get_skip_reason(self) -> Option<SkipReason> {
        self.skip_reason.filter(|_| !self.may_contain_tracked_files())
    }

    /// Why the rules exclude the path, whether or not Git tracks it.
    pub fn get_exclusion(self) -> Option<SkipReason> {
        self.skip_reason.or(self.has_marker.then_some(SkipReason::Generated))
    }

    pub fn may_contain_tracked_files(self) -> bool {
        self.is_tracked || self.is_work_tree
    }
}

/// A directory's rule file. It is parsed only when an entry needs a new decision.
struct RuleFile {
    id: Oid,
    patterns: OnceLock<Result<Patterns>>,
}

pub fn parse_rule_file(name: &[u8], text: &[u8], ignores_case: bool) -> Patterns {
    if name == GITIGNORE {
        Patterns::parse(text, ignores_case)
    } else {
        Patterns::parse_exclusions(text, ignores_case)
    }
}

/// What the walk knows about one name in a directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EntryLookup {
    Absent,
    /// Listed, with unknown content.
    Present,
    /// A file whose stat matches the cache, with its blob id.
    Unchanged(Oid),
}

/// The rules that apply to the entries of one directory.
pub struct DirectoryRules<'a> {
    coverage: &'a Coverage,
    parent: Option<&'a DirectoryRules<'a>>,
    pub directory: &'a Directory,
    pub path: &'a [u8],
    gitignore: Option<RuleFile>,
    rewindignore: Option<RuleFile>,
    /// Outer `.gitignore` files don't apply to the contents of a nested repository.
    is_repository: bool,
    pub is_ignored: bool,
    /// Set in a directory that a default excludes, and that is visited only for its tracked files.
    pub exclusion: Option<SkipReason>,
    /// A hash of all inputs to the decisions in this directory.
    pub hash: u64,
}

impl<'a> DirectoryRules<'a> {
    /// `decision` is the parent's for `directory`. `look_up` describes one of its entries.
    pub fn enter_directory(
        coverage: &'a Coverage,
        parent: Option<&'a DirectoryRules<'a>>,
        directory: &'a Directory,
        path: &'a [u8],
        decision: CoverageDecision,
        look_up: impl Fn(&[u8]) -> EntryLookup,
    ) -> Result<DirectoryRules<'a>> {
        let is_repository = look_up(b".git") != EntryLookup::Absent;
        let (is_ignored, exclusion) = (decision.is_ignored, decision.get_exclusion());
        let mut rules = DirectoryRules {
            coverage,
            parent,
            directory,
            path,
            gitignore: None,
            rewindignore: None,
            is_repository,
            is_ignored,
            exclusion,
            hash: 0,
        };
        rules.gitignore = rules.load_rule_file(GITIGNORE, look_up(GITIGNORE))?;
        rules.rewindignore = rules.load_rule_file(REWINDIGNORE, look_up(REWINDIGNORE))?;
        let parent_hash = parent.map_or(coverage.hash, |parent| parent.hash);
        let state =
            [u8::from(is_ignored), u8::from(is_repository), exclusion.map_or(u8::MAX, |reason| reason as u8)];
        rules.hash = xxh3_64_with_seed(&state, parent_hash);
        for (index, file) in [&rules.gitignore, &rules.rewindignore].into_iter().enumerate() {
            if let Some(file) = file {
                rules.hash = xxh3_64_with_seed(&file.id.0, rules.hash.wrapping_add(index as u64));
            }
        }
        Ok(rules)
    }

    fn load_rule_file(&self, name: &[u8], entry: EntryLookup) -> Result<Option<RuleFile>> {
        Ok(match entry {
            EntryLookup::Absent => None,
            EntryLookup::Unchanged(id) => Some(RuleFile { id, patterns: OnceLock::new() }),
            EntryLookup::Present => {
                let text = self.read_rule_file(name)?;
                let id = compute_content_id(&text);
                Some(RuleFile {
                    id,
                    patterns: Ok(parse_rule_file(name, &text, self.coverage.ignores_case)).into(),
                })
            }
        })
    }

    fn read_rule_file(&self, name: &[u8]) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        // Like Git, don't follow a symlinked .gitignore.
        let file = if name == GITIGNORE {
            self.directory.open_file(name)
        } else {
            self.directory.open_file_following_symlinks(name)
        };
        let reason = match file.and_then(|file| file.take(MAX_RULE_FILE_BYTES).read_to_end(&mut text)) {
            Ok(size) if name == GITIGNORE || !(text.contains(&0) || size as u64 == MAX_RULE_FILE_BYTES) => {
                return Ok(text);
            }
            Ok(_) => "it isn't UTF-8 text under 16 MiB".to_string(),
            // Unreadable rules may ignore any path, which matters only if `capture_ignored` is false.
            Err(error) if name == GITIGNORE => {
                let ignores_all =
                    !self.coverage.capture_ignored && error.kind() == io::ErrorKind::PermissionDenied;
                return Ok(if ignores_all { b"*".to_vec() } else { Vec::new() });
            }
            Err(error) => error.to_string(),
        };
        let message = format!("Can't use {}: {reason}.", repo_path::join_path(self.path, name));
        Err(Error::new(ErrorCode::Config, message, Hint::FixIgnoreFile))
    }

    /// Whether the nearest rule file called `name` that matches `path` excludes it. `None` if none matches.
    fn match_rule_files(&self, name: &[u8], path: &[u8], is_directory: bool) -> Result<Option<bool>> {
        for level in std::iter::successors(Some(self), |level| level.parent) {
            if let Some(file) = if name == GITIGNORE { &level.gitignore } else { &level.rewindignore } {
                let patterns = file.patterns.get_or_init(|| {
                    level
                        .read_rule_file(name)
                        .map(|text| parse_rule_file(name, &text, self.coverage.ignores_case))
                });
                if let Some(is_excluded) =
                    patterns.as_ref().map_err(Error::clone)?.match_path(level.path, path, is_directory)
                {
                    return Ok(Some(is_excluded));
                }
            }
            if name == GITIGNORE && level.is_repository {
                break;
            }
        }
        Ok(None)
    }

    /// Whether the path filter excludes the child `name`, which then isn't even stat'ed.
    pub fn is_out_of_scope(&self, name: &[u8]) -> bool {
        let is_rule_file = name == GITIGNORE || name == REWINDIGNORE;
        self.coverage
            .path_filter
            .as_ref()
            .is_some_and(|filter| !is_rule_file && !filter.contains(&repo_path::join_path(self.path, name)))
    }

    pub fn classify_entry(&self, name: &[u8], is_directory: bool) -> Result<CoverageDecision> {
        let path = repo_path::join_path(self.path, name);
        let exclude_entry =
            |reason| Ok(CoverageDecision { skip_reason: Some(reason), ..CoverageDecision::default() });
        if let Some(reason) = self.coverage.get_mandatory_skip_reason(&path) {
            return exclude_entry(reason);
        }
        // A rule file that excluded itself, as `*` does, could be neither saved nor reverted.
        let rewindignore_match = match name == REWINDIGNORE && !is_directory {
            true => None,
            false => self.match_rule_files(REWINDIGNORE, &path, is_directory)?,
        };
        match rewindignore_match.or(self.coverage.exclude.match_path(b"", &path, is_directory)) {
            Some(true) => return exclude_entry(SkipReason::Excluded),
            Some(false) if self.exclusion.is_none() => {
                return Ok(CoverageDecision { is_force_included: true, ..CoverageDecision::default() });
            }
            _ => {}
        }
        let is_log = !is_directory && name.ends_with(b".log");
        // Most files' decisions don't depend on `.gitignore`, and matching would dominate a first scan's rule cost.
        let needs_gitignore = is_directory || is_log || !self.coverage.capture_ignored;
        let is_ignored = needs_gitignore
            && (self.is_ignored || self.match_rule_files(GITIGNORE, &path, is_directory)? == Some(true));
        let output_names = if is_ignored {
            &OUTPUT_DIRECTORIES[..]
        } else if self.parent.is_none() && self.gitignore.is_none() {
            &OUTPUT_DIRECTORIES[..ROOT_OUTPUT_DIRECTORY_COUNT]
        } else {
            &[]
        };
        let skip_reason = if is_directory && (is_generated(name) || contains_name(output_names, name)) {
            Some(SkipReason::Generated)
        } else if is_ignored && !self.coverage.capture_ignored {
            Some(SkipReason::Ignored)
        } else {
            self.exclusion.or((is_ignored && is_log).then_some(SkipReason::Log))
        };
        Ok(CoverageDecision { skip_reason, is_ignored, ..CoverageDecision::default() })
    }

    /// Whether only a default excludes the child with `decision`, so that Git's index can override it.
    pub fn is_overridable(&self, decision: CoverageDecision) -> bool {
        decision.get_exclusion().is_some_and(is_default_exclusion)
            && (self.coverage.capture_ignored || !decision.is_ignored)
    }
}
