//! A row of the picker's list.

use crate::api::{Checkpoint, HistoryEvent};
use crate::render::{ListRow, RenderOptions};

#[derive(Clone)]
pub enum Row {
    Checkpoint(Box<Checkpoint>),
    /// Changes outside any turn, or a restore.
    Event(Box<HistoryEvent>),
}

/// Whether the row is an event, and its id. An event shares its id with the checkpoint before it.
pub type RowKey = (bool, String);

impl Row {
    pub fn from_checkpoint(checkpoint: Checkpoint) -> Row {
        Row::Checkpoint(checkpoint.into())
    }

    pub fn as_checkpoint(&self) -> Option<&Checkpoint> {
        if let Row::Checkpoint(checkpoint) = self { Some(checkpoint) } else { None }
    }

    pub fn is_event(&self) -> bool {
        matches!(self, Row::Event(_))
    }

    pub fn is_within_turn(&self) -> bool {
        self.as_checkpoint().is_some_and(Checkpoint::is_within_turn)
    }

    /// The checkpoint that has the files as they were before this row.
    pub fn get_id(&self) -> &str {
        match self {
            Row::Checkpoint(checkpoint) => &checkpoint.id,
            Row::Event(event) => &event.id,
        }
    }

    pub fn get_key(&self) -> RowKey {
        (self.is_event(), self.get_id().into())
    }

    pub fn get_label(&self) -> &str {
        match self {
            Row::Checkpoint(checkpoint) => &checkpoint.label,
            Row::Event(event) => &event.label,
        }
    }

    /// The host and id of its session.
    pub fn get_session(&self) -> Option<(String, String)> {
        self.as_checkpoint().and_then(|checkpoint| checkpoint.host.clone().zip(checkpoint.session.clone()))
    }

    pub fn format_cells(&self, options: &RenderOptions) -> ListRow<'_> {
        match self {
            Row::Checkpoint(checkpoint) => ListRow::from_checkpoint(checkpoint, options),
            Row::Event(event) => ListRow::from_event(event, options),
        }
    }
}
