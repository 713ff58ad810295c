//! Why a script can't be parsed.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParseError {
    Syntax,
    /// The source exceeds a constant of the `limits` module.
    LimitExceeded,
    Panic,
}
