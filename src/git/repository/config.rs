//! The Git configuration that affects a capsule. libgit2 parses it and follows most includes, but ignores
//! `includeIf "hasconfig:remote.*.url:..."`, so this module follows those.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use git2::{Config, ConfigLevel, Error};
use gix_attributes::glob::wildmatch;

use crate::platform::{ENVIRONMENT_PATHS, bytes_to_path};

const CONFIG_KEYS: [&str; 7] = [
    "attr.tree",
    "core.attributesfile",
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.ignorecase",
    "core.symlinks",
];
const MAX_INCLUDE_DEPTH: usize = 10;

pub struct GitConfig {
    pub trusts_executable_bit: bool,
    pub has_symlinks: bool,
    pub ignores_case: bool,
    /// `core.autocrlf` is `true` or `input`.
    pub has_auto_crlf: bool,
    pub checks_out_crlf: bool,
    pub global_attributes_path: Option<PathBuf>,
    /// A tree whose `.gitattributes` files replace those of the work tree.
    pub attributes_tree: Option<String>,
}

impl GitConfig {
    pub fn read(git: &git2::Repository, work_tree: &Path) -> Result<GitConfig, Error> {
        let get_file_path = |level| match level {
            ConfigLevel::System => Config::find_system(),
            ConfigLevel::XDG => Config::find_xdg(),
            ConfigLevel::Global => Config::find_global(),
            ConfigLevel::Local => Ok(git.commondir().join("config")),
            _ => Ok(git.path().join("config.worktree")),
        };
        let entries = list_entries(&git.config()?, &get_file_path)?;
        let is_remote_url =
            |entry: &&ConfigEntry| entry.name.starts_with(b"remote.") && entry.name.ends_with(b".url");
        let remote_urls: Vec<_> =
            entries.iter().filter(is_remote_url).map(|entry| entry.value.clone()).collect();
        let entries = expand_includes(entries, &remote_urls, 0)?;

        let find_last = |name: &str| entries.iter().rfind(|entry| entry.name == name);
        let get_bool = |name| find_last(name).and_then(|entry| Config::parse_bool(entry.value.to_vec()).ok());
        let has_value = |name, expected: &[u8]| {
            find_last(name).is_some_and(|entry| entry.value.eq_ignore_ascii_case(expected))
        };
        let (auto_crlf, auto_input) =
            (get_bool("core.autocrlf") == Some(true), has_value("core.autocrlf", b"input"));
        Ok(GitConfig {
            trusts_executable_bit: get_bool("core.filemode").unwrap_or(true),
            has_symlinks: get_bool("core.symlinks").unwrap_or(true),
            ignores_case: get_bool("core.ignorecase").unwrap_or(false),
            has_auto_crlf: auto_crlf || auto_input,
            checks_out_crlf: auto_crlf || !auto_input && has_value("core.eol", b"crlf"),
            global_attributes_path: match find_last("core.attributesfile") {
                Some(entry) => Some(entry.resolve_path(work_tree)?),
                None => ENVIRONMENT_PATHS.config.as_ref().map(|directory| directory.join("git/attributes")),
            },
            attributes_tree: find_last("attr.tree").map(|entry| entry.value.to_string()),
        })
    }
}

struct ConfigEntry {
    name: BString,
    value: BString,
    /// The directory of the entry's config file. Relative include paths are resolved against it.
    directory: PathBuf,
}

impl ConfigEntry {
    fn resolve_path(&self, directory: &Path) -> Result<PathBuf, Error> {
        match self.value.strip_prefix(b"~/").zip(ENVIRONMENT_PATHS.home.as_ref()) {
            Some((relative_path, home)) => Ok(home.join(bytes_to_path(relative_path))),
            None if self.value.starts_with(b"~") || self.value.starts_with(b"%(prefix)/") => {
                Err(Error::from_str(&format!("rewind can't expand {:?} in {}", self.value, self.name)))
            }
            None => Ok(directory.join(bytes_to_path(&self.value))),
        }
    }

    fn get_include_condition(&self) -> Option<&[u8]> {
        self.name.strip_prefix(b"includeif.")?.strip_suffix(b".path")
    }
}

/// Lists the entries in ascending precedence. `get_file_path` returns the config file of a level.
fn list_entries(
    config: &Config,
    get_file_path: &dyn Fn(ConfigLevel) -> Result<PathBuf, Error>,
) -> Result<Vec<ConfigEntry>, Error> {
    let (mut iterator, mut entries) = (config.entries(None)?, Vec::new());
    // git2 doesn't name an entry's file, but an included file's entries follow its include entry.
    let (mut level, mut files) = (None, Vec::new());
    while let Some(raw_entry) = iterator.next().transpose()? {
        if level.replace(raw_entry.level() as i32) != Some(raw_entry.level() as i32) {
            files = vec![get_file_path(raw_entry.level())?];
        }
        files.truncate(raw_entry.include_depth() as usize + 1);
        let entry = ConfigEntry {
            name: raw_entry.name_bytes().into(),
            value: if raw_entry.has_value() { raw_entry.value_bytes() } else { b"true" }.into(),
            directory: files.last().and_then(|file| file.parent()).unwrap_or(Path::new("/")).into(),
        };
        if entry.name == "include.path" || entry.get_include_condition().is_some() {
            files.extend(entry.resolve_path(&entry.directory));
        }
        entries.push(entry);
    }
    Ok(entries)
}

/// Expands the includes that libgit2 ignored, and keeps only the entries for [`CONFIG_KEYS`].
fn expand_includes(
    entries: Vec<ConfigEntry>,
    remote_urls: &[BString],
    depth: usize,
) -> Result<Vec<ConfigEntry>, Error> {
    let read_included_entries = |entry: &ConfigEntry| {
        if depth == MAX_INCLUDE_DEPTH {
            return Err(Error::from_str(&format!("{} is nested too deeply", entry.name)));
        }
        let file = entry.resolve_path(&entry.directory)?;
        expand_includes(list_entries(&Config::open(&file)?, &|_| Ok(file.clone()))?, remote_urls, depth + 1)
    };
    let mut expanded = Vec::new();
    for entry in entries {
        let Some(condition) = entry.get_include_condition() else {
            expanded.extend(CONFIG_KEYS.iter().any(|name| entry.name == *name).then_some(entry));
            continue;
        };
        if let Some(pattern) = condition.strip_prefix(b"hasconfig:remote.*.url:") {
            let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            if remote_urls.iter().any(|url| wildmatch(pattern.as_bstr(), url.as_bstr(), mode)) {
                expanded.extend(read_included_entries(&entry)?);
            }
        // libgit2 can't evaluate the other conditions in a file that was opened without a repository.
        } else if depth > 0
            && let Some(conditional_entry) = read_included_entries(&entry)?.first()
        {
            let (name, condition) = (&conditional_entry.name, condition.as_bstr());
            let message = format!("{name} depends on includeIf {condition:?} inside a hasconfig include");
            return Err(Error::from_str(&message));
        }
    }
    Ok(expanded)
}
