//! The objects that a preview or a plan has produced and that aren't in the store.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use bstr::BString;
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::base::error::{Error, ErrorCode, IoResultExt, Result};
use crate::base::hint::Hint;
use crate::model::{ObjectKind, ObjectWriter, Oid, repo_path};
use crate::platform::{Directory, bytes_to_path};

#[derive(Clone)]
pub enum OverlayObject {
    Bytes(ObjectKind, Arc<[u8]>),
    File(ScannedFile),
    /// The chunks are read from `file`.
    ChunkedFile {
        chunk_list: Arc<[u8]>,
        file: ScannedFile,
    },
}

/// A project file that is read on demand, so that a preview doesn't buffer every changed file.
#[derive(Clone)]
pub struct ScannedFile {
    pub path: BString,
    /// The number of bytes that were hashed.
    pub size: u64,
}

impl ScannedFile {
    /// The error for a file whose content no longer matches its id.
    pub fn create_modified_error(&self) -> Error {
        let path = repo_path::to_display_string(&self.path);
        let message = format!("{path} was modified after it was scanned.");
        Error::new(ErrorCode::PlanChanged, message, Hint::RerunCommand).with_paths(vec![path])
    }
}

pub struct Overlay {
    project_root: PathBuf,
    objects: Mutex<HashMap<Oid, OverlayObject>>,
}

impl Overlay {
    pub fn new(project_root: PathBuf) -> Overlay {
        Overlay { project_root, objects: Mutex::default() }
    }

    pub fn get_object(&self, id: Oid) -> Option<OverlayObject> {
        self.objects.lock().get(&id).cloned()
    }

    pub fn contains_object(&self, id: Oid) -> bool {
        self.objects.lock().contains_key(&id)
    }

    pub fn insert_bytes(&self, id: Oid, kind: ObjectKind, bytes: &[u8]) {
        let object = OverlayObject::Bytes(kind, bytes.into());
        self.objects.lock().insert(id, object);
    }

    /// Keeps an existing entry for `id`.
    pub fn insert_file(&self, id: Oid, path: &[u8], size: u64) {
        let create_object = || OverlayObject::File(ScannedFile { path: path.into(), size });
        self.objects.lock().entry(id).or_insert_with(create_object);
    }

    /// Keeps an existing entry for `id`.
    pub fn insert_chunked_file(&self, id: Oid, chunk_list: &[u8], path: &[u8], size: u64) {
        let file = ScannedFile { path: path.into(), size };
        let create_object = || OverlayObject::ChunkedFile { chunk_list: chunk_list.into(), file };
        self.objects.lock().entry(id).or_insert_with(create_object);
    }

    /// Opens the first `file.size` bytes, which tolerates appends. The caller verifies the hash.
    pub fn open_file(&self, file: &ScannedFile) -> Result<io::Take<File>> {
        let (parent, name) = repo_path::split_parent(&file.path);
        Directory::open(&self.project_root)
            .and_then(|root| root.open_relative(parent)?.open_file(name))
            .map(|opened| opened.take(file.size))
            .with_io_context("read", bytes_to_path(&file.path))
    }

    /// Reads `file` into memory and verifies it against `id`.
    pub fn read_file(&self, id: Oid, file: &ScannedFile) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_file(file)?.read_to_end(&mut bytes).with_io_context("read", bytes_to_path(&file.path))?;
        let is_unmodified = Oid::from_content(ObjectKind::Blob, &bytes) == id;
        if is_unmodified { Ok(bytes) } else { Err(file.create_modified_error()) }
    }

    /// Writes the in-memory objects to `writer`. Scanned files are omitted.
    pub fn copy_to(&self, writer: &dyn ObjectWriter) -> Result<()> {
        let objects = self.objects.lock().clone();
        write_in_memory_objects(objects, writer)
    }

    /// Like `copy_to`, and empties the overlay.
    pub fn drain_to(&self, writer: &dyn ObjectWriter) -> Result<()> {
        let objects = std::mem::take(&mut *self.objects.lock());
        write_in_memory_objects(objects, writer)
    }
}

fn write_in_memory_objects(objects: HashMap<Oid, OverlayObject>, writer: &dyn ObjectWriter) -> Result<()> {
    objects.into_iter().try_for_each(|(id, object)| match object {
        OverlayObject::Bytes(kind, bytes) => writer.write_object(kind, id, &bytes),
        OverlayObject::File(_) | OverlayObject::ChunkedFile { .. } => Ok(()),
    })
}
