//! Which files' contents a diff may show. Any output can reach a model.

use std::rc::Rc;
use std::sync::LazyLock;

use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};

use super::coverage::{self, Coverage, GITIGNORE, MAX_RULE_FILE_BYTES, REWINDIGNORE};
use super::patterns::Patterns;
use crate::api::Change;
use crate::base::error::Result;
use crate::base::parallel;
use crate::base::skip_reason::SkipReason;
use crate::diff::tree_diff::{EntryState, PathChange, diff_trees};
use crate::model::{Node, Oid, repo_path};
use crate::store::objects::content::compute_content_id;
use crate::store::{ObjectDatabase, ignore_corruption};

/// The number of changes that one thread classifies at a time. Each batch parses its own rule files.
const PARALLEL_BATCH_SIZE: usize = 512;

/// Conventional names of secret files, in any directory and whether or not Git ignores them. Lower case.
const SECRET_PATTERNS: &str = "\
.env*\n*.env\n.dev.vars*\n*.pem\n*.key\n*.p8\n*.p12\n*.pfx\n*.ppk\n*.jks\n*.keystore\n*.kdbx\n*.gpg\n*.asc\n*.ovpn\n\
*.tfvars\n*.tfvars.json\n*.tfstate\n*.tfstate.*\nid_rsa*\nid_dsa*\nid_ecdsa*\nid_ed25519*\n.npmrc\n.pypirc\n.netrc\n\
.pgpass\n.htpasswd\n.git-credentials\n.dockercfg\nkubeconfig\ncredentials\n*credentials*.json\ncredentials.toml\n\
credentials.y*ml\nsecrets.json\nsecrets.toml\nsecrets.y*ml\n*.secret\n*.secrets\nauth.json\nservice-account*.json\n\
.ssh/\n.gnupg/\n.aws/\n.kube/\n";

fn matches_secret_pattern(path: &[u8]) -> bool {
    static PATTERNS: LazyLock<Patterns> =
        LazyLock::new(|| Patterns::parse(SECRET_PATTERNS.as_bytes(), false));
    let lowercase_path = path.to_lowercase();
    let is_secret = |path, is_directory| PATTERNS.match_path(b"", path, is_directory) == Some(true);
    // Only the dotted names are secret as directories; `credentials/` is usually source code.
    let is_secret_directory =
        |directory| repo_path::split_parent(directory).1.starts_with(b".") && is_secret(directory, true);
    is_secret(&lowercase_path, false) || repo_path::iter_ancestors(&lowercase_path).any(is_secret_directory)
}

/// The blob ids on both sides of `path_change`. An empty file doesn't count as a copy of a secret.
pub fn iter_blob_ids(path_change: &PathChange) -> impl Iterator<Item = Oid> + use<> {
    static EMPTY: LazyLock<Oid> = LazyLock::new(|| compute_content_id(b""));
    [path_change.before, path_change.after]
        .into_iter()
        .flatten()
        .filter_map(EntryState::get_content_id)
        .filter(|id| *id != *EMPTY)
}

/// The rules that apply in one directory of one tree.
struct DirectoryRules {
    parent: Option<Rc<DirectoryRules>>,
    path: BString,
    directory: Option<Node>,
    gitignore: Patterns,
    rewindignore: Patterns,
    is_ignored: bool,
}

impl DirectoryRules {
    fn is_path_ignored(&self, exclude: &Patterns, path: &[u8], is_directory: bool) -> bool {
        let levels = || std::iter::successors(Some(self), |level| level.parent.as_deref());
        let match_rule_files = |get_patterns: fn(&DirectoryRules) -> &Patterns| {
            levels().find_map(|level| get_patterns(level).match_path(&level.path, path, is_directory))
        };
        self.is_ignored
            || match_rule_files(|level| &level.gitignore) == Some(true)
            || match_rule_files(|level| &level.rewindignore).or(exclude.match_path(b"", path, is_directory))
                == Some(true)
    }
}

pub struct SensitivityClassifier<'a> {
    objects: &'a ObjectDatabase,
    coverage: &'a Coverage,
    rules_by_directory: HashMap<(Oid, BString), Rc<DirectoryRules>>,
    /// Contents that are known to be secret.
    secret_blobs: HashSet<Oid>,
}

impl<'a> SensitivityClassifier<'a> {
    pub fn new(objects: &'a ObjectDatabase, coverage: &'a Coverage) -> Self {
        SensitivityClassifier {
            objects,
            coverage,
            rules_by_directory: HashMap::default(),
            secret_blobs: HashSet::default(),
        }
    }

    fn load_rules(&mut self, tree: Oid, path: &[u8]) -> Result<Rc<DirectoryRules>> {
        if let Some(level) = self.rules_by_directory.get(&(tree, path.into())) {
            return Ok(level.clone());
        }
        let (parent_path, name) = repo_path::split_parent(path);
        let parent = if path.is_empty() { None } else { Some(self.load_rules(tree, parent_path)?) };
        let directory = match &parent {
            Some(parent) => self.objects.read_tree_or_empty(parent.directory)?.get_entry(name),
            None => Some(Node::Directory(tree)),
        };
        let mut is_ignored =
            parent.as_ref().is_some_and(|parent| parent.is_path_ignored(&self.coverage.exclude, path, true));
        let (mut gitignore, mut rewindignore) = (Patterns::default(), Patterns::default());
        for (name, patterns) in [(GITIGNORE, &mut gitignore), (REWINDIGNORE, &mut rewindignore)] {
            match self.objects.read_tree_or_empty(directory)?.get_entry(name) {
                Some(Node::File { id, .. }) => {
                    let text = self.objects.read_content_prefix(id, MAX_RULE_FILE_BYTES as usize)?;
                    *patterns = coverage::parse_rule_file(name, &text, self.coverage.ignores_case);
                }
                // Rules that weren't saved may ignore anything.
                node => is_ignored |= name == GITIGNORE && node.and_then(Node::as_skipped).is_some(),
            }
        }
        let level = Rc::new(DirectoryRules {
            parent,
            path: path.into(),
            directory,
            gitignore,
            rewindignore,
            is_ignored,
        });
        self.rules_by_directory.insert((tree, path.into()), level.clone());
        Ok(level)
    }

    /// Whether `path` is a secret by its name, or git-ignored or excluded in any of `trees`.
    pub fn is_sensitive(&mut self, trees: &[Oid], path: &[u8]) -> Result<bool> {
        if matches_secret_pattern(path) {
            return Ok(true);
        }
        for &tree in trees {
            let is_excluded =
                |node: Node| node.as_skipped().is_some_and(|skipped| skipped.reason == SkipReason::Excluded);
            if self.load_rules(tree, repo_path::split_parent(path).0)?.is_path_ignored(
                &self.coverage.exclude,
                path,
                false,
            ) || self.objects.lookup_path(tree, path)?.is_some_and(is_excluded)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For `path_changes` that are a subset of the differences between `trees`: records the secrets that were
    /// moved into the subset from other paths.
    pub fn collect_moved_secrets(&mut self, trees: &[Oid], path_changes: &[PathChange]) -> Result<()> {
        let displayed_blobs: HashSet<_> = path_changes.iter().flat_map(iter_blob_ids).collect();
        for &other_tree in &trees[1..] {
            for path_change in
                ignore_corruption(diff_trees(self.objects, trees[0], other_tree, &[]))?.unwrap_or_default()
            {
                if iter_blob_ids(&path_change).any(|id| displayed_blobs.contains(&id))
                    && self.is_sensitive(trees, &path_change.path)?
                {
                    self.secret_blobs.extend(iter_blob_ids(&path_change));
                }
            }
        }
        Ok(())
    }

    /// For each of `path_changes`, whether it has content and a sensitive path.
    fn classify_paths(&mut self, trees: &[Oid], path_changes: &[PathChange]) -> Result<Vec<bool>> {
        if path_changes.len() > PARALLEL_BATCH_SIZE {
            let (objects, coverage) = (self.objects, self.coverage);
            let batches: Vec<_> = path_changes.chunks(PARALLEL_BATCH_SIZE).collect();
            let classify_batch = |batch: &&[PathChange]| {
                SensitivityClassifier::new(objects, coverage).classify_paths(trees, batch)
            };
            return Ok(parallel::map_items(true, &batches, classify_batch)?.concat());
        }
        let classify_path = |path_change: &PathChange| {
            let mut states = [path_change.before, path_change.after].into_iter().flatten();
            Ok(states.any(|state| state.get_content_id().is_some())
                && self.is_sensitive(trees, &path_change.path)?)
        };
        path_changes.iter().map(classify_path).collect()
    }

    /// Converts `path_changes` and sets `sensitive`, also for a secret that was moved or copied to another path.
    pub fn classify_changes(&mut self, trees: &[Oid], path_changes: &[PathChange]) -> Result<Vec<Change>> {
        let mut changes: Vec<_> = path_changes.iter().map(PathChange::to_change).collect();
        let mut secret_blobs = self.secret_blobs.clone();
        let sensitive_flags = self.classify_paths(trees, path_changes)?;
        for ((path_change, change), is_sensitive) in
            path_changes.iter().zip(&mut changes).zip(sensitive_flags)
        {
            change.sensitive = is_sensitive;
            secret_blobs.extend(iter_blob_ids(path_change).filter(|_| change.sensitive));
        }
        // The source of a copy is unchanged, so it isn't in `path_changes`. Search the copy's ancestors for it.
        let displayed_blobs: HashSet<_> = path_changes.iter().flat_map(iter_blob_ids).collect();
        let classified_paths: HashSet<_> = path_changes.iter().map(|path_change| &path_change.path).collect();
        let ancestors = path_changes
            .iter()
            .flat_map(|path_change| repo_path::iter_ancestors(&path_change.path).chain([&b""[..]]));
        for directory in ancestors.collect::<HashSet<_>>() {
            for &tree in trees {
                for (name, node) in
                    &self.objects.read_tree_or_empty(self.objects.lookup_path(tree, directory)?)?.entries
                {
                    if let Some(id) = node
                        .get_content_id()
                        .filter(|id| displayed_blobs.contains(id) && !secret_blobs.contains(id))
                        && !classified_paths.contains(&repo_path::join_path(directory, name))
                        && self.is_sensitive(&[tree], &repo_path::join_path(directory, name))?
                    {
                        secret_blobs.insert(id);
                    }
                }
            }
        }
        for (path_change, change) in path_changes.iter().zip(&mut changes) {
            change.sensitive |= iter_blob_ids(path_change).any(|id| secret_blobs.contains(&id));
        }
        Ok(changes)
    }
}
