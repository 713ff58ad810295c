//! Symlinks and junctions. A stored target has `/` as its separator, and encodes the kind of link: that of a
//! junction starts with `JUNCTION_PREFIX`, and that of a directory symlink ends with `/`.

use std::fs::{self, File};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::fs::{symlink_dir, symlink_file};
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::LazyLock;

use bstr::ByteSlice;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_DIRECTORY, FILE_GENERIC_WRITE, VOLUME_NAME_DOS,
};
use windows_sys::Win32::System::IO::DeviceIoControl;
use windows_sys::Win32::System::Ioctl::FSCTL_SET_REPARSE_POINT;
use windows_sys::Win32::System::SystemServices::IO_REPARSE_TAG_MOUNT_POINT;

use super::directory::{build_directory_request, open_directory, open_entry, remove_directory_at};
use super::handle::{OpenRequest, check_result, get_attributes};
use super::path::{bytes_to_path, encode_new_name, get_final_path, path_to_bytes};
use super::stat::get_reparse_tag;

const JUNCTION_PREFIX: &[u8] = b"junction:";
const VERBATIM_PREFIX: &[u8] = br"\\?\";

pub fn read_symlink_at(parent: &File, name: &[u8]) -> io::Result<Vec<u8>> {
    let link = open_entry(parent, name, OpenRequest::new(0))?;
    let target = fs::read_link(get_entry_path(parent, name)?)?;
    let target = path_to_bytes(&target).replace(r"\", "/");
    Ok(if get_reparse_tag(&link)? == IO_REPARSE_TAG_MOUNT_POINT {
        [JUNCTION_PREFIX, &target].concat()
    } else if get_attributes(&link)? & FILE_ATTRIBUTE_DIRECTORY != 0 {
        [&target, &b"/"[..]].concat()
    } else {
        target
    })
}

pub fn create_symlink_at(parent: &File, name: &[u8], target: &[u8]) -> io::Result<()> {
    let (path, target) = (get_entry_path(parent, name)?, target.replace("/", r"\"));
    match (target.strip_prefix(JUNCTION_PREFIX), target.strip_suffix(br"\")) {
        (Some(target), _) => create_junction(parent, name, target),
        (None, Some(target)) => symlink_dir(bytes_to_path(target), path),
        (None, None) => symlink_file(bytes_to_path(&target), path),
    }
}

/// A link to a directory is a junction, which needs no privilege.
pub fn create_symlink(target: &Path, path: &Path) -> io::Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let absolute_target = std::path::absolute(parent.join(target))?;
    match absolute_target.is_dir() {
        true => create_junction(
            &open_directory(parent)?,
            name.as_encoded_bytes(),
            path_to_bytes(&absolute_target),
        ),
        false => symlink_file(target, path),
    }
}

pub fn can_create_symlink(target: &[u8]) -> bool {
    static HAS_PRIVILEGE: LazyLock<bool> = LazyLock::new(|| {
        tempfile::tempdir().is_ok_and(|directory| {
            let path = directory.path().join("link");
            // Wine reports success, and creates nothing.
            symlink_file("target", &path).is_ok() && path.is_symlink()
        })
    });
    target.starts_with(JUNCTION_PREFIX) || *HAS_PRIVILEGE
}

fn get_entry_path(parent: &File, name: &[u8]) -> io::Result<PathBuf> {
    encode_new_name(name)?;
    Ok(get_final_path(parent, VOLUME_NAME_DOS)?.join(bytes_to_path(name)))
}

/// `std`'s `junction_point` is unstable. The layout is that of `REPARSE_DATA_BUFFER`.
fn create_junction(parent: &File, name: &[u8], target: &[u8]) -> io::Result<()> {
    let encode_path =
        |path: &[u8]| bytes_to_path(path).as_os_str().encode_wide().chain([0]).collect::<Vec<_>>();
    let target = target.strip_prefix(VERBATIM_PREFIX).unwrap_or(target);
    let (substitute_name, print_name) = (encode_path(&[br"\??\", target].concat()), encode_path(target));
    let (substitute_size, print_size) = (size_of_val(&substitute_name[..]), size_of_val(&print_name[..]));
    // The data's size, a reserved field, then the offset and size of each name without its terminator.
    let header =
        [8 + substitute_size + print_size, 0, 0, substitute_size - 2, substitute_size, print_size - 2];
    let header: Result<Vec<u16>, _> = header.into_iter().map(u16::try_from).collect();
    let units = [header.map_err(|_| io::ErrorKind::InvalidFilename)?, substitute_name, print_name].concat();
    let buffer: Vec<u8> = IO_REPARSE_TAG_MOUNT_POINT
        .to_le_bytes()
        .into_iter()
        .chain(units.into_iter().flat_map(u16::to_le_bytes))
        .collect();

    let directory =
        build_directory_request(FILE_GENERIC_WRITE).open_relative(parent, &encode_new_name(name)?)?;
    // SAFETY: the size is that of `buffer`, there is no output buffer, and the call is synchronous.
    let result = check_result(unsafe {
        DeviceIoControl(
            directory.as_raw_handle(),
            FSCTL_SET_REPARSE_POINT,
            buffer.as_ptr().cast(),
            buffer.len() as u32,
            ptr::null_mut(),
            0,
            &mut 0,
            ptr::null_mut(),
        )
    });
    drop(directory);
    result.inspect_err(|_| drop(remove_directory_at(parent, name)))
}
