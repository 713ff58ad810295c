//! Finds the blobs over `CHUNKING_THRESHOLD_BYTES` that format 1 stored whole. A file that equals one keeps the
//! blob's id instead of being chunked, so that equal content always has one id.

use std::fs;
use std::path::PathBuf;

use super::database::{LargeBlobList, ObjectDatabase, open_pack_if_present};
use crate::base::error::Result;
use crate::model::Oid;
use crate::model::chunk_list::CHUNKING_THRESHOLD_BYTES;
use crate::platform::write_atomically;
use crate::store::layout::LARGE_BLOBS_FILE;

impl ObjectDatabase {
    fn get_large_blobs_path(&self) -> PathBuf {
        self.directory.with_file_name(LARGE_BLOBS_FILE)
    }

    fn get_large_blobs(&self) -> Result<&LargeBlobList> {
        if let Some(blobs) = self.large_blobs.get() {
            return Ok(blobs);
        }
        let json = fs::read(self.get_large_blobs_path()).unwrap_or_default();
        let blobs = serde_json::from_slice(&json).or_else(|_| self.scan_for_large_blobs())?;
        Ok(self.large_blobs.get_or_init(|| blobs))
    }

    fn scan_for_large_blobs(&self) -> Result<LargeBlobList> {
        let mut blobs = Vec::new();
        for listed_pack in self.reload_packs()?.iter() {
            // Opened again, so that its pages are unmapped before the next pack is read.
            let Some(pack) = open_pack_if_present(&listed_pack.path)? else { continue };
            let sizes =
                pack.iter_ids().filter_map(|id| Some((pack.get_object_size(pack.find_offset(id)?)?, id)));
            blobs.extend(sizes.filter(|(size, _)| *size > CHUNKING_THRESHOLD_BYTES));
        }
        blobs.sort_unstable();
        blobs.dedup();
        Ok(blobs)
    }

    /// The intact blobs of exactly `size` bytes.
    pub(super) fn find_large_blobs(&self, size: u64) -> Result<Vec<Oid>> {
        let mut ids = Vec::new();
        for &(_, id) in self.get_large_blobs()?.iter().filter(|(blob_size, _)| *blob_size == size) {
            ids.extend(self.is_object_intact(id)?.then_some(id));
        }
        Ok(ids)
    }

    /// Creates `LARGE_BLOBS_FILE`. That spares later processes the scan, and makes the next transaction
    /// upgrade the store's format.
    pub(super) fn enable_chunked_content(&self) -> Result<()> {
        let path = self.get_large_blobs_path();
        if path.exists() {
            return Ok(());
        }
        let json = serde_json::to_vec(self.get_large_blobs()?).expect("LargeBlobList serializes infallibly");
        write_atomically(&path, &json)
    }
}
