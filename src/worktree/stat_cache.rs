//! The stat cache: one checksummed record per directory, pointing at its subdirectories' records.
//!
//! The file is mapped and only ever appended to, so an idle scan writes nothing and a change writes
//! only its directory and that directory's ancestors. A record that fails its checksum is a cache miss.

use std::borrow::Cow;
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::coverage::CoverageDecision;
use super::hints::WatchToken;
use super::tracked::GitLink;
use super::trust::{NO_FINGERPRINT, Recheck};
use crate::base::error::{IoResultExt, Result};
use crate::base::operation::OperationContext;
use crate::model::{Node, Oid, SkippedEntry};
use crate::platform::{MappedFile, persist_unsynced, write_temp_file};
use crate::store::StoreTransaction;
use crate::store::objects::fingerprint::PackSetFingerprint;
use crate::store::objects::verification::VerifiedPackSet;

pub const MAGIC: &[u8; 8] = b"rwcache3";
/// The file is rewritten when its size exceeds twice that of its live records by `SLACK_BYTES`.
const SLACK_BYTES: u64 = 256 << 10;
/// The size of an entry without its name, and without the totals of a directory.
const ENTRY_BYTES: usize = 34;
/// The size of a directory header without its `GitLink`.
const HEADER_BYTES: usize = 48 + TOTALS_BYTES;
const TOTALS_BYTES: usize = 17;
/// The size and the checksum that precede a record.
const FRAME_PREFIX_BYTES: usize = 8;
/// An offset at which no record starts, because `MAGIC` does.
pub(super) const NO_RECORD: u64 = 0;

// The low `TAG_BITS` of an entry's first byte. The others are 0, or 1 plus the code of `skip_reason`.
const TAG_BITS: u8 = 3;
const FILE_TAG: u8 = 0;
const LINK_TAG: u8 = 1;
const DIRECTORY_TAG: u8 = 2;
const SKIPPED_FILE_TAG: u8 = 3;
const SKIPPED_DIRECTORY_TAG: u8 = 4;
const CHUNKED_FILE_TAG: u8 = 5;

/// A child of a directory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CacheEntry<'a> {
    pub name: Cow<'a, [u8]>,
    /// `None` for an entry that hasn't been visited, or no longer exists.
    pub node: Option<Node>,
    /// For a file or symlink, the stat fingerprint for which `node` is valid, or `NO_FINGERPRINT`.
    pub file_fingerprint: u64,
    /// For a directory, the offset of its record, or `NO_RECORD`.
    pub record_offset: u64,
    /// Set for a file that was read within the writeback window, where a writable mapping can't be ruled out.
    pub recheck: Recheck,
    /// Set for a file that may be written through another hard link or a mapping, which causes no event.
    pub has_silent_writers: bool,
    pub decision: CoverageDecision,
    /// For a directory, a copy of its record's totals, so that a hinted scan needn't read that record.
    pub totals: Totals,
}

impl CacheEntry<'_> {
    /// Sets `node`, and discards the fingerprint or record of the previous node.
    pub(super) fn reset_node(&mut self, node: Option<Node>) {
        (self.node, self.file_fingerprint, self.record_offset) = (node, NO_FINGERPRINT, NO_RECORD);
        (self.has_silent_writers, self.totals) = (false, Totals::default());
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub file_count: u64,
    /// The size of the subtree's records.
    pub record_bytes: u64,
    /// Whether the subtree has an entry that a hinted scan must always visit.
    pub has_volatile_entries: bool,
    /// Whether a decision in the subtree depends on the enclosing repository's index.
    pub uses_index: bool,
}

impl Totals {
    fn write_to(self, output: &mut Vec<u8>) {
        output.extend(self.file_count.to_le_bytes());
        output.extend(self.record_bytes.to_le_bytes());
        output.push(u8::from(self.has_volatile_entries) | u8::from(self.uses_index) << 1);
    }
}

/// The part of a record that describes the directory itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DirectoryHeader {
    /// The fingerprint for which the cached names are complete, or `NO_FINGERPRINT`.
    pub listing_fingerprint: u64,
    /// The `DirectoryRules::hash` that the children's decisions came from, or 0.
    pub rules_hash: u64,
    /// The fingerprint of the Git index that the subtree's `is_tracked` came from, or `NO_FINGERPRINT`.
    pub index_fingerprint: u64,
    /// Set for a work tree whose `.git` is a file.
    pub git_link: Option<GitLink>,
    /// `UNKNOWN` if the scan stopped before it was finished.
    pub tree: Oid,
    pub mode: u16,
    pub totals: Totals,
}

#[derive(Default)]
pub struct StatCache {
    bytes: MappedFile,
    /// `NO_RECORD` in an empty cache.
    pub root_offset: u64,
    pub pack_fingerprint: PackSetFingerprint,
    pub watch_token: WatchToken,
}

struct RecordParser<'a>(&'a [u8]);

impl<'a> RecordParser<'a> {
    fn read_array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*head)
    }

    fn read_u16(&mut self) -> Option<u16> {
        self.read_array().map(u16::from_le_bytes)
    }

    fn read_u32(&mut self) -> Option<u32> {
        self.read_array().map(u32::from_le_bytes)
    }

    fn read_u64(&mut self) -> Option<u64> {
        self.read_array().map(u64::from_le_bytes)
    }

    fn read_totals(&mut self) -> Option<Totals> {
        let (file_count, record_bytes, [flags]) = (self.read_u64()?, self.read_u64()?, self.read_array()?);
        Some(Totals {
            file_count,
            record_bytes,
            has_volatile_entries: flags & 1 != 0,
            uses_index: flags & 2 != 0,
        })
    }

    fn read_header(&mut self) -> Option<DirectoryHeader> {
        let (listing_fingerprint, rules_hash, tree, mode) =
            (self.read_u64()?, self.read_u64()?, Oid::from_bytes(self.read_array()?), self.read_u16()?);
        let totals = self.read_totals()?;
        let index_fingerprint = self.read_u64()?;
        let git_link = match usize::from(self.read_u16()?) {
            0 => None,
            length => Some(GitLink {
                fingerprint: self.read_u64()?,
                git_directory: self.0.split_off(..length)?.into(),
            }),
        };
        Some(DirectoryHeader {
            listing_fingerprint,
            rules_hash,
            index_fingerprint,
            git_link,
            tree,
            mode,
            totals,
        })
    }

    fn read_entry(&mut self) -> Option<CacheEntry<'a>> {
        let [first_byte, flags] = self.read_array()?;
        let (tag, skip_code) = (first_byte & ((1 << TAG_BITS) - 1), usize::from(first_byte >> TAG_BITS));
        let (mode_or_reason, name_length) = (self.read_u16()?, self.read_u16()?);
        let (fingerprint_or_offset, payload) = (self.read_u64()?, self.read_array()?);
        let node = match tag {
            FILE_TAG => Node::File { id: Oid::from_bytes(payload), mode: mode_or_reason },
            CHUNKED_FILE_TAG => {
                Node::File { id: Oid::from_bytes(payload).to_chunked(), mode: mode_or_reason }
            }
            LINK_TAG => Node::Link(Oid::from_bytes(payload)),
            DIRECTORY_TAG => Node::Directory(Oid::from_bytes(payload)),
            _ => {
                let mut parser = RecordParser(&payload);
                Node::Skipped(SkippedEntry {
                    reason: SkippedEntry::REASONS.get(usize::from(mode_or_reason))?.0,
                    is_directory: tag == SKIPPED_DIRECTORY_TAG,
                    size: parser.read_u64()?,
                    mtime_ns: parser.read_u64()? as i64,
                })
            }
        };
        let (file_fingerprint, record_offset) = match tag {
            DIRECTORY_TAG => (NO_FINGERPRINT, fingerprint_or_offset),
            _ => (fingerprint_or_offset, NO_RECORD),
        };
        let skip_reason =
            if skip_code == 0 { None } else { Some(SkippedEntry::REASONS.get(skip_code - 1)?.0) };
        let has_flag = |bit: u8| flags >> bit & 1 != 0;
        let decision = CoverageDecision {
            skip_reason,
            is_ignored: has_flag(0),
            is_force_included: has_flag(1),
            has_marker: has_flag(2),
            is_tracked: has_flag(3),
            is_work_tree: has_flag(4),
        };
        let recheck = match (has_flag(5), has_flag(6)) {
            (true, _) => Recheck::Eager,
            (_, true) => Recheck::Deferred,
            _ => Recheck::Never,
        };
        let totals = if tag == DIRECTORY_TAG { self.read_totals()? } else { Totals::default() };
        let name = self.0.split_off(..usize::from(name_length))?.into();
        Some(CacheEntry {
            name,
            node: Some(node),
            file_fingerprint,
            record_offset,
            recheck,
            has_silent_writers: has_flag(7),
            decision,
            totals,
        })
    }
}

fn write_entry(output: &mut Vec<u8>, child: &CacheEntry, node: Node) {
    let (tag, mode_or_reason, payload) = match node {
        Node::File { id, mode } => (if id.is_chunked() { CHUNKED_FILE_TAG } else { FILE_TAG }, mode, id.0),
        Node::Link(id) => (LINK_TAG, 0, id.0),
        Node::Directory(id) => (DIRECTORY_TAG, 0, id.0),
        Node::Skipped(skipped) => {
            let mut payload = [0; 20];
            payload[..8].copy_from_slice(&skipped.size.to_le_bytes());
            payload[8..16].copy_from_slice(&skipped.mtime_ns.to_le_bytes());
            let tag = if skipped.is_directory { SKIPPED_DIRECTORY_TAG } else { SKIPPED_FILE_TAG };
            (tag, skipped.get_reason_code() as u16, payload)
        }
    };
    let fingerprint_or_offset =
        if tag == DIRECTORY_TAG { child.record_offset } else { child.file_fingerprint };
    let CoverageDecision { skip_reason, is_ignored, is_force_included, has_marker, is_tracked, is_work_tree } =
        child.decision;
    let skip_code =
        skip_reason.map_or(0, |reason| SkippedEntry::new(reason, false).get_reason_code() as u8 + 1);
    let (is_eager, is_deferred) = (child.recheck == Recheck::Eager, child.recheck == Recheck::Deferred);
    let flags = [
        is_ignored,
        is_force_included,
        has_marker,
        is_tracked,
        is_work_tree,
        is_eager,
        is_deferred,
        child.has_silent_writers,
    ];
    output.extend([
        tag | skip_code << TAG_BITS,
        flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u8::from(flag)),
    ]);
    output.extend(mode_or_reason.to_le_bytes());
    output.extend((child.name.len() as u16).to_le_bytes());
    output.extend(fingerprint_or_offset.to_le_bytes());
    output.extend(payload);
    if tag == DIRECTORY_TAG {
        child.totals.write_to(output);
    }
    output.extend_from_slice(&child.name);
}

/// Appends `body` with its size and checksum.
fn write_frame(output: &mut Vec<u8>, body: &[u8]) {
    output.extend((body.len() as u32).to_le_bytes());
    output.extend(crc32fast::hash(body).to_le_bytes());
    output.extend_from_slice(body);
}

fn read_frame(bytes: &[u8], offset: u64) -> Option<RecordParser<'_>> {
    let mut parser =
        RecordParser(bytes.get(usize::try_from(offset).ok().filter(|&offset| offset >= MAGIC.len())?..)?);
    let (size, checksum) = (parser.read_u32()?, parser.read_u32()?);
    parser.0.get(..size as usize).filter(|body| crc32fast::hash(body) == checksum).map(RecordParser)
}

impl StatCache {
    /// Returns an empty cache if the file at `path` is missing, unreadable or invalid.
    pub fn load_from_file(path: &Path) -> StatCache {
        MappedFile::open(path).ok().and_then(StatCache::parse).unwrap_or_default()
    }

    /// Verifies the store's packs, and returns an empty cache unless all that it references are intact.
    pub fn load_verified(
        transaction: &StoreTransaction,
        operation: &OperationContext,
    ) -> Result<(StatCache, VerifiedPackSet)> {
        let cache = StatCache::load_from_file(&transaction.store.get_cache_path());
        let verified = transaction.verify_pack_set(&cache.pack_fingerprint, operation)?;
        Ok((if verified.matches_fingerprint { cache } else { StatCache::default() }, verified))
    }

    pub fn parse(bytes: MappedFile) -> Option<StatCache> {
        let offset = u64::from_le_bytes(*bytes.strip_prefix(MAGIC)?.last_chunk()?);
        let mut trailer = read_frame(&bytes, offset)?;
        let (root_offset, boot_id) = (trailer.read_u64()?, trailer.read_u64()?);
        let watch_token = WatchToken { epoch: trailer.read_u64()?, sequence: trailer.read_u64()? };
        let packs = std::iter::from_fn(|| trailer.read_u64()).collect();
        Some(StatCache {
            bytes,
            root_offset,
            pack_fingerprint: PackSetFingerprint { boot_id, packs },
            watch_token,
        })
    }

    pub fn read_directory(&self, offset: u64) -> Option<(DirectoryHeader, Vec<CacheEntry<'_>>)> {
        let mut parser = read_frame(&self.bytes, offset)?;
        let header = parser.read_header()?;
        let mut children = Vec::with_capacity(parser.0.len() / (ENTRY_BYTES + 6));
        while !parser.0.is_empty() {
            children.push(parser.read_entry()?);
        }
        Some((header, children))
    }

    /// Removes the file's pages from this process's resident memory.
    pub fn release_pages(&self) {
        self.bytes.release_pages();
    }

    pub fn read_root_header(&self) -> Option<DirectoryHeader> {
        read_frame(&self.bytes, self.root_offset)?.read_header()
    }

    /// The objects that the cache references. A complete directory's tree stands for its contents.
    pub fn list_nodes(&self) -> Vec<Node> {
        let (mut nodes, mut offsets) = (Vec::new(), vec![self.root_offset]);
        while let Some(offset) = offsets.pop() {
            let Some((header, children)) = self.read_directory(offset) else { continue };
            if header.tree != Oid::UNKNOWN {
                nodes.push(Node::Directory(header.tree));
                continue;
            }
            for child in children {
                match child.node {
                    // A child's record precedes its parent's, so this check also prevents a cycle.
                    Some(Node::Directory(_)) if child.record_offset < offset => {
                        offsets.push(child.record_offset)
                    }
                    Some(node @ (Node::File { .. } | Node::Link(_))) => nodes.push(node),
                    _ => {}
                }
            }
        }
        nodes
    }

    /// Starts an update that appends to the file at `path`, or replaces it if most of it is dead records.
    pub(super) fn create_update(&self, path: PathBuf) -> CacheUpdate {
        let file_bytes = self.bytes.len() as u64;
        let is_full_rewrite = self
            .read_root_header()
            .is_none_or(|header| file_bytes > header.totals.record_bytes * 2 + SLACK_BYTES);
        self.begin_update(path, is_full_rewrite)
    }

    /// Records in the file at `path` that the cached objects are now in the packs of `pack_fingerprint`.
    pub fn save_pack_fingerprint(&self, path: PathBuf, pack_fingerprint: &PackSetFingerprint) -> Result<()> {
        if self.root_offset == NO_RECORD {
            return Ok(());
        }
        self.begin_update(path, false).commit_update(self.root_offset, pack_fingerprint)
    }

    fn begin_update(&self, path: PathBuf, is_full_rewrite: bool) -> CacheUpdate {
        let (start_offset, buffer) =
            if is_full_rewrite { (0, MAGIC.to_vec()) } else { (self.bytes.len() as u64, Vec::new()) };
        CacheUpdate {
            path,
            start_offset,
            buffer: Mutex::new(buffer),
            previous_root_offset: self.root_offset,
            previous_pack_fingerprint: self.pack_fingerprint.clone(),
            previous_watch_token: self.watch_token,
            watch_token: self.watch_token,
        }
    }
}

/// The records that a scan adds, buffered until `commit`.
pub struct CacheUpdate {
    path: PathBuf,
    /// The file offset at which `buffer` will be written.
    start_offset: u64,
    buffer: Mutex<Vec<u8>>,
    previous_root_offset: u64,
    previous_pack_fingerprint: PackSetFingerprint,
    previous_watch_token: WatchToken,
    /// A later scan only makes records newer, so the previous token stays valid.
    pub(super) watch_token: WatchToken,
}

impl CacheUpdate {
    /// When true, unchanged directories need new records too.
    pub fn is_full_rewrite(&self) -> bool {
        self.start_offset == 0
    }

    pub fn compute_record_bytes(children: &[CacheEntry]) -> u64 {
        let compute_entry_bytes = |child: &CacheEntry| {
            let totals_bytes = if matches!(child.node, Some(Node::Directory(_))) { TOTALS_BYTES } else { 0 };
            ENTRY_BYTES + totals_bytes + child.name.len()
        };
        (FRAME_PREFIX_BYTES + HEADER_BYTES + children.iter().map(compute_entry_bytes).sum::<usize>()) as u64
    }

    /// Returns the new record's offset.
    pub fn add_directory(&self, header: &DirectoryHeader, children: &[CacheEntry]) -> u64 {
        let mut body = Vec::with_capacity(CacheUpdate::compute_record_bytes(children) as usize);
        body.extend(header.listing_fingerprint.to_le_bytes());
        body.extend(header.rules_hash.to_le_bytes());
        body.extend(header.tree.0);
        body.extend(header.mode.to_le_bytes());
        header.totals.write_to(&mut body);
        body.extend(header.index_fingerprint.to_le_bytes());
        let git_link = header.git_link.as_ref().filter(|link| !link.git_directory.is_empty());
        body.extend(git_link.map_or(0, |link| link.git_directory.len() as u16).to_le_bytes());
        if let Some(link) = git_link {
            body.extend(link.fingerprint.to_le_bytes());
            body.extend_from_slice(&link.git_directory);
        }
        for child in children {
            if let Some(node) = child.node {
                write_entry(&mut body, child, node);
            }
        }
        let mut buffer = self.buffer.lock();
        let offset = self.start_offset + buffer.len() as u64;
        write_frame(&mut buffer, &body);
        offset
    }

    /// Requires that each object that the new records reference is in a pack of `pack_fingerprint`.
    pub fn commit_update(self, root_offset: u64, pack_fingerprint: &PackSetFingerprint) -> Result<()> {
        let (is_full_rewrite, path) = (self.is_full_rewrite(), &self.path);
        if !is_full_rewrite
            && root_offset == self.previous_root_offset
            && *pack_fingerprint == self.previous_pack_fingerprint
            && self.watch_token == self.previous_watch_token
        {
            return Ok(());
        }
        let mut buffer = self.buffer.into_inner();
        let offset = self.start_offset + buffer.len() as u64;
        let trailer: Vec<u8> =
            [root_offset, pack_fingerprint.boot_id, self.watch_token.epoch, self.watch_token.sequence]
                .iter()
                .chain(&pack_fingerprint.packs)
                .flat_map(|value| value.to_le_bytes())
                .collect();
        write_frame(&mut buffer, &trailer);
        buffer.extend(offset.to_le_bytes());
        if is_full_rewrite {
            return persist_unsynced(write_temp_file(path, &buffer)?, path);
        }
        OpenOptions::new()
            .append(true)
            .open(path)
            .and_then(|mut file| file.write_all(&buffer))
            .with_io_context("write", path)
    }
}
