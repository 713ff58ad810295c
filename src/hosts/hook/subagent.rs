//! Finds the user's session, for a host whose subagents name only their direct parent's.

use std::path::Path;

use crate::model::event::{Event, EventKind};
use crate::store::session_state::SessionState;

const ROOT_SESSION_KEY: &str = "root session";

/// Replaces `event.session`, the parent of `subagent_session`, with the session that it descends from.
pub fn assign_root_session(event: &mut Event, subagent_session: &str, home: &Path) {
    let open_state = |session: &str| SessionState::new(home, &event.host, session);
    let stored_root = open_state(&event.session).read_value(ROOT_SESSION_KEY);
    let root = stored_root.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or(event.session.clone());
    if event.kind == EventKind::Prompt {
        // If this fails, the subagent's own subagents are recorded as another session.
        let _ = open_state(subagent_session).write_value(ROOT_SESSION_KEY, root.as_bytes());
    }
    event.session = root;
}
