//! Pi, which loads the npm package as an extension. Pi Harness has the same tools.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use jsonc_parser::cst::CstNode;
use serde::de::IgnoredAny;

use crate::api::Finding;
use crate::base::error::Result;
use crate::hosts::adapter::{HostAdapter, HostInfo, Integration};
use crate::hosts::settings::editor::{EditResult, Editor};
use crate::hosts::settings::environment::{InstallEnvironment, PACKAGE_NAME, is_package_directory};
use crate::hosts::settings::json::{self, Dialect};
use crate::hosts::settings::target::InstallTarget;
use crate::model::shell_command::{Dialect as ShellDialect, ShellCommand};
use crate::platform::canonicalize_path;

pub const NAME: &str = "pi";
pub const CHAT_COMMAND: &str = "/rewind";
const READ_ONLY_TOOLS: [&str; 4] = ["read", "grep", "find", "ls"];
const EDIT_TOOLS: [&str; 2] = ["edit", "write"];

const INFO: HostInfo = HostInfo {
    name: NAME,
    title: "Pi",
    directory_variable: Some("PI_CODING_AGENT_DIR"),
    next_step: "Restart Pi or run `/reload`, then type `/rewind`.",
    integration: Integration::Plugin,
};

pub struct Pi;

impl HostAdapter for Pi {
    fn get_info(&self) -> &'static HostInfo {
        &INFO
    }

    fn get_settings_directory(&self, environment: &InstallEnvironment) -> PathBuf {
        environment.resolve_directory(INFO.directory_variable, ".pi/agent")
    }

    fn list_install_targets(&self, environment: &InstallEnvironment) -> Result<Vec<InstallTarget>> {
        let editor = PackageListEditor {
            settings_directory: self.get_settings_directory(environment),
            user_home: environment.user_home.clone(),
            package_directory: environment.find_package_directory(),
        };
        Ok(vec![InstallTarget::from_editor(editor.settings_directory.join("settings.json"), editor)])
    }

    fn diagnose_settings(&self, environment: &InstallEnvironment) -> Vec<Finding> {
        let path = self.get_settings_directory(environment).join("settings.json");
        json::read_strict::<IgnoredAny>(&path, INFO.title, Dialect::WithBom).err().into_iter().collect()
    }
}

pub fn is_read_only_tool(tool: &str) -> bool {
    READ_ONLY_TOOLS.contains(&tool)
}

/// The shell command that `tool` runs in `directory`, if it is a shell tool.
pub fn create_shell_command(tool: &str, source: Option<&str>, directory: &Path) -> Option<ShellCommand> {
    let dialect = match tool {
        "bash" => ShellDialect::Bash,
        "powershell" => ShellDialect::PowerShell,
        _ => return None,
    };
    ShellCommand::new(source, dialect, directory.into())
}

/// The files that the `path` argument of `tool` may name. Pi expands `~`, and before 1.0 dropped a leading `@`.
pub fn list_edited_paths(tool: &str, path: &str, user_home: Option<&Path>) -> Vec<PathBuf> {
    if !EDIT_TOOLS.contains(&tool) {
        return Vec::new();
    }
    let spellings = [Some(path), path.strip_prefix('@')].into_iter().flatten();
    spellings.map(|path| expand_tilde(path, user_home)).collect()
}

fn expand_tilde(path: &str, user_home: Option<&Path>) -> PathBuf {
    match path.strip_prefix("~/").zip(user_home) {
        Some((relative_path, user_home)) => user_home.join(relative_path),
        None => path.into(),
    }
}

/// Edits rewind's entry in the `packages` array.
struct PackageListEditor {
    settings_directory: PathBuf,
    user_home: PathBuf,
    /// An error fails only `add_entries`.
    package_directory: Result<PathBuf>,
}

impl PackageListEditor {
    /// `pi install` writes paths relative to the settings directory.
    fn resolve_source(&self, source: &str) -> PathBuf {
        match source.strip_prefix("~/") {
            Some(relative_path) => self.user_home.join(relative_path),
            None => self.settings_directory.join(source),
        }
    }

    /// Whether `entry` names this package on npm or on disk, or its former path after npm's prefix has moved.
    fn is_rewind_entry(&self, entry: &CstNode) -> bool {
        let Some(source) = get_entry_source(entry) else { return false };
        if !source.starts_with(['/', '.', '~']) {
            return is_npm_source(&source);
        }
        let directory = self.resolve_source(&source);
        is_package_directory(&directory) || directory.ends_with(PACKAGE_NAME) && !directory.exists()
    }
}

impl Editor for PackageListEditor {
    fn add_entries(&self, text: &str) -> EditResult {
        let package_directory = self
            .package_directory
            .as_ref()
            .map_err(|error| anyhow!("{}", error.message.trim_end_matches('.')))?;
        let new_source = package_directory.to_str().context("the package's path isn't valid UTF-8")?;
        let is_current_source = |source: String| {
            is_npm_source(&source)
                || canonicalize_path(self.resolve_source(&source))
                    .is_ok_and(|path| path == *package_directory)
        };
        json::edit_root(text, |root| {
            let packages = json::get_or_create_array(root, "packages")?;
            let entries = packages.elements();
            if !entries.iter().filter_map(get_entry_source).any(is_current_source) {
                entries.into_iter().filter(|entry| self.is_rewind_entry(entry)).for_each(CstNode::remove);
                packages.append(new_source.into());
            }
            Ok(())
        })
    }

    fn remove_entries(&self, text: &str) -> EditResult {
        json::prune_root(text, |root| {
            let entries = root.array_value("packages").into_iter().flat_map(|array| array.elements());
            let removed_count =
                entries.filter(|entry| self.is_rewind_entry(entry)).map(CstNode::remove).count();
            json::remove_if_empty(root, "packages");
            removed_count
        })
    }
}

/// An entry is a string, or an object with a `source` string.
fn get_entry_source(entry: &CstNode) -> Option<String> {
    let entry = entry.to_serde_value()?;
    entry.get("source").unwrap_or(&entry).as_str().map(String::from)
}

/// Whether `source` names this package on npm, in any version.
fn is_npm_source(source: &str) -> bool {
    source.strip_prefix("npm:").and_then(|specifier| specifier.split('@').next()) == Some(PACKAGE_NAME)
}
