//! The sessions of a history, and their short selectors.

use std::collections::BTreeMap;

use super::{History, format_rfc3339};
use crate::api::SessionSummary;
use crate::model::event::RUN_HOST;
use crate::model::record::RecordKind;

const MIN_SHORT_ID_LENGTH: usize = 8;
/// An id of up to this many bytes isn't abbreviated.
const MAX_UNABBREVIATED_LENGTH: usize = 12;

/// A session's host and id.
pub type SessionKey<'a> = (&'a str, &'a str);

impl History {
    /// The turns of each agent session, oldest first. Each `rewind run` has its own id, and isn't a session.
    pub fn group_sessions(&self) -> BTreeMap<SessionKey<'_>, Vec<usize>> {
        let mut sessions = BTreeMap::<_, Vec<_>>::new();
        for turn in 0..self.turns.len() {
            if let (Some(host), Some(id)) = self.get_session_key(turn)
                && host != RUN_HOST
            {
                sessions.entry((host, id)).or_default().push(turn);
            }
        }
        sessions
    }

    /// For each session, `HOST:PREFIX` with a prefix that no other session of that host has.
    pub fn build_session_selectors(&self) -> BTreeMap<SessionKey<'_>, String> {
        let keys: Vec<_> = self.group_sessions().into_keys().collect();
        let build_selector = |(index, &(host, id)): (usize, &SessionKey<'_>)| {
            let neighbors =
                [index.wrapping_sub(1), index + 1].into_iter().filter_map(|index| keys.get(index));
            let common_lengths =
                neighbors.filter(|(other_host, _)| *other_host == host).map(|(_, other_id)| {
                    id.bytes().zip(other_id.bytes()).take_while(|(left, right)| left == right).count()
                });
            let length = match id.len() {
                ..=MAX_UNABBREVIATED_LENGTH => id.len(),
                _ => common_lengths.map(|length| length + 1).fold(MIN_SHORT_ID_LENGTH, usize::max),
            };
            format!("{host}:{}", &id[..id.ceil_char_boundary(length)])
        };
        keys.iter().copied().zip(keys.iter().enumerate().map(build_selector)).collect()
    }

    /// The time of the last record of `turn`.
    pub fn get_last_activity_ms(&self, turn: usize) -> i64 {
        self.turns[turn].records.last().map_or(0, |&index| self.records[index].time)
    }

    /// The most recently active session first.
    pub fn list_sessions(&self) -> Vec<SessionSummary> {
        let selectors = self.build_session_selectors();
        let summarize_session = |((host, id), turns): (SessionKey<'_>, Vec<usize>)| {
            let is_prompt = |turn: &&usize| self.get_turn_start_record(**turn).kind == RecordKind::Prompt;
            let first_prompt_turn = *turns.iter().find(is_prompt).unwrap_or(&turns[0]);
            let start_epoch_ms = self.get_turn_start_record(turns[0]).time;
            let last_epoch_ms = self.get_last_activity_ms(turns[turns.len() - 1]);
            SessionSummary {
                host: host.into(),
                id: id.into(),
                selector: selectors[&(host, id)].clone(),
                first_prompt: self.build_checkpoint(self.get_turn_ref(first_prompt_turn)).label,
                start_time: format_rfc3339(start_epoch_ms),
                start_epoch_ms,
                last_time: format_rfc3339(last_epoch_ms),
                last_epoch_ms,
                turns: turns.len() as u32,
            }
        };
        let mut sessions: Vec<_> = self.group_sessions().into_iter().map(summarize_session).collect();
        sessions.sort_by_key(|session| std::cmp::Reverse(session.last_epoch_ms));
        sessions
    }
}
