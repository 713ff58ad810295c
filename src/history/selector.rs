//! Selectors: `3`, `3.2`, `3.end`, an id or its prefix, or a manual save's label.

use std::collections::BTreeSet;

use super::{CheckpointRef, History};
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::model::Oid;
use crate::model::record::RecordKind;

pub const MIN_ID_PREFIX_LENGTH: usize = 6;

impl History {
    pub fn resolve_selector(&self, selector: &str) -> Result<CheckpointRef> {
        let parse_number = |text: &str| {
            text.parse::<usize>().ok().filter(|&number| number > 0 && !text.starts_with(['0', '+']))
        };
        let parse_turn = |text| parse_number(text).and_then(|number| self.turns.len().checked_sub(number));
        if let Some(turn) = parse_turn(selector) {
            return Ok(self.get_turn_ref(turn));
        }
        let step =
            selector.split_once('.').and_then(|(turn, step)| Some((parse_turn(turn)?, parse_number(step)?)));
        if let Some(checkpoint) = step.and_then(|(turn, step)| self.iter_step_refs(turn).nth(step - 1)) {
            return Ok(checkpoint);
        }
        if let Some(checkpoint) = self.find_by_id_prefix(selector)?.or_else(|| self.find_by_label(selector)) {
            return Ok(checkpoint);
        }
        if let Some(start) = selector.strip_suffix(".end") {
            let checkpoint = self.resolve_selector(start)?;
            return checkpoint.turn.and_then(|turn| self.find_turn_end(turn)).ok_or_else(|| {
                let message = format!("No end is recorded for {}.", self.format_name(checkpoint));
                Error::new(ErrorCode::NotFound, message, Hint::ListAllCheckpoints)
            });
        }
        let message = match step {
            Some((turn, _)) => {
                format!("There is no step {selector}: that turn has {}.", self.turns[turn].steps.len())
            }
            None if self.turns.is_empty() => "This project has no checkpoints yet.".into(),
            None => format!(
                "No checkpoint matches \"{selector}\"; the numbers go from 1 to {}.",
                self.turns.len()
            ),
        };
        let is_number_or_id =
            selector.chars().all(|character| character.is_ascii_hexdigit() || character == '.');
        let hint = if is_number_or_id { Hint::ListCheckpoints } else { Hint::ListCheckpointsOrMovePath };
        Err(Error::new(ErrorCode::NotFound, message, hint))
    }

    pub(super) fn find_by_id(&self, id: Oid) -> Option<CheckpointRef> {
        // Reversed, so that a run's turn takes precedence over its step, which shares its record.
        let build_index = || {
            self.list_refs(true)
                .into_iter()
                .rev()
                .map(|checkpoint| (self.records[checkpoint.index].id, checkpoint))
                .collect()
        };
        self.checkpoints_by_id.get_or_init(build_index).get(&id).copied()
    }

    fn find_by_id_prefix(&self, prefix: &str) -> Result<Option<CheckpointRef>> {
        if let Some(checkpoint) = Oid::parse(prefix).and_then(|id| self.find_by_id(id)) {
            return Ok(Some(checkpoint));
        }
        let padded = format!("{prefix}{}", "0".repeat(prefix.len() % 2));
        let Some(bytes) = hex::decode(padded).ok().filter(|_| prefix.len() >= MIN_ID_PREFIX_LENGTH) else {
            return Ok(None);
        };
        let prefix = prefix.to_ascii_lowercase();
        let mut matches = self.records.iter().enumerate().filter(|(_, record)| {
            record.id.0.starts_with(&bytes[..prefix.len() / 2]) && record.id.to_string().starts_with(&prefix)
        });
        let Some((index, record)) = matches.next() else { return Ok(None) };
        if matches.next().is_some() {
            let message = format!("More than one checkpoint's id starts with {prefix}.");
            return Err(Error::new(ErrorCode::Ambiguous, message, Hint::UseLongerId));
        }
        Ok(Some(self.find_by_id(record.id).unwrap_or(CheckpointRef { index, turn: None, step: None })))
    }

    /// The newest save with that label.
    fn find_by_label(&self, label: &str) -> Option<CheckpointRef> {
        let has_label = |turn: &usize| {
            self.get_turn_start_record(*turn).kind == RecordKind::Save
                && self.get_turn_start_record(*turn).label == label
        };
        (0..self.turns.len())
            .rev()
            .find(has_label)
            .filter(|_| !label.is_empty())
            .map(|turn| self.get_turn_ref(turn))
    }

    /// The sessions that `selector` names, as host and id: by the full id, `HOST:ID`, or a prefix of the id in either form.
    pub fn find_sessions(&self, selector: &str) -> Result<Vec<(&str, &str)>> {
        let keys = (0..self.turns.len()).map(|turn| self.get_session_key(turn));
        let sessions: BTreeSet<_> = keys.filter_map(|(host, id)| host.zip(id)).collect();
        let filter_sessions = |matches: &dyn Fn(&str, &str) -> bool| -> Vec<_> {
            sessions.iter().copied().filter(|(host, id)| matches(host, id)).collect()
        };
        let mut matching_sessions = filter_sessions(&|_, id| id == selector);
        if matching_sessions.is_empty() {
            matching_sessions = filter_sessions(&|host, id| selector == format!("{host}:{id}"));
        }
        if matching_sessions.is_empty() && selector.len() >= MIN_ID_PREFIX_LENGTH {
            matching_sessions = filter_sessions(&|_, id| id.starts_with(selector));
        }
        if matching_sessions.is_empty()
            && let Some((selected_host, prefix)) = selector.split_once(':')
            && prefix.len() >= MIN_ID_PREFIX_LENGTH
        {
            matching_sessions = filter_sessions(&|host, id| host == selected_host && id.starts_with(prefix));
        }
        if matching_sessions.iter().any(|(_, id)| *id != matching_sessions[0].1) {
            let message = format!("More than one session's id starts with \"{selector}\".");
            return Err(Error::new(ErrorCode::Ambiguous, message, Hint::UseLongerId));
        }
        Ok(matching_sessions)
    }

    /// The one session that `selector` names.
    pub fn select_session(&self, selector: &str) -> Result<(&str, &str)> {
        match self.find_sessions(selector)?[..] {
            [session] => Ok(session),
            [] => {
                let message = format!("No turn belongs to the session \"{selector}\".");
                Err(Error::new(ErrorCode::NotFound, message, Hint::ShowSessionId))
            }
            ref sessions => {
                let selectors = sessions.iter().map(|(host, id)| format!("{host}:{id}")).collect();
                let message = format!("Sessions of {} hosts have the id \"{selector}\".", sessions.len());
                Err(Error::new(ErrorCode::Ambiguous, message, Hint::QualifySession { selectors }))
            }
        }
    }
}
