//! The text of the notes from `install` and `uninstall`.

use super::Message;
use crate::api::{Finding, SetupNote};

impl Message for SetupNote {
    fn format_message(&self, prefix: &str) -> String {
        match self {
            SetupNote::NextStep(hint) => hint.format_message(prefix),
            SetupNote::Obstacle(finding) => finding.format_message(prefix),
            SetupNote::RestartHost { host_title } => format!("Restart {host_title} for this to take effect."),
            SetupNote::SharedLinkKept { path } => format!(
                "{path} was kept, because its profile still references a rewind plugin. Remove that entry \
                 before you remove the npm package."
            ),
            SetupNote::ExecutableDowngraded { version, source } => format!(
                "The hooks' executable was downgraded: it was a newer build ({version}) from {source}."
            ),
            SetupNote::SkillConflict { path, command } => format!(
                "{path} is another skill with the same name, and wasn't changed. rewind's hook handles every \
                 prompt that begins with `{command}`, so that skill won't receive those. \
                 Rename it, then install again."
            ),
        }
    }
}

impl Message for Finding {
    fn format_message(&self, prefix: &str) -> String {
        format!("{} {}", self.message, self.hint.format_message(prefix))
    }
}
