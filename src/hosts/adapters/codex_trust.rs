//! Reads which hooks the user has trusted in Codex. Only the user may grant trust, so this module never writes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use heck::ToSnakeCase;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toml_edit::{DocumentMut, Item};

use super::claude_protocol::ClaudeProtocol;
use crate::api::{Finding, FindingKind};
use crate::base::error::ignore_not_found;
use crate::base::hint::Hint;
use crate::hosts::settings::hook_entries::is_rewind_handler;

/// The administrator's constraints, which override `config.toml`.
const REQUIREMENTS_PATH: &str = "/etc/codex/requirements.toml";
const MANAGED_ONLY_KEY: &str = "allow_managed_hooks_only";

/// A handler's position in a hooks file, by which Codex identifies it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HandlerKey {
    /// In snake case.
    event_name: String,
    group_index: usize,
    handler_index: usize,
}

impl HandlerKey {
    /// Parses `PATH:EVENT:GROUP:HANDLER`. `None` unless `PATH` resolves to `canonical_hooks_path`.
    fn parse(key: &str, canonical_hooks_path: &Path) -> Option<HandlerKey> {
        let [handler_index, group_index, event_name, path] = key.rsplitn(4, ':').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        (fs::canonicalize(path).ok()? == canonical_hooks_path).then_some(HandlerKey {
            event_name: event_name.into(),
            group_index: group_index.parse().ok()?,
            handler_index: handler_index.parse().ok()?,
        })
    }
}

/// Why Codex skips a handler.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SkipReason {
    Disabled,
    Modified,
    Untrusted,
}

impl SkipReason {
    fn to_finding(&self, event_names: &[&str]) -> Finding {
        let (kind, description) = match self {
            SkipReason::Disabled => (FindingKind::Disabled, "are turned off"),
            SkipReason::Modified => (FindingKind::Modified, "have changed since they were trusted"),
            SkipReason::Untrusted => (FindingKind::Untrusted, "aren't trusted yet"),
        };
        let event_names = event_names.join(", ");
        let message = format!("rewind's hooks for {event_names} {description}, so Codex skips them.");
        Finding::new(kind, message, Hint::ReviewCodexHooks)
    }
}

struct FeatureFlag {
    key: String,
    is_enabled: bool,
}

pub struct HookTrust {
    config_path: PathBuf,
    hooks_feature: Option<FeatureFlag>,
    handler_states: BTreeMap<HandlerKey, Item>,
}

impl HookTrust {
    /// Reads the state of the handlers in `hooks_path` from the `config.toml` in the same directory.
    pub fn read(hooks_path: &Path) -> Result<HookTrust, Finding> {
        let config_path = hooks_path.with_file_name("config.toml");
        let text = ignore_not_found(fs::read_to_string(&config_path))
            .map_err(|error| Finding::from_read_error("Codex", &config_path, error))?;
        let config = text
            .unwrap_or_default()
            .parse::<DocumentMut>()
            .map_err(|error| Finding::from_read_error("Codex", &config_path, error.message()))?;
        let canonical_hooks_path = fs::canonicalize(hooks_path).ok();
        let state_table = config.get("hooks").and_then(|hooks| hooks.get("state")?.as_table_like());
        let handler_states = state_table
            .into_iter()
            .flat_map(|table| table.iter())
            .filter_map(|(key, state)| {
                Some((HandlerKey::parse(key, canonical_hooks_path.as_ref()?)?, state.clone()))
            })
            .collect();
        Ok(HookTrust { config_path, hooks_feature: get_hooks_feature(&config), handler_states })
    }

    /// Whether a group after `group_index` has a state, which it would lose if its index changed.
    pub fn has_later_group(&self, event_name: &str, group_index: usize) -> bool {
        let event_name = event_name.to_snake_case();
        self.handler_states.keys().any(|key| key.event_name == event_name && key.group_index > group_index)
    }

    /// Why Codex won't run rewind's handlers in `hooks`, the object of that name in the hooks file.
    pub fn diagnose_hooks(&self, protocol: &ClaudeProtocol, hooks: &Value) -> Vec<Finding> {
        if let Some(finding) = self.find_disabling_setting() {
            return vec![finding];
        }
        let mut skipped_events = BTreeMap::<_, Vec<_>>::new();
        for event in protocol.events {
            for (group_index, group) in enumerate_array(&hooks[event.name]) {
                let handlers = enumerate_array(&group["hooks"])
                    .filter(|(_, handler)| is_rewind_handler(handler, protocol.host_name));
                for (handler_index, handler) in handlers {
                    let key =
                        HandlerKey { event_name: event.name.to_snake_case(), group_index, handler_index };
                    if let Some(reason) = self.get_skip_reason(&key, group, handler) {
                        skipped_events.entry(reason).or_default().push(event.name);
                    }
                }
            }
        }
        skipped_events.iter().map(|(reason, event_names)| reason.to_finding(event_names)).collect()
    }

    /// The setting that disables all of the user's hooks.
    fn find_disabling_setting(&self) -> Option<Finding> {
        let policy_path = Path::new(REQUIREMENTS_PATH);
        let policy: DocumentMut =
            fs::read_to_string(policy_path).ok().and_then(|text| text.parse().ok()).unwrap_or_default();
        if policy.get(MANAGED_ONLY_KEY).and_then(Item::as_bool) == Some(true) {
            return Some(Finding::from_disabling_policy(MANAGED_ONLY_KEY, policy_path));
        }
        if let Some(flag) = get_hooks_feature(&policy) {
            return (!flag.is_enabled).then(|| Finding::from_disabling_policy(&flag.key, policy_path));
        }
        let flag = self.hooks_feature.as_ref()?;
        (!flag.is_enabled).then(|| Finding::from_disabling_key(&flag.key, &self.config_path))
    }

    fn get_skip_reason(&self, key: &HandlerKey, group: &Value, handler: &Value) -> Option<SkipReason> {
        let get_state = |name| self.handler_states.get(key)?.get(name);
        if get_state("enabled").and_then(Item::as_bool) == Some(false) {
            return Some(SkipReason::Disabled);
        }
        let Some(trusted_hash) = get_state("trusted_hash").and_then(Item::as_str) else {
            return Some(SkipReason::Untrusted);
        };
        (trusted_hash != hash_definition(key, group, handler)).then_some(SkipReason::Modified)
    }
}

/// Empty if `value` isn't an array.
fn enumerate_array(value: &Value) -> impl Iterator<Item = (usize, &Value)> {
    value.as_array().into_iter().flatten().enumerate()
}

/// `features.hooks` overrides its legacy alias `features.codex_hooks`.
fn get_hooks_feature(config: &DocumentMut) -> Option<FeatureFlag> {
    let features = config.get("features")?;
    ["hooks", "codex_hooks"].into_iter().find_map(|name| {
        Some(FeatureFlag { key: format!("features.{name}"), is_enabled: features.get(name)?.as_bool()? })
    })
}

/// Codex hashes the definition as compact JSON, with sorted keys and defaults filled in.
fn hash_definition(key: &HandlerKey, group: &Value, handler: &Value) -> String {
    let mut normalized_handler = json!({ "async": false, "timeout": 600 });
    for (name, value) in handler.as_object().into_iter().flatten() {
        normalized_handler[name] = value.clone();
    }
    let mut definition = json!({ "event_name": key.event_name, "hooks": [normalized_handler] });
    if let Some(matcher) = group.get("matcher") {
        definition["matcher"] = matcher.clone();
    }
    definition.sort_all_objects();
    format!("sha256:{}", hex::encode(Sha256::digest(definition.to_string())))
}
