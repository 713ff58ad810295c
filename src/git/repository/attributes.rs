//! Resolves the gitattributes(5) of a path. libgit2 differs from Git on quoted and negative patterns, symlinked
//! files and staged copies, so this module loads the files and gix-attributes matches them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bstr::{BStr, BString, ByteSlice};
use git2::Oid;
use gix_attributes::glob::pattern::Case;
use gix_attributes::search::{MetadataCollection, Outcome};
use gix_attributes::{Search, StateRef};

use super::Repository;
use super::config::GitConfig;
use super::eol::EolConversion;
use super::index::IndexEntry;
use crate::base::error::{IoResultExt, Result};
use crate::model::repo_path::{iter_ancestors, join_path, split_parent};
use crate::platform::{Directory, bytes_to_path, is_unresolved_path, open_nonblocking};

const FILE_NAME: &[u8] = b".gitattributes";
const SYSTEM_FILE: &str = "/etc/gitattributes";
const BUILT_IN_RULES: &[u8] = b"[attr]binary -diff -merge -text";
/// Git ignores a file or a line of at least this size.
const MAX_FILE_BYTES: u64 = 100 << 20;
const MAX_LINE_BYTES: usize = 2048;

/// The conversions that Git applies to a file when it is staged.
#[derive(Default)]
pub struct CheckinFilters {
    /// The attribute that changes more than line endings, such as `filter=lfs`.
    pub filter: Option<String>,
    pub conversion: Option<EolConversion>,
}

/// Loads attribute files lazily.
pub struct Attributes {
    work_tree: PathBuf,
    /// The staged `.gitattributes` blob of each directory.
    staged_ids: HashMap<BString, Oid>,
    /// The rules of each directory. Those of the root include the system and global rules.
    rules: HashMap<BString, Search>,
    /// From `info/attributes`.
    overrides: Search,
    metadata: MetadataCollection,
}

impl Attributes {
    pub fn new(work_tree: &Path, entries: &[IndexEntry]) -> Attributes {
        let files = entries
            .iter()
            .filter(|entry| split_parent(&entry.path).1 == FILE_NAME && entry.is_merged_or_ours());
        Attributes {
            work_tree: work_tree.to_path_buf(),
            staged_ids: files.map(|entry| (split_parent(&entry.path).0.into(), entry.get_id())).collect(),
            rules: HashMap::new(),
            overrides: Search::default(),
            metadata: MetadataCollection::default(),
        }
    }

    pub fn get_filters(&mut self, path: &BStr, repository: &Repository) -> Result<CheckinFilters> {
        let directories: Vec<_> = [&b""[..]].into_iter().chain(iter_ancestors(path)).map(BStr::new).collect();
        for directory in &directories {
            if !self.rules.contains_key(*directory) {
                self.load_directory(directory, repository)?;
            }
        }
        let names = ["filter", "working-tree-encoding", "ident", "text", "crlf", "eol"];
        let case = if repository.config.ignores_case { Case::Fold } else { Case::Sensitive };
        let mut outcome = Outcome::default();
        outcome.initialize_with_selection(&self.metadata, names);
        // The first rule to set an attribute wins.
        for rules in [&self.overrides]
            .into_iter()
            .chain(directories.iter().rev().map(|directory| &self.rules[*directory]))
        {
            rules.pattern_matching_relative_path(path, case, Some(false), &mut outcome);
        }
        let mut states = outcome.iter_selected().map(|matched| matched.assignment.state);
        let [filter, encoding, ident, text, crlf, eol] =
            names.map(|_| states.next().unwrap_or(StateRef::Unspecified));
        let filter = match (filter.as_bstr(), encoding.as_bstr()) {
            (Some(driver), _) => Some(format!("filter={driver}")),
            (_, Some(encoding)) => Some(format!("working-tree-encoding={encoding}")),
            _ => (ident == StateRef::Set).then(|| "ident".into()),
        };
        Ok(CheckinFilters { filter, conversion: resolve_conversion(text, crlf, eol, &repository.config) })
    }

    /// Adds files in ascending precedence, because the last definition of a macro overrides the others.
    fn load_directory(&mut self, directory: &BStr, repository: &Repository) -> Result<()> {
        let (directory_rules, mut rules) =
            (self.read_directory_rules(directory, repository)?, Search::default());
        let mut add_patterns = |rules: &mut Search, text: &[u8]| {
            let lines = bstr::join("\n", text.lines().filter(|line| line.len() < MAX_LINE_BYTES));
            let (file, allows_macros) = (join_path(directory, FILE_NAME), directory.is_empty());
            let (file, base) = (bytes_to_path(&file), Some(Path::new("")));
            rules
                .add_patterns_buffer(&lines, file.into(), base, &mut self.metadata, allows_macros)
                .with_io_context("read", file)
        };
        if directory.is_empty() {
            add_patterns(&mut rules, BUILT_IN_RULES)?;
            add_patterns(&mut rules, &read_external_file(Path::new(SYSTEM_FILE))?)?;
            if let Some(file) = &repository.config.global_attributes_path {
                add_patterns(&mut rules, &read_external_file(file)?)?;
            }
        }
        add_patterns(&mut rules, &directory_rules)?;
        if directory.is_empty() {
            add_patterns(
                &mut self.overrides,
                &read_external_file(&repository.get_common_directory().join("info/attributes"))?,
            )?;
        }
        self.rules.insert(directory.into(), rules);
        Ok(())
    }

    /// Falls back to the staged blob if the file can't be opened, such as when it is missing or a symlink.
    fn read_directory_rules(&self, directory: &BStr, repository: &Repository) -> Result<Vec<u8>> {
        let path = join_path(directory, FILE_NAME);
        let read_blob =
            |id: Option<Oid>| id.map_or(Ok(Vec::new()), |id| repository.read_blob(id, path.as_bstr()));
        if let Some(tree) = repository.find_attributes_tree() {
            let file = tree.get_path(bytes_to_path(&path)).ok();
            return read_blob(
                file.filter(|file| file.kind() == Some(git2::ObjectType::Blob)).map(|file| file.id()),
            );
        }
        let file = Directory::open(&self.work_tree)
            .and_then(|root| root.open_relative(directory)?.open_file(FILE_NAME));
        match read_rule_file(file).with_io_context("read", bytes_to_path(&path))? {
            Some(text) => Ok(text),
            None => read_blob(self.staged_ids.get(directory).copied()),
        }
    }
}

/// Outside the work tree, Git follows symlinks.
fn read_external_file(path: &Path) -> Result<Vec<u8>> {
    Ok(read_rule_file(open_nonblocking(path)).with_io_context("read", path)?.unwrap_or_default())
}

/// `None` if Git would ignore the file.
fn read_rule_file(file: io::Result<File>) -> io::Result<Option<Vec<u8>>> {
    let mut file = match file {
        Err(error) if is_unresolved_path(&error) || error.kind() == io::ErrorKind::PermissionDenied => {
            return Ok(None);
        }
        file => file?,
    };
    let (metadata, mut text) = (file.metadata()?, Vec::new());
    if metadata.len() >= MAX_FILE_BYTES {
        return Ok(None);
    }
    if metadata.is_file() {
        file.read_to_end(&mut text)?;
    }
    Ok(Some(text))
}

/// `None` if Git doesn't convert line endings. `crlf` is the deprecated name of `text`.
fn resolve_conversion(
    text: StateRef,
    crlf: StateRef,
    eol: StateRef,
    config: &GitConfig,
) -> Option<EolConversion> {
    let has_value = |state: StateRef, expected: &str| state.as_bstr().is_some_and(|value| value == expected);
    let is_known = matches!(text, StateRef::Set | StateRef::Unset)
        || has_value(text, "auto")
        || has_value(text, "input");
    let text = if is_known { text } else { crlf };
    let is_auto = match text {
        StateRef::Unset => return None,
        _ if has_value(text, "auto") => true,
        _ if text == StateRef::Set
            || has_value(text, "input")
            || has_value(eol, "lf")
            || has_value(eol, "crlf") =>
        {
            false
        }
        _ if config.has_auto_crlf => true,
        _ => return None,
    };
    let checks_out_crlf = has_value(eol, "crlf")
        || !has_value(eol, "lf") && !has_value(text, "input") && config.checks_out_crlf;
    Some(EolConversion { is_auto, checks_out_crlf })
}
