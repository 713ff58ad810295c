//! Directories whose ACL admits only their user.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::ptr;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Storage::FileSystem::FILE_LIST_DIRECTORY;

use super::directory::{build_directory_request, open_directory};
use super::handle::{OpenRequest, check_result};
use super::path::encode_new_name;
use super::permissions::read_user_sid;

pub fn create_private_directory(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let path = std::path::absolute(path)?;
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::NotFound)?;
    create_private_directory(parent)?;
    let (parent, name) = (open_directory(parent)?, encode_new_name(name.as_encoded_bytes())?);
    // Full access for the user and the system, which descendants inherit. Nothing is inherited from `parent`.
    let definition = format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)\0", read_user_sid()?);
    let definition: Vec<u16> = definition.encode_utf16().collect();
    let mut security_descriptor = ptr::null_mut();
    // SAFETY: `definition` is terminated. The descriptor is freed after its last use.
    let result = unsafe {
        check_result(ConvertStringSecurityDescriptorToSecurityDescriptorW(
            definition.as_ptr(),
            SDDL_REVISION_1,
            &mut security_descriptor,
            ptr::null_mut(),
        ))?;
        let result = OpenRequest { security_descriptor, ..build_directory_request(FILE_LIST_DIRECTORY) }
            .open_relative(&parent, &name);
        LocalFree(security_descriptor);
        result
    };
    result.map(drop).or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
}
