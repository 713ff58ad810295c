//! The output of `status`, and lists of skipped paths.

use super::messages::Message;
use super::text::{MAX_LISTED_ITEMS, MAX_PATH_COLUMNS, format_truncated_list, get_max_width, pad_to_width};
use super::{RenderOptions, TextStyle, escape_text, format_age, format_count, format_size, format_warnings};
use crate::api::{SkippedPath, Status};
use crate::base::skip_reason::SkipReason;

const MAX_LISTED_FAILURES: usize = 5;

/// Each of `skipped` with its reason. The list is truncated, so the least expected reasons come first.
pub(super) fn format_skipped_paths(
    heading: &str,
    skipped: &[SkippedPath],
    options: &RenderOptions,
) -> String {
    if skipped.is_empty() {
        return String::new();
    }
    let mut skipped: Vec<_> = skipped.iter().collect();
    skipped.sort_by_key(|entry| std::cmp::Reverse(entry.reason));
    let path_width =
        get_max_width(skipped.iter().take(MAX_LISTED_ITEMS).map(|entry| escape_text(&entry.path)))
            .min(MAX_PATH_COLUMNS);
    let rows = format_truncated_list(&skipped, MAX_LISTED_ITEMS, |entry| {
        let size = entry.bytes.filter(|_| entry.reason == SkipReason::Oversize);
        let size = size.map_or(String::new(), |bytes| format!(" ({})", format_size(bytes as u64)));
        format!("{}  {}{size}", pad_to_width(&escape_text(&entry.path), path_width), entry.reason)
    });
    format!("{}\n{rows}", options.apply_style(TextStyle::Bold, heading))
}

fn describe_hooks(status: &Status, options: &RenderOptions) -> String {
    if !status.enabled {
        return options.apply_style(TextStyle::Warning, "off, as the config has \"enabled\": false");
    }
    let is_installed = !status.installed_hosts.is_empty();
    let installation = match is_installed {
        true => format!("installed for {}", status.installed_hosts.join(", ")),
        false => options.apply_style(TextStyle::Warning, "not installed (`rewind install` adds them)"),
    };
    let last_run = match &status.last_hook {
        Some(run) => {
            format!("last ran {}, for {}", format_age(run.epoch_ms, options), escape_text(&run.host))
        }
        None if is_installed => {
            options.apply_style(TextStyle::Warning, "never ran here; `rewind doctor` says why")
        }
        None => "never ran here".into(),
    };
    format!("{installation}; {last_run}")
}

pub fn format_status(status: &Status, options: &RenderOptions) -> String {
    let history = match status.exists {
        true => {
            format!(
                "{}, {}",
                format_count(status.checkpoints as usize, "checkpoint"),
                format_size(status.bytes as u64)
            )
        }
        false => "none yet".into(),
    };

    let mut rows = vec![
        ("Project", escape_text(&status.root)),
        ("Store", escape_text(&status.store)),
        ("History", history),
        ("Covered", format_count(status.files as usize, "file")),
        ("Hooks", describe_hooks(status, options)),
        ("Watcher", status.watcher.format_message(&options.command_prefix)),
    ];
    if status.pending_bytes > 0 {
        let size = format_size(status.pending_bytes as u64);
        rows.push((
            "Pending",
            format!("{size} not stored yet; `{} save` waits for it", options.command_prefix),
        ));
    }
    rows.extend(
        status
            .can_undo
            .then(|| ("Undo", format!("`{} undo` rolls back the last restore", options.command_prefix))),
    );
    rows.extend(
        status
            .can_redo
            .then(|| ("Redo", format!("`{} redo` rolls back the last undo", options.command_prefix))),
    );
    let name_width = get_max_width(rows.iter().map(|(name, _)| name));
    let mut output: String = rows
        .iter()
        .map(|(name, value)| {
            format!("{}  {value}\n", options.apply_style(TextStyle::Bold, pad_to_width(name, name_width)))
        })
        .collect();
    output += &format_skipped_paths("Not covered:", &status.skipped, options);
    if !status.failures.is_empty() {
        output += &format!("{}\n", options.apply_style(TextStyle::Removed, "Recent failures:"));
        output += &format_truncated_list(&status.failures, MAX_LISTED_FAILURES, |failure| {
            format!("{}: {}", format_age(failure.epoch_ms, options), escape_text(&failure.message))
        });
    }
    output + &format_warnings(&status.warnings, options)
}
