//! Keeps the notices of an event at which the host ignores them, for the session's next event that delivers them.

use crate::base::notice::Notice;
use crate::render::messages::TERMINAL_PREFIX;
use crate::store::session_state::SessionState;

const NOTICES_KEY: &str = "deferred notices";

/// If `can_deliver`, prepends the stored notices to `notices`. Otherwise moves `notices` to `session_state`.
pub fn exchange_notices(session_state: &SessionState, notices: &mut Vec<Notice>, can_deliver: bool) {
    if notices.is_empty() && !can_deliver {
        return;
    }
    if let Some(bytes) = session_state.take_value(NOTICES_KEY) {
        notices.insert(0, Notice::Deferred(String::from_utf8_lossy(&bytes).into()));
    }
    if !can_deliver {
        let lines: Vec<_> = notices.iter().map(|notice| notice.format_text(TERMINAL_PREFIX)).collect();
        if session_state.write_value(NOTICES_KEY, lines.join("\n").as_bytes()).is_ok() {
            notices.clear();
        }
    }
}
