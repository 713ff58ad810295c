//! The paths that an installation depends on.

use std::path::{Path, PathBuf};

use super::hook_shell::HookShell;
use super::json;
use crate::base::error::{Error, ErrorCode, IoResultExt, Result};
use crate::base::hint::Hint;
use crate::platform::canonicalize_path;
use crate::project::ProjectOptions;

pub const PACKAGE_NAME: &str = "file-rewind";

pub struct InstallEnvironment {
    /// rewind's home, as an absolute path.
    pub home: PathBuf,
    pub user_home: PathBuf,
    /// The project whose host settings are diagnosed in addition to the user's.
    pub project_root: Option<PathBuf>,
    /// Locates the settings of a host that is installed per project.
    pub working_directory: PathBuf,
    pub hook_shell: HookShell,
    executable: Option<PathBuf>,
}

impl InstallEnvironment {
    pub fn new(options: &ProjectOptions) -> Result<InstallEnvironment> {
        let home = options.resolve_home()?;
        let user_home = options.user_home.clone().ok_or_else(|| {
            Error::new(ErrorCode::Settings, "Your home directory is unknown.", Hint::SetHome)
        })?;
        // Collecting the components drops a trailing slash, which would change the hook command's text.
        let home = std::path::absolute(&home).with_io_context("find", home)?.components().collect();
        let working_directory = options.working_directory.clone().unwrap_or_else(|| ".".into());
        let executable = options.executable.clone();
        Ok(InstallEnvironment {
            home,
            user_home,
            project_root: None,
            working_directory,
            hook_shell: HookShell::NATIVE,
            executable,
        })
    }

    pub fn with_project_root(self, project_root: Option<&Path>) -> InstallEnvironment {
        InstallEnvironment { project_root: project_root.map(Into::into), ..self }
    }

    /// The value of the environment variable `variable`, or else `default_path` relative to `user_home`.
    pub fn resolve_directory(&self, variable: Option<&str>, default_path: &str) -> PathBuf {
        variable.and_then(get_env_path).unwrap_or_else(|| self.user_home.join(default_path))
    }

    pub fn get_executable(&self) -> Result<&Path> {
        self.executable.as_deref().ok_or_else(|| {
            Error::new(ErrorCode::NotFound, "rewind's native executable is missing.", Hint::ReinstallRewind)
        })
    }

    /// The npm package's directory. The executable is in that package, or in a sibling platform package.
    pub fn find_package_directory(&self) -> Result<PathBuf> {
        let executable = self.get_executable()?;
        let executable = canonicalize_path(executable).with_io_context("find", executable)?;
        let mut candidates = executable
            .ancestors()
            .skip(1)
            .flat_map(|ancestor| [ancestor.into(), ancestor.join(PACKAGE_NAME)]);
        candidates.find(|directory| is_package_directory(directory)).ok_or_else(|| {
            let path = executable.display();
            let message =
                format!("{path} isn't part of the {PACKAGE_NAME} package, which contains the plugins.");
            Error::new(ErrorCode::NotFound, message, Hint::UseNpmCommand)
        })
    }
}

pub fn is_package_directory(directory: &Path) -> bool {
    json::read_or_null(&directory.join("package.json"))["name"] == PACKAGE_NAME
}

/// The value of the environment variable `variable`. An empty value counts as unset.
pub fn get_env_path(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
