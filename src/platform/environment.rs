//! The process's environment variables and arguments.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::os;

/// The environment variable that names the user's home directory.
pub const USER_HOME_VARIABLE: &str = os::USER_HOME_VARIABLE;

/// Read on first use. Inside Node, that must be on the JavaScript thread, which may call `setenv`.
pub static ENVIRONMENT_PATHS: LazyLock<EnvironmentPaths> = LazyLock::new(|| {
    let home = env::home_dir();
    let xdg_config_home = env::var_os("XDG_CONFIG_HOME").filter(|value| !value.is_empty());
    let config = xdg_config_home.map(PathBuf::from).or_else(|| Some(home.as_ref()?.join(".config")));
    let working_directory = env::var_os("PWD").map(Into::into);
    EnvironmentPaths { home, config, working_directory, temporary: env::temp_dir() }
});

pub struct EnvironmentPaths {
    pub home: Option<PathBuf>,
    /// `XDG_CONFIG_HOME`, or its default.
    pub config: Option<PathBuf>,
    /// `PWD`, which is still set after the working directory is deleted.
    pub working_directory: Option<PathBuf>,
    pub temporary: PathBuf,
}

/// The process's arguments as the OS passed them. Unlike `env::args_os`, this works in a shared library.
pub fn get_raw_arguments() -> Vec<OsString> {
    os::get_raw_arguments()
}
