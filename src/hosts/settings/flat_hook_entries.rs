//! Edits rewind's handlers in settings of the form `{"version": 1, "hooks": {EVENT: [HANDLER]}}`, where each
//! handler has its own `matcher`.

use anyhow::ensure;
use jsonc_parser::cst::{CstArray, CstObject};

use super::editor::{EditResult, Editor};
use super::hook_entries::{HookEntries, HookEvent, build_object, get_property, is_rewind_handler};
use super::json;

const VERSION_KEY: &str = "version";
const VERSION: u32 = 1;

pub struct FlatHookEntries(pub HookEntries);

impl FlatHookEntries {
    fn list_installed_handlers(&self, handlers: &CstArray) -> Vec<CstObject> {
        let is_installed = |handler: &CstObject| {
            handler.to_serde_value().is_some_and(|value| is_rewind_handler(&value, self.0.host_name))
        };
        handlers.elements().iter().filter_map(|node| node.as_object()).filter(is_installed).collect()
    }

    /// Keeps rewind's first handler for `event` if its command and matcher are current, and else replaces it.
    fn add_handler(&self, handlers: &CstArray, event: &HookEvent) {
        let entries = &self.0;
        let mut has_current_handler = false;
        for handler in self.list_installed_handlers(handlers) {
            let is_current = get_property(&handler, "command") == entries.command.as_str()
                && entries.has_valid_matcher(&handler, event);
            match is_current && !has_current_handler {
                true => has_current_handler = true,
                false => handler.remove(),
            }
        }
        if !has_current_handler {
            handlers.append(build_object([
                ("command", Some((&entries.command).into())),
                ("matcher", entries.get_matcher(event).map(Into::into)),
                ("timeout", Some(event.timeout.as_secs().into())),
            ]));
        }
    }
}

impl Editor for FlatHookEntries {
    fn add_entries(&self, text: &str) -> EditResult {
        json::edit_root(text, |root| {
            if root.get(VERSION_KEY).is_none() {
                root.insert(0, VERSION_KEY, VERSION.into());
            }
            let version = get_property(root, VERSION_KEY);
            ensure!(version.as_f64() == Some(VERSION.into()), "`{VERSION_KEY}` is {version}, not {VERSION}");
            let hooks = json::get_or_create_object(root, "hooks")?;
            for event in self.0.events {
                self.add_handler(&json::get_or_create_array(&hooks, event.name)?, event);
            }
            Ok(())
        })
    }

    fn remove_entries(&self, text: &str) -> EditResult {
        json::prune_root(text, |root| {
            let Some(hooks) = root.object_value("hooks") else { return 0 };
            let mut removed_count = 0;
            for HookEvent { name, .. } in self.0.events {
                let Some(handlers) = hooks.array_value(name) else { continue };
                for handler in self.list_installed_handlers(&handlers) {
                    handler.remove();
                    json::remove_if_empty(&hooks, name);
                    removed_count += 1;
                }
            }
            json::remove_if_empty(root, "hooks");
            // Without hooks, the version describes nothing.
            if let Some(version) = root.get(VERSION_KEY).filter(|_| root.properties().len() == 1) {
                version.remove();
            }
            removed_count
        })
    }
}
