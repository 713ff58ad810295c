//! The text of hints, warnings, notices and the other messages that reports carry as data.
//!
//! The text isn't escaped. `Display` and `Serialize` use `TERMINAL_PREFIX`.

mod bulk;
mod denial;
mod errors;
mod external;
mod git_data;
mod hints;
mod maintenance;
mod plans;
mod restoring;
mod setup;
mod storage;
#[cfg(test)]
mod tests;
mod warnings;
mod watcher;

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::api::{ChangeSummary, PendingRemoval, PlanTitle, Repair, SetupNote};
use crate::base::checkpoint_name::CheckpointName;
use crate::base::denial::Denial;
use crate::base::error::Error;
use crate::base::hint::Hint;
use crate::base::notice::Notice;
use crate::base::skip_reason::SkipReason;
use crate::base::unrestored::UnrestoredCause;
use crate::base::warning::Warning;
pub use errors::format_cause;

pub const TERMINAL_PREFIX: &str = "rewind";

pub trait Message {
    /// `prefix` invokes a command in the reader's front end: `rewind`, `$rewind` or `/rewind`.
    /// A command that chats don't offer, such as `doctor`, always uses the prefix `rewind`.
    fn format_message(&self, prefix: &str) -> String;
}

macro_rules! impl_display {
    ($($message:ty),*) => {$(
        impl fmt::Display for $message {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(&self.format_message(TERMINAL_PREFIX))
            }
        }
    )*};
}

/// scripts/types.js reads the invocation, and declares these types as `string`.
macro_rules! serialize_as_string {
    ($($message:ty),*) => {$(
        impl_display!($message);

        impl Serialize for $message {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    )*};
}

impl_display!(CheckpointName, Error, SkipReason);
serialize_as_string!(
    ChangeSummary,
    Denial,
    Hint,
    Notice,
    PendingRemoval,
    PlanTitle,
    Repair,
    SetupNote,
    UnrestoredCause,
    Warning
);

impl<'de> Deserialize<'de> for Warning {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Warning::Stored)
    }
}

/// Formats a list by its `first` item, as in "a.txt and 2 more".
pub(super) fn format_first_and_count(first: &str, other_count: usize) -> String {
    if other_count == 0 { first.into() } else { format!("{first} and {other_count} more") }
}
