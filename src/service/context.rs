//! The input and output of a request handler.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::HostContext;
use super::arguments::{HostPath, create_usage_error};
use super::encoding::remove_null_fields;
use super::protocol::Answer;
use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;
use crate::base::operation::OperationContext;
use crate::platform::bytes_to_path;
use crate::project::ProjectOptions;

/// A value that stays in the worker's memory until the client drops its handle.
pub type Resource = Arc<dyn Any + Send + Sync>;

/// Everything that a handler gets besides its arguments.
pub struct Context<'a> {
    pub operation: OperationContext,
    pub host: HostContext,
    pub executable: &'a Path,
    /// The JSON state of the request's handle.
    pub handle_state: Vec<u8>,
    pub resource: Option<Resource>,
    /// Sends a question as JSON and blocks. Returns `None` if it is dropped or the request is cancelled.
    pub send_question: &'a dyn Fn(String) -> Option<Answer>,
}

impl Context<'_> {
    pub fn resolve_path(&self, HostPath(path): &HostPath) -> Result<PathBuf> {
        let base_directory = match &self.host.working_directory {
            _ if path.is_absolute() => Path::new("/"),
            Some(directory) => bytes_to_path(directory),
            None => {
                let path = path.display();
                return Err(create_usage_error(format!(
                    "\"{path}\" is relative, and the working directory doesn't exist"
                )));
            }
        };
        std::path::absolute(base_directory.join(path)).map_err(create_usage_error)
    }

    /// The options that the host's `HOME` and `REWIND_HOME` select.
    pub fn get_default_options(&self) -> Result<ProjectOptions> {
        let resolve_variable = |value: &Option<String>| {
            let value = value.as_ref().filter(|value| !value.is_empty());
            value.map(|value| self.resolve_path(&HostPath(value.into()))).transpose()
        };
        let homes = [resolve_variable(&self.host.user_home)?, resolve_variable(&self.host.rewind_home)?];
        Ok(self.create_options(homes))
    }

    /// `homes` are the user's home directory and rewind's.
    pub fn create_options(&self, homes: [Option<PathBuf>; 2]) -> ProjectOptions {
        let working_directory = self.host.working_directory.as_ref().map(|path| bytes_to_path(path).into());
        ProjectOptions { working_directory, ..ProjectOptions::new(Some(self.executable.into()), homes) }
    }

    pub fn parse_handle<S: DeserializeOwned>(&self) -> Result<S> {
        serde_json::from_slice(&self.handle_state).map_err(Error::from_internal_failure)
    }

    pub fn get_resource<R: Any>(&self) -> Result<&R> {
        self.resource.as_deref().and_then(|resource| resource.downcast_ref()).ok_or_else(|| {
            Error::new(
                ErrorCode::PlanChanged,
                "The file contents behind this result were discarded when rewind's worker process restarted.",
                Hint::RequestResultAgain,
            )
        })
    }

    /// Returns `None` if the host drops the question.
    pub fn ask_host(&self, question: impl Serialize) -> Result<Option<Answer>> {
        let mut question = serde_json::to_value(question).map_err(Error::from_internal_failure)?;
        remove_null_fields(&mut question);
        self.operation.check_cancelled()?;
        match (self.send_question)(question.to_string()) {
            None => self.operation.check_cancelled().map(|()| None),
            answer => Ok(answer),
        }
    }

    /// Call it immediately before the first write. Fails unless the host answers `true`.
    pub fn request_write_permission(&self) -> Result<()> {
        match self.ask_host(())? {
            Some(Answer::Yes) => Ok(()),
            _ => {
                Err(Error::new(ErrorCode::Aborted, "Stopped before writing anything.", Hint::RerunWhenReady))
            }
        }
    }
}

pub struct Reply {
    pub value: Value,
    pub attachment: Option<Attachment>,
}

pub enum Attachment {
    Bytes(Vec<u8>),
    /// The client stores `state`, so it survives a restart of the worker; `resource` doesn't.
    /// `size_hint` estimates the bytes of both for the host's garbage collector.
    Handle {
        state: Vec<u8>,
        resource: Option<Resource>,
        size_hint: usize,
    },
}

impl Reply {
    pub fn from_value(value: impl Serialize) -> Result<Reply> {
        Ok(Reply {
            value: serde_json::to_value(value).map_err(Error::from_internal_failure)?,
            attachment: None,
        })
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Reply {
        Reply { value: Value::Null, attachment: Some(Attachment::Bytes(bytes)) }
    }

    pub fn with_handle(self, state: &impl Serialize) -> Result<Reply> {
        self.attach_handle(state, None, 0)
    }

    pub fn with_resource(
        self,
        state: &impl Serialize,
        resource: impl Any + Send + Sync,
        resource_bytes: usize,
    ) -> Result<Reply> {
        self.attach_handle(state, Some(Arc::new(resource)), resource_bytes)
    }

    fn attach_handle(
        self,
        state: &impl Serialize,
        resource: Option<Resource>,
        resource_bytes: usize,
    ) -> Result<Reply> {
        let state = serde_json::to_vec(state).map_err(Error::from_internal_failure)?;
        let size_hint = state.len() + resource_bytes;
        Ok(Reply { attachment: Some(Attachment::Handle { state, resource, size_hint }), ..self })
    }
}
