//! The output of `install` and `uninstall`, and the host section of `doctor`.

use super::files::get_change_verb;
use super::text::format_truncated_list;
use super::{RenderOptions, TextStyle, escape_text, format_age};
use crate::api::{Diagnosis, Setup};

/// Each host's changes from `install`, or from `uninstall` if `is_install` is false.
pub fn format_setup(setup: &Setup, is_install: bool, options: &RenderOptions) -> String {
    let mut output = String::new();
    for host in &setup.hosts {
        let state = match (is_install, host.changes.is_empty(), setup.dry_run) {
            (true, true, _) => "already installed",
            (true, false, true) => "would be installed",
            (true, false, false) => "installed",
            (false, true, _) => "nothing to remove",
            (false, false, true) => "would be uninstalled",
            (false, false, false) => "uninstalled",
        };
        output += &format!("{}: {state}\n", options.apply_style(TextStyle::Bold, host.title));
        for change in &host.changes {
            let (verb, style) = get_change_verb(change.effect);
            let verb = options.apply_style(style, format!("{verb:6}"));
            output += &format!("  {verb}  {}\n", escape_text(&change.path));
        }
        output.extend(host.notes.iter().map(|note| format!("  {}\n", options.format_message(note))));
    }
    if setup.hosts.is_empty() && setup.failures.is_empty() {
        "No agent was found, so nothing was changed.\n".into()
    } else {
        output
    }
}

pub fn format_diagnosis(hosts: &[Diagnosis], options: &RenderOptions) -> String {
    if hosts.is_empty() {
        return "No agent was found. `rewind install HOST` sets one up by name.\n".into();
    }
    let format_host = |host: &Diagnosis| {
        let state = match &host.last_run {
            _ if !host.problems.is_empty() => options.apply_style(TextStyle::Warning, "needs attention"),
            Some(run) => {
                format!(
                    "{}, last ran {}",
                    options.apply_style(TextStyle::Added, "working"),
                    format_age(run.epoch_ms, options)
                )
            }
            None => "installed".into(),
        };
        let problems =
            format_truncated_list(&host.problems, usize::MAX, |problem| options.format_message(problem));
        format!("{}: {state}\n{problems}", options.apply_style(TextStyle::Bold, host.title))
    };
    hosts.iter().map(format_host).collect()
}
