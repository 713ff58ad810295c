//! Progress updates of a long operation.

use serde::{Deserialize, Serialize};

#[cfg_attr(feature = "node", napi_derive::napi(string_enum = "kebab-case"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Wait,
    Scan,
    Stage,
    Swap,
    Check,
    Compact,
}

#[cfg_attr(feature = "node", napi_derive::napi(object))]
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub phase: Phase,
    /// Files or objects so far.
    pub done: i64,
    pub total: Option<i64>,
}
