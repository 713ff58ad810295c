//! The host-neutral form of a hook's input, and a streaming reader for adapters.

use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::time::Duration;

use bstr::BString;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::settings::editor::BOM;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::model::event::Event;

const MAX_PAYLOAD_BYTES: u64 = 64 << 20;
/// The session id for a host that sends none.
pub const DEFAULT_SESSION: &str = "default";

#[derive(Debug, Default)]
pub struct Payload {
    /// `None` if rewind ignores the event, or if `error` occurred before the event was identified.
    pub event: Option<Event>,
    /// How long the host waits for this event. The default is `HOOK_TIMEOUT`.
    pub timeout: Option<Duration>,
    /// Why the input couldn't be parsed completely. `event` is then recorded as missed.
    pub error: Option<Error>,
    /// The directory in which the host was started. The default is the hook's working directory.
    pub start_directory: Option<PathBuf>,
    /// The session's transcript, which may not exist yet.
    pub transcript_path: Option<PathBuf>,
    /// Set only by a host whose sessions can move between the worktrees of a repository.
    pub session_directory: Option<SessionDirectory>,
    /// A subagent's own session id, if the session of `event` may be another subagent's.
    pub subagent_session: Option<String>,
}

/// A session's current working directory.
#[derive(Debug)]
pub struct SessionDirectory {
    pub path: PathBuf,
    /// Whether the event reports that the host has just made `path` the session's worktree.
    pub is_new_worktree: bool,
}

/// Selected top-level fields of a JSON object. Other fields, such as a tool's output, aren't buffered.
pub struct PayloadFields {
    strings: Vec<(&'static str, Option<String>)>,
    raw_values: Vec<(&'static str, Option<Box<RawValue>>)>,
}

impl PayloadFields {
    /// Selects the fields `string_keys`, which must be strings or null, and `raw_keys`, which may be any JSON.
    pub fn new(string_keys: impl IntoIterator<Item = &'static str>, raw_keys: &[&'static str]) -> Self {
        PayloadFields {
            strings: string_keys.into_iter().map(|key| (key, None)).collect(),
            raw_values: raw_keys.iter().map(|&key| (key, None)).collect(),
        }
    }

    /// Reads one object, without waiting for the end of `input`. After an error, the fields that preceded it
    /// are available, so the event can still be recorded as missed.
    pub fn read_object(&mut self, host_name: &str, input: &mut dyn Read) -> Result<()> {
        let mut reader = BufReader::with_capacity(64 << 10, input.take(MAX_PAYLOAD_BYTES));
        // PowerShell writes one or more byte-order marks to a pipe.
        while reader
            .fill_buf()
            .is_ok_and(|bytes| bytes.first().is_some_and(|byte| BOM.as_bytes().contains(byte)))
        {
            reader.consume(1);
        }
        let result = serde_json::Deserializer::from_reader(&mut reader).deserialize_map(self);
        result.map_err(|error| {
            if error.is_eof() && reader.get_ref().limit() == 0 {
                let max_mib = MAX_PAYLOAD_BYTES >> 20;
                let message = format!("The hook payload from {host_name} is over {max_mib} MiB.");
                Error::new(ErrorCode::Limit, message, Hint::SaveManually)
            } else {
                create_malformed_error(host_name, error)
            }
        })
    }

    pub fn take_string(&mut self, key: &str) -> Option<String> {
        find_field(&mut self.strings, key)?.take()
    }

    /// `None` if the raw field `key` is absent or isn't a `T`.
    pub fn parse_value<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Option<T> {
        let (_, raw_value) = self.raw_values.iter().find(|(field_key, _)| *field_key == key)?;
        serde_json::from_str(raw_value.as_ref()?.get()).ok()
    }
}

impl<'de> Visitor<'de> for &mut PayloadFields {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if let Some(field) = find_field(&mut self.strings, &key) {
                *field = map.next_value::<Option<BString>>()?.map(decode_lossy);
            } else if let Some(field) = find_field(&mut self.raw_values, &key) {
                *field = map.next_value()?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

fn find_field<'a, T>(fields: &'a mut [(&str, T)], key: &str) -> Option<&'a mut T> {
    fields.iter_mut().find(|(field_key, _)| *field_key == key).map(|(_, value)| value)
}

/// JSON strings are deserialized as bytes, because a host written in JavaScript can send a lone surrogate.
pub fn decode_lossy(bytes: BString) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

pub fn create_malformed_error(host_name: &str, reason: impl fmt::Display) -> Error {
    let message = format!("The hook payload from {host_name} can't be read: {reason}.");
    Error::new(ErrorCode::Usage, message, Hint::UpdateAndDiagnose)
}
