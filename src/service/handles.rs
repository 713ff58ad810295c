//! The state behind handles. The client stores it, so projects and plans outlive a worker process.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::context::Context;
use crate::base::error::Result;
use crate::model::repo_path::RepoPathBuf;
use crate::plan::PlanConfirmation;
use crate::platform::{bytes_to_path, path_to_bytes};
use crate::project::{Project, ProjectOptions};

#[derive(Clone, Serialize, Deserialize)]
pub struct ProjectHandle {
    /// From `Project::to_paths`.
    paths: [RepoPathBuf; 3],
    rewind_home: Option<RepoPathBuf>,
    user_home: Option<RepoPathBuf>,
    /// Serialised, because `Some(Value::Null)` would deserialise as `None`.
    config_json: Option<String>,
}

/// A plan that can be applied.
#[derive(Serialize, Deserialize)]
pub struct PlanHandle {
    pub project: ProjectHandle,
    pub confirmation: PlanConfirmation,
}

fn encode_path(path: &Path) -> RepoPathBuf {
    path_to_bytes(path).into()
}

fn decode_path(path: &RepoPathBuf) -> PathBuf {
    bytes_to_path(path).into()
}

impl ProjectHandle {
    /// `options` are those that `project` was opened with.
    pub fn new(project: &Project, options: &ProjectOptions) -> Self {
        ProjectHandle {
            paths: project.to_paths().map(|path| encode_path(&path)),
            rewind_home: options.home.as_deref().map(encode_path),
            user_home: options.user_home.as_deref().map(encode_path),
            config_json: options.config.as_ref().map(ToString::to_string),
        }
    }

    pub fn get_options(&self, context: &Context) -> ProjectOptions {
        let homes = [&self.user_home, &self.rewind_home].map(|home| home.as_ref().map(decode_path));
        let config = self.config_json.as_ref().and_then(|json| serde_json::from_str(json).ok());
        ProjectOptions { config, ..context.create_options(homes) }
    }

    pub fn get_project(&self, context: &Context) -> Project {
        Project::from_paths(self.paths.each_ref().map(decode_path), self.get_options(context))
    }

    /// The directory that the project was opened in.
    pub fn get_directory(&self) -> &Path {
        let [_, directory, _] = &self.paths;
        bytes_to_path(directory)
    }
}

impl Context<'_> {
    /// For a request whose handle is a [`ProjectHandle`].
    pub fn get_project(&self) -> Result<Project> {
        Ok(self.parse_handle::<ProjectHandle>()?.get_project(self))
    }
}
