//! Converts a path as a shell spells it to an absolute path of this system.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use crate::shell::analysis::Dialect;

/// Rewrites `text` with `/` separators. Outside Windows, a drive is where WSL mounts it.
pub fn convert_path(text: &str, dialect: Dialect, is_windows: bool) -> Cow<'_, str> {
    if dialect == Dialect::Bash && !is_windows {
        return text.into();
    }
    let text = text.replace('\\', "/");
    let text = match text.strip_prefix("//?/") {
        Some(path) => path.strip_prefix("UNC/").map_or_else(|| path.into(), |share| format!("//{share}")),
        None => text,
    };
    let mounted = ["/cygdrive/", "/mnt/", "/"].iter().find_map(|prefix| text.strip_prefix(prefix));
    let (drive, suffix) = match (text.as_bytes(), mounted.map(str::as_bytes)) {
        ([drive, b':'] | [drive, b':', b'/', ..], _) if drive.is_ascii_alphabetic() => (*drive, &text[2..]),
        (_, Some(path @ ([drive] | [drive, b'/', ..])))
            if dialect == Dialect::Bash && drive.is_ascii_alphabetic() =>
        {
            (*drive, &text[text.len() - path.len() + 1..])
        }
        _ => return text.into(),
    };
    let suffix = if suffix.is_empty() { "/" } else { suffix };
    if is_windows {
        format!("{}:{suffix}", drive.to_ascii_uppercase() as char).into()
    } else {
        format!("/mnt/{}{suffix}", drive.to_ascii_lowercase() as char).into()
    }
}

/// Removes `.` and `..`. If `is_physical`, the parent of a symlink is its destination's, as in a system call.
pub fn normalize_path(path: &Path, is_physical: bool) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            if is_physical && normalized.is_symlink() {
                normalized = normalized.canonicalize().unwrap_or(normalized);
            }
            normalized.pop();
        } else if component != Component::CurDir {
            normalized.push(component);
        }
    }
    normalized
}

/// Whether writing to `text` changes no file.
pub fn is_null_device(text: &str, dialect: Dialect) -> bool {
    matches!(text, "/dev/null" | "/dev/stdout" | "/dev/stderr" | "/dev/tty" | "/dev/fd/1" | "/dev/fd/2")
        || dialect != Dialect::Bash
            && ["nul", "nul:", "con"].iter().any(|name| text.eq_ignore_ascii_case(name))
}

pub fn is_separator(character: char, dialect: Dialect) -> bool {
    character == '/' || character == '\\' && (cfg!(windows) || dialect != Dialect::Bash)
}
