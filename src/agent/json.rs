//! JSON objects that both `--json` and the API return.

use serde_json::{Value, json};

use crate::base::error::Error;
use crate::project::TurnDetails;

pub fn build_error_json(error: &Error) -> Value {
    json!({ "error": error })
}

pub fn build_turn_json(turn: &TurnDetails) -> Value {
    json!({ "checkpoint": turn.checkpoint, "steps": turn.steps, "externalChanges": turn.external_changes })
}
