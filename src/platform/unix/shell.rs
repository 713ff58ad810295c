//! POSIX shell quoting.

pub fn quote_shell_argument(argument: &[u8]) -> String {
    String::from_utf8_lossy(&shlex::bytes::try_quote(argument).unwrap_or_default()).into_owned()
}
