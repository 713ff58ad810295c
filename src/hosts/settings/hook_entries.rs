//! Edits rewind's handlers in settings of the form `{"hooks": {EVENT: [{"matcher": .., "hooks": [HANDLER]}]}}`.
//!
//! A host can tie trust to a handler's text and index. So new groups are appended, and existing handlers are
//! updated in place.

use std::time::Duration;

use jsonc_parser::cst::{CstArray, CstInputValue, CstObject, CstObjectProp};
use serde_json::Value;

use super::editor::{EditResult, Editor};
use super::hook_command::is_hook_command;
use super::json;
use crate::model::event::EventKind;

/// An event that rewind subscribes to.
pub struct HookEvent {
    /// The host's name for the event.
    pub name: &'static str,
    pub kind: EventKind,
    /// How long the host waits for the hook.
    pub timeout: Duration,
}

impl HookEvent {
    pub const fn new(name: &'static str, kind: EventKind, timeout: Duration) -> Self {
        HookEvent { name, kind, timeout }
    }
}

/// Takes an event's name and a group's index.
type GroupPredicate = Box<dyn Fn(&str, usize) -> bool>;

pub struct HookEntries {
    pub host_name: &'static str,
    pub events: &'static [HookEvent],
    /// The `matcher` of tool events.
    pub tool_matcher: &'static str,
    pub command: String,
    /// The `shell` of a handler.
    pub shell_setting: Option<&'static str>,
    pub handler_name: Option<&'static str>,
    /// The unit of a handler's `timeout`.
    pub timeout_unit: Duration,
    /// Whether an emptied group must remain, so that later groups keep their indexes.
    pub is_group_pinned: GroupPredicate,
}

struct InstalledHandler {
    group_index: usize,
    group: CstObject,
    handler: CstObject,
}

impl HookEntries {
    pub(super) fn get_matcher(&self, event: &HookEvent) -> Option<&'static str> {
        matches!(event.kind, EventKind::ToolStart | EventKind::ToolEnd).then_some(self.tool_matcher)
    }

    /// Whether `group` has rewind's matcher for `event`, or one that matches everything.
    pub(super) fn has_valid_matcher(&self, group: &CstObject, event: &HookEvent) -> bool {
        match get_property(group, "matcher") {
            Value::String(matcher) => {
                ["", "*", ".*"].contains(&matcher.as_str()) || self.get_matcher(event) == Some(&matcher)
            }
            matcher => matcher.is_null(),
        }
    }

    /// Resets the matcher of `group`. If `group` has other handlers, removes `handler` from it instead.
    fn repair_matcher(&self, group: &CstObject, handler: CstObject, event: &HookEvent) {
        let Some(matcher) = group.get("matcher") else { return };
        let is_shared = group.array_value("hooks").is_some_and(|handlers| handlers.elements().len() > 1);
        match self.get_matcher(event) {
            _ if is_shared => handler.remove(),
            Some(expected) => matcher.set_value(expected.into()),
            None => matcher.remove(),
        }
    }

    fn build_group(&self, event: &HookEvent) -> CstInputValue {
        let timeout = event.timeout.as_millis() / self.timeout_unit.as_millis();
        let handler = build_object([
            ("name", self.handler_name.map(Into::into)),
            ("type", Some("command".into())),
            ("command", Some((&self.command).into())),
            ("shell", self.shell_setting.map(Into::into)),
            ("timeout", Some(timeout.into())),
        ]);
        let matcher = self.get_matcher(event).map(Into::into);
        build_object([("matcher", matcher), ("hooks", Some(CstInputValue::Array(vec![handler])))])
    }

    /// rewind's handlers in one event's `groups`.
    fn list_installed_handlers(&self, groups: &CstArray) -> Vec<InstalledHandler> {
        let mut installed_handlers = Vec::new();
        for (group_index, group) in groups.elements().iter().enumerate() {
            let Some(group) = group.as_object() else { continue };
            let nodes = group.array_value("hooks").into_iter().flat_map(|array| array.elements());
            for handler in nodes.filter_map(|node| node.as_object()) {
                if handler.to_serde_value().is_some_and(|value| is_rewind_handler(&value, self.host_name)) {
                    installed_handlers.push(InstalledHandler { group_index, group: group.clone(), handler });
                }
            }
        }
        installed_handlers
    }

    /// Repairs and updates rewind's handlers for `event`, or appends a group if there are none.
    fn add_handler(&self, groups: &CstArray, event: &HookEvent) {
        for InstalledHandler { group, handler, .. } in self.list_installed_handlers(groups) {
            list_unsafe_options(&handler).filter_map(|key| handler.get(key)).for_each(CstObjectProp::remove);
            if !self.has_valid_matcher(&group, event) {
                self.repair_matcher(&group, handler, event);
            }
        }
        let installed_handlers = self.list_installed_handlers(groups);
        if installed_handlers.is_empty() {
            groups.append(self.build_group(event));
        }
        for command in installed_handlers.iter().filter_map(|installed| installed.handler.get("command")) {
            if command.to_serde_value() != Some(self.command.as_str().into()) {
                command.set_value((&self.command).into());
            }
        }
    }

    /// Removes rewind's handlers for `event` from `hooks`, and returns their count.
    fn remove_handlers(&self, hooks: &CstObject, event: &HookEvent) -> usize {
        let Some(groups) = hooks.array_value(event.name) else { return 0 };
        let installed_handlers = self.list_installed_handlers(&groups);
        let removed_count = installed_handlers.len();
        for InstalledHandler { group_index, handler, .. } in installed_handlers.into_iter().rev() {
            handler.remove();
            let group = groups.elements().swap_remove(group_index);
            let is_empty = group.to_serde_value().is_some_and(|group| group["hooks"].get(0).is_none());
            let is_last = group_index + 1 == groups.elements().len();
            if is_empty && (is_last || !(self.is_group_pinned)(event.name, group_index)) {
                group.remove();
                json::remove_if_empty(hooks, event.name);
            }
        }
        removed_count
    }
}

impl Editor for HookEntries {
    fn add_entries(&self, text: &str) -> EditResult {
        json::edit_root(text, |root| {
            let hooks = json::get_or_create_object(root, "hooks")?;
            for event in self.events {
                self.add_handler(&json::get_or_create_array(&hooks, event.name)?, event);
            }
            Ok(())
        })
    }

    fn remove_entries(&self, text: &str) -> EditResult {
        json::prune_root(text, |root| {
            let Some(hooks) = root.object_value("hooks") else { return 0 };
            let removed_count = self.events.iter().map(|event| self.remove_handlers(&hooks, event)).sum();
            json::remove_if_empty(root, "hooks");
            removed_count
        })
    }

    fn list_defects(&self, text: &str) -> Vec<String> {
        let mut defects = Vec::new();
        // `InstallTarget::get_state` reports a syntax error.
        let _ = json::edit_root(text, |root| {
            for event @ HookEvent { name, .. } in self.events {
                let groups = root.object_value("hooks").and_then(|hooks| hooks.array_value(name));
                let handlers = groups.iter().flat_map(|groups| self.list_installed_handlers(groups));
                for InstalledHandler { group, handler, .. } in handlers {
                    defects.extend(list_unsafe_options(&handler).map(|key| format!("{name} has `{key}`")));
                    if !self.has_valid_matcher(&group, event) {
                        defects.push(format!("{name} has the matcher {}", get_property(&group, "matcher")));
                    }
                }
            }
            Ok(())
        });
        defects
    }
}

/// Whether `install` wrote `handler` for `host_name`, with any home.
pub fn is_rewind_handler(handler: &Value, host_name: &str) -> bool {
    handler["command"].as_str().is_some_and(|command| is_hook_command(command, host_name))
}

pub(super) fn get_property(object: &CstObject, key: &str) -> Value {
    object.get(key).and_then(|property| property.to_serde_value()).unwrap_or_default()
}

/// The keys of `handler` that make the host skip it, or proceed before its checkpoint is complete.
fn list_unsafe_options(handler: &CstObject) -> impl Iterator<Item = &'static str> {
    let is_set = |key: &&str| !matches!(get_property(handler, key), Value::Null | Value::Bool(false));
    ["async", "asyncRewake", "if"].into_iter().filter(is_set)
}

/// Omits the properties whose value is `None`.
pub(super) fn build_object<const N: usize>(properties: [(&str, Option<CstInputValue>); N]) -> CstInputValue {
    CstInputValue::Object(
        properties.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect(),
    )
}
