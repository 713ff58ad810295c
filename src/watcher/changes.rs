//! The changed paths that the stat cache doesn't reflect yet, within a memory limit.

use std::collections::BTreeMap;

use bstr::BString;

use super::protocol::Reply;
use crate::model::repo_path::RepoPathBuf;
use crate::worktree::hints::WatchToken;

/// With more changes, a hint saves little over a full scan.
const MAX_LOG_BYTES: usize = 1 << 20;
/// The approximate size of an entry without its path.
const ENTRY_BYTES: usize = 64;

pub struct ChangeLog {
    token: WatchToken,
    /// The changes up to this sequence number have been discarded.
    acknowledged_sequence: u64,
    /// The sequence number of each path's last change.
    sequences: BTreeMap<BString, u64>,
    byte_count: usize,
}

impl ChangeLog {
    /// Starts an epoch, so that every earlier token gets a full scan.
    pub fn new() -> ChangeLog {
        let token = WatchToken { epoch: fastrand::u64(1..), sequence: 0 };
        ChangeLog { token, acknowledged_sequence: 0, sequences: BTreeMap::new(), byte_count: 0 }
    }

    pub fn add_path(&mut self, path: BString) {
        self.token.sequence += 1;
        let entry_bytes = ENTRY_BYTES + path.len();
        if self.sequences.insert(path, self.token.sequence).is_none() {
            self.byte_count += entry_bytes;
        }
        if self.byte_count > MAX_LOG_BYTES {
            *self = ChangeLog::new();
        }
    }

    /// The changes after `cached_token`. Those up to it are discarded.
    pub fn create_reply(&mut self, cached_token: WatchToken) -> Reply {
        let is_known = cached_token.epoch == self.token.epoch
            && (self.acknowledged_sequence..=self.token.sequence).contains(&cached_token.sequence);
        // The caller of an unknown token scans in full, and then needs no earlier change.
        self.acknowledged_sequence = if is_known { cached_token.sequence } else { self.token.sequence };
        self.sequences.retain(|_, sequence| *sequence > self.acknowledged_sequence);
        self.byte_count = self.sequences.keys().map(|path| ENTRY_BYTES + path.len()).sum();
        let changed_paths = is_known.then(|| self.sequences.keys().cloned().map(RepoPathBuf).collect());
        Reply { token: self.token, changed_paths }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_changes_until_their_token_is_acknowledged() {
        let mut log = ChangeLog::new();
        let first_reply = log.create_reply(WatchToken::default());
        assert_eq!(first_reply.changed_paths, None);
        log.add_path("a".into());
        log.create_reply(first_reply.token);
        let second_reply = log.create_reply(first_reply.token);
        assert_eq!(second_reply.changed_paths, Some(vec![RepoPathBuf("a".into())]));
        assert_eq!(log.create_reply(second_reply.token).changed_paths, Some(Vec::new()));
        assert_eq!(log.create_reply(first_reply.token).changed_paths, None);
    }
}
