//! The files that load rewind's extension in a Hatfield project.
//!
//! The package is copied, so the project names no path of this machine. `vendor/autoload.php` loads it without
//! Composer, and `composer.json` keeps it loaded after Composer has regenerated that file.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use jsonc_parser::cst::CstInputValue;
use serde::de::IgnoredAny;

use crate::api::Finding;
use crate::hosts::settings::editor::{BOM, EditResult, Editor};
use crate::hosts::settings::generated_file::{GeneratedFile, MARKER};
use crate::hosts::settings::json::{self, Dialect};
use crate::hosts::settings::target::InstallTarget;
use crate::hosts::settings::yaml::{Document, Node};

const SETTINGS_FILE_NAME: &str = "settings.yaml";
const NAMESPACE: &str = r"FileRewind\Hatfield\";
const EXTENSION_CLASS: &str = r"FileRewind\Hatfield\RewindExtension";
/// Hatfield's own extension, which also registers `/rewind`.
const REPLACED_CLASS: &str = r"Ineersa\HatfieldExt\FileRewind\FileRewindExtension";
/// The default of `extensions.enabled`.
const SAFE_GUARD_CLASS: &str = r"Ineersa\CodingAgent\Extension\Builtin\SafeGuard\SafeGuardExtension";
const AUTOLOAD_LINE: &str =
    "is_file(__DIR__.'/../rewind/autoload.php') && require_once __DIR__.'/../rewind/autoload.php';";
const EMPTY_AUTOLOADER: &str = "<?php\n\n";

macro_rules! embed_package_files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../npm/hatfield/", $name)))),*] };
}

const PACKAGE_FILES: [(&str, &str); 4] = embed_package_files!(
    "autoload.php",
    "src/HookClient.php",
    "src/NoticeQueue.php",
    "src/RewindExtension.php"
);

/// `directory` is the project's `.hatfield`, and `user_directory` the user's.
pub fn list_install_targets(directory: &Path, user_directory: &Path) -> Vec<InstallTarget> {
    let root = directory.join("extensions");
    let mut targets = Vec::from(PACKAGE_FILES.map(|(name, content)| {
        let content = content.replacen("<?php", &format!("<?php // {MARKER}"), 1);
        InstallTarget::from_editor(
            root.join("rewind").join(name),
            GeneratedFile { content, registers_hooks: false },
        )
    }));
    targets.push(InstallTarget::from_editor(root.join("composer.json"), ComposerManifest));
    let autoloader_path = root.join("vendor/autoload.php");
    let is_mapped =
        read_text(&root.join("vendor/composer/autoload_psr4.php")).contains(&NAMESPACE.replace('\\', r"\\"));
    if !is_mapped || !autoloader_path.exists() || read_text(&autoloader_path).contains(AUTOLOAD_LINE) {
        targets.push(InstallTarget::from_editor(autoloader_path, Autoloader));
    }
    let settings = Settings { user_path: user_directory.join(SETTINGS_FILE_NAME) };
    targets.push(InstallTarget::from_editor(directory.join(SETTINGS_FILE_NAME), settings));
    targets
}

pub fn diagnose_settings(directory: &Path, user_directory: &Path) -> Option<Finding> {
    let manifest_path = directory.join("extensions/composer.json");
    if let Err(finding) = json::read_strict::<IgnoredAny>(&manifest_path, "Composer", Dialect::Standard) {
        return Some(finding);
    }
    // In order of precedence.
    let paths = [directory, user_directory].map(|directory| directory.join(SETTINGS_FILE_NAME));
    let (is_disabled, path) = paths.iter().find_map(|path| {
        let (_, root) = Document::parse(&read_text(path)).ok()?;
        let keys = ["extensions", "settings", "file_rewind", "enabled"];
        let value = keys.into_iter().try_fold(&root, Node::get_value)?.as_str()?.to_ascii_lowercase();
        Some((["false", "0", "no", "off"].contains(&value.as_str()), path))
    })?;
    is_disabled.then(|| Finding::from_disabling_key("file_rewind.enabled", path))
}

/// Empty if the file is missing or unreadable.
fn read_text(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default().trim_start_matches(BOM).into()
}

struct ComposerManifest;

impl Editor for ComposerManifest {
    fn add_entries(&self, text: &str) -> EditResult {
        json::edit_root(text, |root| {
            let namespaces =
                json::get_or_create_object(&json::get_or_create_object(root, "autoload")?, "psr-4")?;
            if namespaces.get(NAMESPACE).is_none() {
                namespaces.append(NAMESPACE, "rewind/src/".into());
            }
            if text.trim().is_empty() {
                // Hatfield requires this, so that an extension's dependencies don't shadow its own.
                root.append(
                    "config",
                    CstInputValue::Object(vec![("prepend-autoloader".into(), false.into())]),
                );
            }
            Ok(())
        })
    }

    fn remove_entries(&self, text: &str) -> EditResult {
        json::prune_root(text, |root| {
            let remove_namespace = || {
                let autoload = root.object_value("autoload")?;
                autoload.object_value("psr-4")?.get(NAMESPACE)?.remove();
                json::remove_if_empty(&autoload, "psr-4");
                json::remove_if_empty(root, "autoload");
                Some(1)
            };
            remove_namespace().unwrap_or(0)
        })
    }

    fn registers_hooks(&self) -> bool {
        false
    }
}

struct Autoloader;

impl Editor for Autoloader {
    fn add_entries(&self, text: &str) -> EditResult {
        if text.contains(AUTOLOAD_LINE) {
            return Ok(text.into());
        }
        let text = if text.is_empty() { EMPTY_AUTOLOADER } else { text };
        ensure!(text.starts_with("<?php") && !text.contains("?>"), "it isn't one block of PHP code");
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        // Composer's file ends with a `return` statement.
        let (start, end) = text.split_at(text.find("\nreturn").map_or(text.len(), |offset| offset + 1));
        let separator = if start.ends_with('\n') { "" } else { newline };
        Ok(format!("{start}{separator}{AUTOLOAD_LINE}{newline}{end}"))
    }

    fn remove_entries(&self, text: &str) -> EditResult {
        let remainder: String =
            text.split_inclusive('\n').filter(|line| line.trim() != AUTOLOAD_LINE).collect();
        Ok(if remainder != text && remainder == EMPTY_AUTOLOADER { String::new() } else { remainder })
    }

    fn registers_hooks(&self) -> bool {
        false
    }
}

struct Settings {
    user_path: PathBuf,
}

impl Settings {
    /// A project's list replaces the inherited one, so a new list must repeat it.
    fn list_new_classes(&self) -> anyhow::Result<Vec<String>> {
        let (_, user_root) = Document::parse(&read_text(&self.user_path)).with_context(|| {
            format!("it inherits from {}, which isn't valid YAML", self.user_path.display())
        })?;
        let inherited_classes = match find_list(&user_root, "enabled") {
            Some(list) => list.as_sequence().iter().filter_map(Node::as_str).collect(),
            None => vec![SAFE_GUARD_CLASS],
        };
        let other_classes =
            inherited_classes.into_iter().filter(|class| ![EXTENSION_CLASS, REPLACED_CLASS].contains(class));
        Ok([EXTENSION_CLASS].into_iter().chain(other_classes).map(Into::into).collect())
    }

    /// The extension is first, because Hatfield skips later hooks for a tool call that SafeGuard asks about.
    fn enable_extension(&self, text: &str) -> EditResult {
        let (mut document, root) = Document::parse(text)?;
        let format_list = |classes: Vec<String>| format!("[{}]", classes.join(", "));
        match (root.get_value("extensions"), find_list(&root, "enabled")) {
            (_, Some(list)) if find_class(list, EXTENSION_CLASS).is_some() => {}
            (Some(extensions), Some(list)) if list.is_empty() => {
                document.set_value(extensions, "enabled", &format!("[{EXTENSION_CLASS}]"))?
            }
            (_, Some(list)) => document.prepend_scalar(list, EXTENSION_CLASS)?,
            (parent, None) if parent.unwrap_or(&root).has_merge_key() => {
                bail!("it may inherit `extensions.enabled` through `<<`, so it needs a list of its own")
            }
            (Some(extensions), None) if extensions.is_empty() => {
                let value = format!("{{ enabled: {} }}", format_list(self.list_new_classes()?));
                document.set_value(&root, "extensions", &value)?
            }
            (Some(extensions), None) => {
                document.set_value(extensions, "enabled", &format_list(self.list_new_classes()?))?
            }
            (None, None) => {
                let items = self.list_new_classes()?.into_iter().map(|class| format!("        - {class}"));
                let lines: Vec<_> =
                    ["extensions:".into(), "    enabled:".into()].into_iter().chain(items).collect();
                document.append_root_lines(&root, &lines)
            }
        }
        document.into_text()
    }
}

impl Editor for Settings {
    fn add_entries(&self, text: &str) -> EditResult {
        let text = self.enable_extension(&remove_class(text, REPLACED_CLASS)?)?;
        let (_, root) = Document::parse(&text)?;
        let is_enabled =
            find_list(&root, "enabled").and_then(|list| find_class(list, EXTENSION_CLASS)).is_some();
        ensure!(is_enabled, "it must be one YAML document, in which `extensions.enabled` is a list");
        Ok(text)
    }

    fn remove_entries(&self, text: &str) -> EditResult {
        remove_class(text, EXTENSION_CLASS)
    }
}

fn find_list<'a>(root: &'a Node, key: &str) -> Option<&'a Node> {
    root.get_value("extensions")?.get_value(key)
}

fn find_class<'a>(list: &'a Node, class: &str) -> Option<&'a Node> {
    list.as_sequence()
        .iter()
        .find(|item| item.as_str().map(|name| name.trim_start_matches('\\')) == Some(class))
}

fn remove_class(text: &str, class: &str) -> EditResult {
    let (mut document, root) = Document::parse(text)?;
    for key in ["enabled", "project_extensions"] {
        if let (Some(extensions), Some(list)) = (root.get_value("extensions"), find_list(&root, key))
            && let Some(item) = find_class(list, class)
        {
            match list.as_sequence() {
                [_] => document.clear_sequence(extensions, key)?,
                _ => document.remove_item(item)?,
            }
        }
    }
    document.into_text()
}
