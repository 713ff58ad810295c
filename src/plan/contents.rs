//! Gives renderers the contents and exact paths of a report's changes.

use std::sync::Arc;

use bstr::BString;

use crate::api::{Change, Entry};
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::model::Oid;
use crate::store::ObjectDatabase;
use crate::store::objects::content::MAX_PATCH_CONTENT_BYTES;

/// Reads the blob of an `Entry`. Cheap to clone, `Send` and `Sync`.
#[derive(Clone)]
pub struct ContentReader {
    objects: Arc<ObjectDatabase>,
    operation: OperationContext,
}

impl ContentReader {
    /// Packs are opened on the first read, because a program may retain many plans.
    pub(crate) fn new(objects: &ObjectDatabase) -> ContentReader {
        ContentReader { objects: Arc::new(objects.clone_detached()), operation: OperationContext::default() }
    }

    /// Returns a reader that `operation` can cancel and whose packs are closed when it is dropped.
    pub fn with_operation(&self, operation: &OperationContext) -> ContentReader {
        ContentReader { objects: Arc::new(self.objects.clone_detached()), operation: operation.clone() }
    }

    /// A file's bytes or a symlink's target; empty for a directory.
    pub fn read_entry(&self, entry: &Entry) -> Result<Vec<u8>> {
        self.operation.check_cancelled()?;
        entry
            .id
            .as_ref()
            .and_then(Oid::parse)
            .map_or(Ok(Vec::new()), |id| self.objects.read_content(id, MAX_PATCH_CONTENT_BYTES))
    }

    pub fn get_size(&self, entry: &Entry) -> Result<u64> {
        entry.id.as_ref().and_then(Oid::parse).map_or(Ok(0), |id| self.objects.get_content_size(id))
    }
}

impl Change {
    /// The path's exact bytes.
    pub fn get_raw_path(&self) -> BString {
        let decoded_path = self.path_hex.as_ref().and_then(|text| hex::decode(text).ok());
        decoded_path.unwrap_or_else(|| self.path.clone().into()).into()
    }
}
