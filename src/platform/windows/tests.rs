use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::windows::ffi::OsStringExt;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::thread;
use std::time::Duration;

use tempfile::TempDir;
use windows_sys::Win32::Storage::FileSystem::{FILE_ATTRIBUTE_DIRECTORY, FILE_SHARE_READ};
use windows_sys::Win32::System::SystemServices::{IO_REPARSE_TAG_CLOUD, IO_REPARSE_TAG_MOUNT_POINT};

use super::stat::classify_attributes;
use crate::platform::*;

fn create_directory(names: &[&str]) -> (TempDir, Directory) {
    let temp_directory = tempfile::tempdir().unwrap();
    let directory = Directory::open(temp_directory.path()).unwrap();
    for name in names {
        directory.create_file(name.as_bytes()).unwrap().write_all(name.as_bytes()).unwrap();
    }
    (temp_directory, directory)
}

/// Opens `path` as most Windows programs do: others may only read it.
fn open_without_sharing(path: &Path) -> File {
    OpenOptions::new().read(true).share_mode(FILE_SHARE_READ).open(path).unwrap()
}

#[test]
fn paths_convert_to_bytes_and_back() {
    let unpaired_surrogates = OsString::from_wide(&[0x61, 0xdc00, 0xd800, 0xe9]);
    assert_eq!(path_to_bytes(unpaired_surrogates.as_ref()), b"a\xed\xb0\x80\xed\xa0\x80\xc3\xa9");
    assert_eq!(bytes_to_path(path_to_bytes(unpaired_surrogates.as_ref())), unpaired_surrogates);
    for invalid_bytes in [&b"caf\xe9"[..], b"\xed\xa0\x80\xed\xb0\x80", b"\xed\xa0"] {
        assert!(!is_possible_name(invalid_bytes) && !bytes_to_path(invalid_bytes).exists());
    }
    assert_eq!(to_slash_path(Path::new(r"C:\a b\c/d")), "C:/a b/c/d");
    let path = canonicalize_path(std::env::temp_dir()).unwrap();
    assert!(path.is_absolute() && path.is_dir() && path_to_bytes(&path)[1] == b':');
}

#[test]
fn names_are_classified() {
    let long_name = "x".repeat(256);
    for name in [r"..\a", "C:a", ".git::$INDEX_ALLOCATION", "a?", "a*", "a|b", "a\n", "\"", "..", &long_name]
    {
        assert!(!is_possible_name(name.as_bytes()), "{name}");
    }
    for name in ["nul", "NUL .txt", "aux.c", "com1", "LPT²", ".git.", ".git ", "git~1"] {
        assert!(is_possible_name(name.as_bytes()) && is_reserved_name(name.as_bytes()), "{name}");
    }
    assert!(is_ordinary_path("null/com10/.nul/a~1/git~1.txt/語".as_bytes()));
}

#[test]
fn only_name_surrogates_are_links() {
    let classify_directory = |tag| classify_attributes(FILE_ATTRIBUTE_DIRECTORY, tag);
    assert_eq!(classify_directory(IO_REPARSE_TAG_MOUNT_POINT), FileType::Symlink);
    assert_eq!(classify_directory(IO_REPARSE_TAG_CLOUD), FileType::Directory);
    // A symlink of WSL.
    assert_eq!(classify_directory(0xa000_001d), FileType::Special);
}

#[test]
fn streams_and_aliases_are_not_entries() {
    let (_guard, directory) = create_directory(&["a long name.text", "b~1"]);
    assert_eq!(directory.create_file(b"b~1:stream").unwrap_err().kind(), ErrorKind::InvalidFilename);
    for alias in ["ALONGN~1.TEX", "b~1::$DATA", r"..\b~1"] {
        assert_eq!(directory.stat_entry(alias.as_bytes()).unwrap_err().kind(), ErrorKind::NotFound);
    }
    assert_eq!(directory.stat_entry(b"B~1").unwrap().size, 3);
}

#[test]
fn sharing_violation_is_retried_then_reported() {
    let (temp_directory, directory) = create_directory(&["a"]);
    let holder = open_without_sharing(&temp_directory.path().join("a"));
    assert_eq!(directory.find_rename_obstacle(b"a"), Some(RenameObstacle::InUse));
    assert_eq!(directory.rename_entry(b"a", &directory, b"b").unwrap_err().kind(), ErrorKind::ResourceBusy);
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(20));
        drop(holder);
    });
    directory.rename_entry(b"a", &directory, b"b").unwrap();
    assert_eq!(directory.list_names(9).unwrap(), ["b"]);
}

#[test]
fn read_only_file_is_synced_and_unlinked_without_changing_its_other_link() {
    let (temp_directory, directory) = create_directory(&["a"]);
    let [path, link_path] = ["a", "b"].map(|name| temp_directory.path().join(name));
    set_path_mode(&path, 0o400).unwrap();
    sync_path(&path).unwrap();
    fs::hard_link(&path, &link_path).unwrap();
    remove_file(&link_path).unwrap();
    assert_eq!(directory.stat_entry(b"a").unwrap().mode, 0o444);
    directory.remove_file(b"a").unwrap();
    assert_eq!(directory.list_names(9).unwrap().len(), 0);
}

#[test]
fn mapped_file_is_replaced_and_removed() {
    let (temp_directory, directory) = create_directory(&[]);
    let path = temp_directory.path().join("pack");
    let mappings = [1, 2].map(|byte| {
        write_atomically(&path, &vec![byte; 1 << 16]).unwrap();
        MappedFile::open(&path).unwrap()
    });
    remove_file(&path).unwrap();
    assert!(!path.exists());
    assert_eq!([mappings[0][9], mappings[1][9]], [1, 2]);
    drop(mappings);
    assert_eq!(directory.list_names(9).unwrap().len(), 0);
}

#[test]
fn locked_append_only_file_is_read_and_truncated() {
    let (temp_directory, _) = create_directory(&["abc"]);
    let path = temp_directory.path().join("abc");
    let file = OpenOptions::new().read(true).append(true).open(&path).unwrap();
    let lock = FileLock::acquire(file, &path, || Ok(())).unwrap();
    truncate_file(lock.as_file(), 2).unwrap();
    assert!(FileLock::is_held(&path) && has_writer(&File::open(&path).unwrap()));
    assert_eq!(fs::read(&path).unwrap(), b"ab");
}

#[test]
fn shell_arguments_stay_text() {
    let quoted = [r"C:\a", "a b", "$x's", ""].map(|text| quote_shell_argument(text.as_bytes()));
    assert_eq!(quoted, [r"C:\a", "\"a b\"", "'$x''s'", "\"\""]);
}
