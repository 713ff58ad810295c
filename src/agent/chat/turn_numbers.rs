//! The turn numbers of a session's last list. Later commands use them, although new turns shift the numbers.

use std::collections::BTreeMap;

use crate::agent::selector::NumericSelector;
use crate::api::Checkpoint;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::project::{ListQuery, ProjectReader};
use crate::store::session_state::SessionState;

const STATE_KEY: &str = "chat numbers";

/// Maps each listed turn number to its checkpoint id. Empty before the session's first list.
pub struct TurnNumbers(BTreeMap<u32, String>);

impl TurnNumbers {
    pub fn from_session(session_state: &SessionState) -> TurnNumbers {
        let json = session_state.read_value(STATE_KEY);
        TurnNumbers(json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default())
    }

    pub fn from_checkpoints(checkpoints: &[Checkpoint]) -> TurnNumbers {
        let turns = checkpoints.iter().filter(|checkpoint| !checkpoint.is_within_turn());
        TurnNumbers(turns.filter_map(|turn| Some((turn.number?, turn.id.clone()))).collect())
    }

    /// A write error, as on a full disk, doesn't fail `list`, but the previous numbers are then removed.
    pub fn store_in_session(&self, session_state: &SessionState) {
        let json = serde_json::to_vec(&self.0).map_err(Error::from_internal_failure);
        if json.and_then(|json| session_state.write_value(STATE_KEY, &json)).is_err() {
            session_state.take_value(STATE_KEY);
        }
    }

    /// Whether the lowest listed number now belongs to another turn.
    pub fn is_stale(&self, open_reader: impl FnOnce() -> Result<ProjectReader>) -> Result<bool> {
        let Some((&number, id)) = self.0.first_key_value() else { return Ok(false) };
        let query = ListQuery { limit: Some(number as usize), ..ListQuery::default() };
        Ok(open_reader()?.list_checkpoints(&query)?.checkpoints.last().is_some_and(|turn| turn.id != *id))
    }

    /// Replaces the numbers in `selector` with an id. Without a list, the current numbers apply.
    pub fn resolve_selector(&self, reader: &ProjectReader, selector: &str) -> Result<String> {
        let Some(NumericSelector { turn_number, step_number, is_end }) = NumericSelector::parse(selector)
        else {
            return Ok(selector.into());
        };
        if self.0.is_empty() {
            return Ok(selector.trim_start_matches('#').into());
        }
        let create_error = |message: String| Error::new(ErrorCode::NotFound, message, Hint::RefreshList);
        let turn_id = self
            .0
            .get(&turn_number)
            .ok_or_else(|| create_error(format!("The last list here had no {turn_number}.")))?;
        let id = match step_number {
            None => turn_id.clone(),
            Some(step_number) => {
                let step = reader.list_steps(turn_id)?.into_iter().find(|row| row.step == Some(step_number));
                step.ok_or_else(|| create_error(format!("Turn {turn_number} has no step {step_number}.")))?.id
            }
        };
        Ok(if is_end { format!("{id}.end") } else { id })
    }
}
