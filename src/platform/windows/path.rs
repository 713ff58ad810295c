//! A Windows path is UTF-16, possibly with unpaired surrogates. Its bytes are the WTF-8 that `OsStr` uses.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::AsRawHandle;
use std::path::{Component, Path, PathBuf, Prefix};

use bstr::ByteSlice;
use windows_sys::Win32::Storage::FileSystem::GetFinalPathNameByHandleW;

pub const IS_CASE_INSENSITIVE: bool = true;
/// 32,767 UTF-16 units of up to three bytes each.
pub const MAX_PATH_BYTES: usize = 3 * MAX_PATH_UNITS;
pub const NULL_DEVICE: &str = r"\\.\NUL";
/// Git Bash sets `HOME` too, but other shells and the hosts don't.
pub const USER_HOME_VARIABLE: &str = "USERPROFILE";

const MAX_PATH_UNITS: usize = 32_767;
const MAX_NAME_UNITS: usize = 255;
/// Stands for bytes that aren't WTF-8. No file can have this name.
const INVALID_PATH: &str = "<invalid name>";

pub fn bytes_to_path(bytes: &[u8]) -> &Path {
    Path::new(decode_bytes(bytes).unwrap_or(INVALID_PATH.as_ref()))
}

pub fn path_to_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

fn decode_bytes(bytes: &[u8]) -> Option<&OsStr> {
    let mut rest = bytes;
    while let Err(error) = str::from_utf8(rest) {
        rest = match &rest[error.valid_up_to()..] {
            // A surrogate pair must be encoded as one code point.
            [0xed, 0xa0..=0xaf, _, 0xed, 0xb0..=0xbf, ..] => return None,
            [0xed, 0xa0..=0xbf, 0x80..=0xbf, rest @ ..] => rest,
            _ => return None,
        };
    }
    // SAFETY: `bytes` is well-formed WTF-8. A test checks that this is still the encoding of `OsStr`.
    Some(unsafe { OsStr::from_encoded_bytes_unchecked(bytes) })
}

/// The UTF-16 form of one path component. `None` if it is impossible, which includes every stream name.
pub(super) fn encode_name(name: &[u8]) -> Option<Vec<u16>> {
    let is_forbidden = |byte: &u8| *byte < b' ' || br#"\/:*?"<>|"#.contains(byte);
    let units: Vec<u16> = decode_bytes(name)?.encode_wide().collect();
    let is_valid = !matches!(name, b"" | b"." | b"..") && !name.iter().any(is_forbidden);
    (is_valid && units.len() <= MAX_NAME_UNITS).then_some(units)
}

pub(super) fn encode_new_name(name: &[u8]) -> io::Result<Vec<u16>> {
    encode_name(name)
        .ok_or_else(|| io::Error::new(ErrorKind::InvalidFilename, "Windows doesn't allow the name"))
}

pub fn is_possible_name(name: &[u8]) -> bool {
    encode_name(name).is_some()
}

pub fn is_reserved_name(name: &[u8]) -> bool {
    let stem = name.split_str(".").next().unwrap_or(name).trim_end_with(|character| character == ' ');
    let is_reserved_stem = match &stem.to_ascii_uppercase()[..] {
        b"CON" | b"PRN" | b"AUX" | b"NUL" | b"CONIN$" | b"CONOUT$" => true,
        [b'C', b'O', b'M', number @ ..] | [b'L', b'P', b'T', number @ ..] => {
            matches!(number, [b'1'..=b'9']) || ["¹", "²", "³"].map(str::as_bytes).contains(&number)
        }
        // The 8.3 aliases of `.git`.
        [b'G', b'I', b'T', b'~', b'1'..=b'9'] => stem == name,
        _ => false,
    };
    is_reserved_stem || name.ends_with(b".") || name.ends_with(b" ")
}

/// `std::fs` adds the prefix again where a long path needs it.
pub fn canonicalize_path(path: &Path) -> io::Result<PathBuf> {
    let path = path.canonicalize()?;
    let mut components = path.components();
    let mut plain_path = match components.next() {
        Some(Component::Prefix(prefix)) => match prefix.kind() {
            Prefix::VerbatimDisk(letter) => PathBuf::from(format!("{}:", char::from(letter))),
            Prefix::VerbatimUNC(server, share) => {
                ["".as_ref(), "".as_ref(), server, share].join(r"\".as_ref()).into()
            }
            _ => return Ok(path),
        },
        _ => return Ok(path),
    };
    plain_path.extend(components);
    let needs_prefix = plain_path.iter().any(|name| is_reserved_name(name.as_encoded_bytes()));
    Ok(if needs_prefix { path } else { plain_path })
}

/// `path`, in a form whose last component is taken literally even if it is reserved.
pub(super) fn escape_reserved_name(path: &Path) -> io::Result<Cow<'_, Path>> {
    Ok(match path.parent().zip(path.file_name()) {
        Some((parent, name)) if is_reserved_name(name.as_encoded_bytes()) => {
            Path::new(".").join(parent).canonicalize()?.join(name).into()
        }
        _ => path.into(),
    })
}

/// The verbatim path of `file`, with long names. `volume_format` is a `VOLUME_NAME_*` constant.
pub(super) fn get_final_path(file: &File, volume_format: u32) -> io::Result<PathBuf> {
    let mut buffer = vec![0; MAX_PATH_UNITS + 1];
    // SAFETY: the length is that of `buffer`.
    let length = unsafe {
        GetFinalPathNameByHandleW(
            file.as_raw_handle(),
            buffer.as_mut_ptr(),
            buffer.len() as u32,
            volume_format,
        )
    };
    let units = buffer.get(..length as usize).filter(|units| !units.is_empty());
    units.map(|units| OsString::from_wide(units).into()).ok_or_else(io::Error::last_os_error)
}

/// Commands are shown for PowerShell. Double quotes work in cmd too, but PowerShell expands `$` in them.
pub fn quote_shell_argument(argument: &[u8]) -> String {
    let text = argument.to_str_lossy();
    let is_plain = |character: char| character.is_alphanumeric() || r"-_./\:".contains(character);
    let is_single_quote = |character| matches!(character, '\'' | '\u{2018}'..='\u{201b}');
    if !text.is_empty() && text.chars().all(is_plain) {
        text.into_owned()
    } else if !text.contains(|character| matches!(character, '"' | '$' | '`' | '%' | '\u{201c}'..='\u{201e}'))
        && !text.ends_with('\\')
    {
        format!("\"{text}\"")
    } else {
        let escape = |character| std::iter::repeat_n(character, 1 + usize::from(is_single_quote(character)));
        format!("'{}'", text.chars().flat_map(escape).collect::<String>())
    }
}
