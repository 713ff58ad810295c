//! Quotes, parses and validates the paths in a patch.

use bstr::{BStr, BString, ByteSlice};
use gix_quote::ansi_c;

use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;

/// Rejects a path that escapes the project, or has a component that any file system resolves to `.git`.
pub fn validate_path(path: &BStr) -> Result<()> {
    let options = gix_validate::path::component::Options {
        protect_windows: false,
        protect_hfs: true,
        protect_ntfs: true,
    };
    let is_safe = |name: &[u8]| {
        !name.contains(&0) && gix_validate::path::component(name.as_bstr(), None, options).is_ok()
    };
    if path.split_str("/").all(is_safe) {
        return Ok(());
    }
    Err(create_unsafe_path_error(path, "is outside the project or inside .git"))
}

pub fn create_unsafe_path_error(path: &BStr, reason: &str) -> Error {
    let message = format!("The capsule names {path:?}, which {reason}.");
    Error::new(ErrorCode::Capsule, message, Hint::DistrustCapsule).with_paths(vec![path.to_string()])
}

pub fn quote_path(prefix: &str, path: &[u8]) -> BString {
    ansi_c::quote([prefix.as_bytes(), path].concat().as_bstr()).into_owned()
}

pub fn unquote_path(text: &[u8]) -> Option<BString> {
    // Git quotes control characters, so an unquoted one comes from line ending conversion.
    if !text.starts_with(b"\"") && text.iter().any(u8::is_ascii_control) {
        return None;
    }
    let (path, consumed_length) = ansi_c::undo(text.as_bstr()).ok()?;
    (consumed_length == text.len()).then(|| path.into_owned())
}

/// The path in `a/path b/path`. Both halves are equally long, which disambiguates names with spaces.
pub fn parse_header_path(names: &[u8]) -> Option<BString> {
    let (old, new) = names.split_at(names.len() / 2);
    let path = parse_prefixed_path(old)?;
    (parse_prefixed_path(new.strip_prefix(b" ")?)? == path).then_some(path)
}

/// Whether a `---` or `+++` line names `path`. Git ends it with a tab when the name has a space.
pub fn is_label_of(label: &[u8], path: Option<&BString>) -> bool {
    match path {
        Some(path) => parse_prefixed_path(label.strip_suffix(b"\t").unwrap_or(label)).as_ref() == Some(path),
        None => label == b"/dev/null",
    }
}

/// Unquotes `name` and removes its one-letter prefix, such as `a/`.
fn parse_prefixed_path(name: &[u8]) -> Option<BString> {
    match unquote_path(name)?.as_slice() {
        [b'a'..=b'z', b'/', path @ ..] => Some(path.into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_round_trips() {
        let path: Vec<u8> = (0..=u8::MAX).collect();
        assert_eq!(unquote_path(&quote_path("", &path)).unwrap(), path);
        assert_eq!(quote_path("a/", "é\t".as_bytes()), r#""a/\303\251\t""#);
    }

    #[test]
    fn malformed_quoting_is_rejected() {
        for text in ["\"", "\"a", "\"a\"b", "\"a\"\r", "a\r", r#""a\""#, r#""\q""#, r#""\38""#, r#""\400""#] {
            assert_eq!(unquote_path(text.as_bytes()), None, "{text:?}");
        }
    }
}
