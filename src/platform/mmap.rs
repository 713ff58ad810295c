//! Read-only access to a whole file as a byte slice.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;

use memmap2::Mmap;

/// Up to this size, reading a file is cheaper than mapping it.
const MAX_BUFFERED_BYTES: u64 = 32 << 10;

/// Only for rewind's own files, which are replaced or appended to but never truncated. Accessing a mapped
/// page beyond the end of a truncated file kills the process.
pub struct MappedFile(Backing);

enum Backing {
    Buffer(Vec<u8>),
    Mapping(Mmap),
}

impl MappedFile {
    #[allow(unsafe_code)]
    pub fn open(path: &Path) -> io::Result<MappedFile> {
        let mut file = File::open(path)?;
        let size = file.metadata()?.len();
        if size > MAX_BUFFERED_BYTES {
            // SAFETY: rewind never truncates or overwrites these files, and their directory is owner-only.
            return Ok(MappedFile(Backing::Mapping(unsafe { Mmap::map(&file) }?)));
        }
        let mut bytes = vec![0; size as usize];
        file.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }

    /// Removes the mapped pages from this process's resident set. A later read maps them again.
    #[allow(unsafe_code)]
    pub fn release_pages(&self) {
        #[cfg(unix)]
        if let Backing::Mapping(mapping) = &self.0 {
            // SAFETY: the mapping is shared and read-only, so its bytes don't change.
            let _ = unsafe { mapping.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }
}

impl From<Vec<u8>> for MappedFile {
    fn from(bytes: Vec<u8>) -> Self {
        MappedFile(Backing::Buffer(bytes))
    }
}

impl Default for MappedFile {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.0 {
            Backing::Buffer(bytes) => bytes,
            Backing::Mapping(mapping) => mapping,
        }
    }
}
