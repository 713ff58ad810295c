//! Quoting for the OS's command shell.

use super::os;

/// Quotes `argument`, if it needs quoting, for a command that is shown to the user.
pub fn quote_shell_argument(argument: &[u8]) -> String {
    os::quote_shell_argument(argument)
}
