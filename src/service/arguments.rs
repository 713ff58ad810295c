//! Parses and validates the arguments of a request.

use std::path::PathBuf;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;

/// Declares argument structs: camel case, and an unknown field is an error.
macro_rules! declare_arguments {
    ($($item:item)*) => {$(
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        $item
    )*};
}
pub(super) use declare_arguments;

declare_arguments! {
    pub struct NoArguments {}
}

pub fn parse_arguments<A: DeserializeOwned>(json: &[u8]) -> Result<A> {
    // Errors from a `Value` have no line and column, which would refer to JSON that the caller never saw.
    let value: serde_json::Value = serde_json::from_slice(json).map_err(create_usage_error)?;
    serde_path_to_error::deserialize(value).map_err(create_usage_error)
}

pub fn create_usage_error(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Usage, format!("Bad argument: {reason}."), Hint::CheckArgumentTypes)
}

/// A non-empty path that may be relative to the host's working directory; see `Context::resolve_path`.
pub struct HostPath(pub(super) PathBuf);

impl<'de> Deserialize<'de> for HostPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let path = PathBuf::deserialize(deserializer)?;
        if path.as_os_str().is_empty() {
            return Err(D::Error::custom("the path is empty"));
        }
        Ok(HostPath(path))
    }
}
