//! Notifies each session's model once of the paths that a restore changed.

use std::collections::BTreeSet;
use std::fs;

use serde::{Deserialize, Serialize};

use super::Project;
use crate::api::Change;
use crate::base::error::Result;
use crate::platform::{get_time_ms, persist_unsynced, write_temp_file};
use crate::store::Store;
use crate::store::layout::RESTORE_NOTICES_FILE;
use crate::store::session_state::SessionState;

const MAX_NOTICES: usize = 16;
const MAX_NOTICE_PATHS: usize = 40;

/// One restore, as stored in `RESTORE_NOTICES_FILE`.
#[derive(Serialize, Deserialize)]
struct RestoreNotice {
    time: i64,
    paths: Vec<String>,
    #[serde(rename = "more")]
    omitted_count: usize,
}

impl Project {
    /// Describes the restores that this session wasn't notified of yet, and marks them as delivered.
    /// `follows_restore` is true if the store's last record completed a restore.
    pub(super) fn take_model_context(
        &self,
        store: &Store,
        session_state: &SessionState,
        follows_restore: bool,
    ) -> Option<String> {
        // The key is stored data.
        let key = format!("heard in {}", store.path.display());
        let delivered_time =
            session_state.read_value(&key).and_then(|text| String::from_utf8(text).ok()?.parse::<i64>().ok());
        let mut notices = read_restore_notices(store);
        let newest_time = notices.last().map_or(0, |notice| notice.time);
        if delivered_time != Some(newest_time) {
            let _ = session_state.write_value(&key, newest_time.to_string().as_bytes());
        }
        // A new session has read no files yet, so at most the immediately preceding restore is relevant.
        let cutoff_time =
            delivered_time.unwrap_or(if follows_restore { newest_time - 1 } else { newest_time });
        notices.retain(|notice| notice.time > cutoff_time);
        let paths: BTreeSet<_> = notices.iter().flat_map(|notice| &notice.paths).collect();
        let omitted_count = notices.iter().map(|notice| notice.omitted_count).sum::<usize>();
        (!paths.is_empty()).then(|| {
            let (root, paths) = (serde_json::json!(self.format_root()), serde_json::json!(paths));
            let suffix = match omitted_count {
                _ if notices.len() == MAX_NOTICES => " and maybe others".into(),
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            format!(
                "The user rolled back file changes with rewind. These paths in {root} are no longer \
                as you last saw them, so read them again before you rely on them: {paths}{suffix}."
            )
        })
    }
}

fn read_restore_notices(store: &Store) -> Vec<RestoreNotice> {
    fs::read(store.get_file_path(RESTORE_NOTICES_FILE))
        .ok()
        .and_then(|bytes| serde_json::from_slice(&bytes).ok())
        .unwrap_or_default()
}

/// Stores the paths of `changes` for delivery with each session's next prompt.
pub fn append_restore_notice(store: &Store, changes: &[Change]) -> Result<()> {
    let mut notices = read_restore_notices(store);
    let time = get_time_ms().max(notices.last().map_or(0, |notice| notice.time + 1));
    let paths = changes.iter().take(MAX_NOTICE_PATHS).map(|change| change.path.clone()).collect();
    notices.push(RestoreNotice {
        time,
        paths,
        omitted_count: changes.len().saturating_sub(MAX_NOTICE_PATHS),
    });
    let json = serde_json::to_vec(&notices[notices.len().saturating_sub(MAX_NOTICES)..])
        .expect("serializing plain data cannot fail");
    let path = store.get_file_path(RESTORE_NOTICES_FILE);
    persist_unsynced(write_temp_file(&path, &json)?, &path)
}
