//! Pi Harness, whose profiles list Cordis plugins in YAML.
//!
//! The runtime freezes its tool list when it starts, and entries load concurrently. So rewind's entry precedes
//! the runtime's, and the runtime's `inject` list makes it wait for the service that the plugin provides.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::api::Finding;
use crate::base::error::{IoResultExt, Result, ignore_not_found};
use crate::hosts::adapter::{HostAdapter, HostInfo, Integration};
use crate::hosts::settings::editor::{BOM, EditResult, Editor};
use crate::hosts::settings::environment::{InstallEnvironment, PACKAGE_NAME};
use crate::hosts::settings::target::{InstallTarget, TargetKind};
use crate::hosts::settings::yaml::{Document, Node};

pub const NAME: &str = "pi-harness";
const PLUGIN_NAME: &str = "file-rewind/pi-harness";
const SERVICE_NAME: &str = "fileRewind";

const INFO: HostInfo = HostInfo {
    name: NAME,
    title: "Pi Harness",
    directory_variable: Some("PI_HARNESS_HOME"),
    next_step: "Restart Pi Harness.",
    integration: Integration::Plugin,
};

pub struct PiHarness;

impl HostAdapter for PiHarness {
    fn get_info(&self) -> &'static HostInfo {
        &INFO
    }

    fn get_settings_directory(&self, environment: &InstallEnvironment) -> PathBuf {
        environment.resolve_directory(INFO.directory_variable, ".pi-harness").join("profiles")
    }

    fn list_install_targets(&self, environment: &InstallEnvironment) -> Result<Vec<InstallTarget>> {
        let mut targets = Vec::new();
        for profile_path in list_profile_paths(&self.get_settings_directory(environment))? {
            let is_shared =
                fs::read_to_string(&profile_path).is_ok_and(|text| text.contains(&format!("{PLUGIN_NAME}/")));
            // In the profile's directory, where the marketplace's `npm install` doesn't prune it.
            let path = profile_path.with_file_name("node_modules").join(PACKAGE_NAME);
            targets.push(InstallTarget { path, kind: TargetKind::PackageLink { is_shared } });
            targets.push(InstallTarget::from_editor(profile_path, ProfileEditor));
        }
        Ok(targets)
    }

    fn diagnose_settings(&self, environment: &InstallEnvironment) -> Vec<Finding> {
        let mut paths = list_profile_paths(&self.get_settings_directory(environment)).unwrap_or_default();
        paths.retain(|path| {
            let text = fs::read_to_string(path).unwrap_or_default();
            Document::parse(text.trim_start_matches(BOM)).is_ok_and(|(_, root)| is_plugin_disabled(&root))
        });
        paths.iter().map(|path| Finding::from_disabling_key("disabled", path)).collect()
    }
}

fn list_profile_paths(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = ignore_not_found(fs::read_dir(directory)).with_io_context("read", directory)?;
    let mut paths: Vec<_> =
        entries.into_iter().flatten().flatten().map(|entry| entry.path().join("cordis.yml")).collect();
    paths.retain(|path| path.is_file());
    paths.sort();
    Ok(paths)
}

struct ProfileEditor;

impl Editor for ProfileEditor {
    fn add_entries(&self, text: &str) -> EditResult {
        let (mut document, root) = Document::parse(text)?;
        let runtime = find_runtime_entry(&root).context("it has no entry with the id `runtime`")?;
        match runtime.get_value("inject") {
            // A runtime that waits for a disabled plugin never starts.
            _ if is_plugin_disabled(&root) => {}
            None if runtime.has_merge_key() => bail!(
                "its `runtime` entry may inherit `inject` through `<<`, so it needs an `inject` list of its own"
            ),
            None => document.insert_mapping_line(runtime, &format!("inject: [{SERVICE_NAME}]"))?,
            Some(services) if find_injected_service(runtime).is_none() => {
                document.prepend_scalar(services, SERVICE_NAME)?
            }
            Some(_) => {}
        }
        if find_plugin_entry(&root).is_none() {
            let lines = [&format!("id: {PACKAGE_NAME}"), &format!("name: {PLUGIN_NAME}"), "config: {}"];
            document.insert_mapping_before(runtime, &lines)?;
        }
        document.into_text()
    }

    fn remove_entries(&self, text: &str) -> EditResult {
        let (mut document, root) = Document::parse(text)?;
        if let Some(runtime) = find_runtime_entry(&root)
            && let Some(service) = find_injected_service(runtime)
        {
            match runtime.get_value("inject").map(Node::as_sequence) {
                // Without the key, an inherited list would apply.
                Some([_]) if runtime.has_merge_key() => document.clear_sequence(runtime, "inject")?,
                Some([_]) => document.remove_key(runtime, "inject")?,
                _ => document.remove_item(service)?,
            }
        }
        if let Some(plugin) = find_plugin_entry(&root) {
            document.remove_item(plugin)?;
        }
        document.into_text()
    }
}

/// The first of `entries` whose `key` is `value`. Searches groups recursively.
fn find_entry<'a>(entries: &'a Node, key: &str, value: &str) -> Option<&'a Node> {
    entries.as_sequence().iter().find_map(|entry| match entry.get_value(key).and_then(Node::as_str) {
        Some(actual) if actual == value => Some(entry),
        _ => find_entry(entry.get_value("config")?, key, value),
    })
}

fn find_plugin_entry(root: &Node) -> Option<&Node> {
    find_entry(root, "name", PLUGIN_NAME)
}

fn find_runtime_entry(root: &Node) -> Option<&Node> {
    find_entry(root, "id", "runtime")
}

fn find_injected_service(runtime: &Node) -> Option<&Node> {
    runtime.get_value("inject")?.as_sequence().iter().find(|service| service.as_str() == Some(SERVICE_NAME))
}

fn is_plugin_disabled(root: &Node) -> bool {
    find_plugin_entry(root).and_then(|plugin| plugin.get_value("disabled")?.as_str()) == Some("true")
}
