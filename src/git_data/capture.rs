//! Captures every repository in the project for one checkpoint.

use std::path::Path;
use std::time::{Duration, Instant};

use bstr::BString;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::cache::{CacheFile, EntryCache, Summary};
use super::discover::{Repository, discover_repositories};
use super::exclusions::Exclusions;
use super::manifest::{GIT_FILES_DIRECTORY, MANIFEST_DIRECTORY, METADATA_DIRECTORY};
use super::mutable_files::MutableFileWalk;
use super::object_files::ObjectFileWalk;
use super::stored::list_repositories;
use super::transfer::{Transfer, TransferStatus};
use super::vault::Vault;
use super::walk::{NewObjectWriter, Walk};
use crate::base::error::{ErrorCode, IoResultExt, Result, catch_panic, ignore_not_found};
use crate::base::git_data_warning::GitDataWarning;
use crate::base::operation::OperationContext;
use crate::base::warning::Warning;
use crate::model::repo_path::{RepoPathBuf, split_parent, to_display_string};
use crate::model::snapshot::SourceId;
use crate::model::{DEFAULT_DIRECTORY_MODE, Node, Oid};
use crate::platform::{Directory, FileStat, bytes_to_path, get_time_ns, stat_path_no_follow};
use crate::store::{DiskReserve, ObjectDatabase, PackWriter, StoreTransaction};
use crate::worktree::coverage::Coverage;
use crate::worktree::read_file::snapshot_file;
use crate::worktree::trust::TrustPolicy;
use crate::worktree::{ScanResult, ScanTrigger};

/// The time that a hook spends adding object files to vaults.
const HOOK_TRANSFER_TIMEOUT: Duration = Duration::from_millis(250);
/// A repository that differs in every pass is given up after this many passes and `RETRY_TIMEOUT`.
const MIN_PASS_COUNT: usize = 4;
const RETRY_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_GIT_FILE_BYTES: u64 = 1 << 20;

pub struct CaptureRequest<'a> {
    pub transaction: &'a StoreTransaction,
    pub objects: &'a ObjectDatabase,
    pub reserve: DiskReserve,
    pub coverage: &'a Coverage,
    pub scan: &'a ScanResult,
    pub trigger: ScanTrigger,
    pub operation: &'a OperationContext,
}

#[derive(Default)]
pub struct GitCapture {
    /// Their objects are already in packs. A repository that couldn't be captured has a warning instead.
    pub trees: Vec<(SourceId, Oid)>,
    pub warnings: Vec<Warning>,
    /// Whether `copy_pending_objects` must run once the checkpoint is in the history.
    pub has_pending_objects: bool,
}

/// The result of reading a Git directory once.
struct Pass {
    tree: Oid,
    status: TransferStatus,
    sentinels: Vec<(RepoPathBuf, u64)>,
}

enum Outcome {
    Captured(Pass),
    /// The directory is missing, or isn't a repository.
    Absent,
    Unstable,
}

struct Capturer<'a> {
    request: &'a CaptureRequest<'a>,
    root: &'a Path,
    exclusions: Exclusions<'a>,
    /// Ends before the request's, so that the checkpoint of the files can still be written.
    operation: OperationContext,
    transfer_deadline: Option<Instant>,
}

pub fn capture_git_data(request: &CaptureRequest) -> GitCapture {
    let (root, now) = (&request.transaction.store.root, Instant::now());
    let deadline =
        request.operation.deadline.map(|deadline| now + deadline.saturating_duration_since(now) / 2);
    let capturer = Capturer {
        request,
        root,
        exclusions: Exclusions::new(root, request.coverage),
        operation: OperationContext { deadline, ..request.operation.clone() },
        transfer_deadline: (request.trigger != ScanTrigger::Command).then(|| now + HOOK_TRANSFER_TIMEOUT),
    };
    let previous_trees = request.transaction.last_record.as_ref().map(list_repositories).unwrap_or_default();
    let mut capture = GitCapture::default();
    for repository in
        discover_repositories(root, &request.scan.skipped, |path| capturer.exclusions.is_excluded(path))
    {
        let previous_tree =
            previous_trees.iter().find(|(path, _)| *path == repository.path).map(|(_, tree)| *tree);
        let tree = capturer.capture_repository(&repository, previous_tree, &mut capture);
        capture.trees.extend(tree.map(|tree| (SourceId::GitData(RepoPathBuf(repository.path)), tree)));
    }
    capture
}

impl Capturer<'_> {
    /// `previous_tree` is the repository's in the last checkpoint, which proves that the store has it.
    fn capture_repository(
        &self,
        repository: &Repository,
        previous_tree: Option<Oid>,
        capture: &mut GitCapture,
    ) -> Option<Oid> {
        let CaptureRequest { transaction, trigger, .. } = self.request;
        let git_directory = self.root.join(bytes_to_path(&repository.path));
        let summary_file = CacheFile::for_summary(&transaction.store, &repository.path);
        let previous: Summary = summary_file.read_value();
        let inputs_hash = self.hash_inputs(repository);
        if *trigger == ScanTrigger::ToolHook
            && previous_tree.is_some()
            && (previous.tree, previous.inputs_hash) == (previous_tree, inputs_hash)
            && previous.are_sentinels_unchanged(&git_directory)
        {
            return previous_tree;
        }
        if self.exclusions.is_excluded(&repository.path) {
            return None;
        }
        let mut summary = Summary { inputs_hash, ..Summary::default() };
        let directory = to_display_string(&repository.path);
        let warning = match catch_panic(|| {
            self.store_repository(repository, &git_directory, inputs_hash, previous_tree)
        }) {
            Ok(Outcome::Absent) => return None,
            Ok(Outcome::Captured(Pass { tree, status, sentinels })) => {
                (summary.tree, summary.sentinels) = (Some(tree), sentinels);
                capture.has_pending_objects |= status == TransferStatus::Deferred;
                match status {
                    TransferStatus::Deferred => Some(GitDataWarning::ObjectsPending { directory }),
                    TransferStatus::DiskFull => Some(GitDataWarning::NoSpaceForObjects { directory }),
                    _ => None,
                }
            }
            Ok(Outcome::Unstable) => Some(GitDataWarning::RepositoryUnstable { directory }),
            Err(error) if error.code == ErrorCode::Timeout => {
                Some(GitDataWarning::CaptureTimedOut { directory })
            }
            Err(error) => Some(GitDataWarning::CaptureFailed { directory, cause: error.message }),
        };
        capture.warnings.extend(warning.map(Warning::GitData));
        if summary != previous {
            summary_file.write_value(&summary);
        }
        summary.tree
    }

    fn hash_inputs(&self, repository: &Repository) -> u64 {
        repository.git_files.iter().fold(self.exclusions.hash_rules(&repository.path), |seed, path| {
            let stat = stat_path_no_follow(&self.root.join(bytes_to_path(path)));
            xxh3_64_with_seed(path, seed ^ stat.map_or(0, |stat| stat.compute_fingerprint()))
        })
    }

    fn store_repository(
        &self,
        repository: &Repository,
        git_directory: &Path,
        inputs_hash: u64,
        previous_tree: Option<Oid>,
    ) -> Result<Outcome> {
        let CaptureRequest { transaction, objects, reserve, .. } = *self.request;
        let store = &transaction.store;
        // A failed write loses a writer's buffered objects, so the worktree's writer isn't shared.
        let pack_writer = PackWriter::new(store.get_pack_directory(reserve), None);
        let writer = NewObjectWriter { objects, pack_writer, written_ids: Default::default() };
        let cache_file = CacheFile::for_entries(store, &repository.path);
        let stored_cache = Some(cache_file.read_value::<EntryCache>())
            .filter(|cache| cache.inputs_hash == inputs_hash)
            .unwrap_or(EntryCache { inputs_hash, ..EntryCache::default() });
        let mut walk = Walk {
            root: self.root,
            git_directory,
            exclusions: &self.exclusions,
            rules: self.exclusions.build_inner_rules(&repository.path),
            writer: &writer,
            operation: &self.operation,
            trust: TrustPolicy::new(get_time_ns()),
            previous_cache: EntryCache::default(),
            cache: stored_cache.clone(),
        };
        let vault = Vault::new(store, &repository.path);
        let mut transfer = Transfer::new(&vault, git_directory, self.transfer_deadline, &self.operation);
        let outcome = repeat_until_stable(&mut walk, &mut transfer, repository, previous_tree);
        if outcome.is_err() {
            // After a timeout, the next capture continues from here.
            walk.previous_cache.entries.append(&mut walk.cache.entries);
            walk.cache.entries = walk.previous_cache.entries;
        }
        writer.pack_writer.flush_pending()?;
        if writer.pack_writer.has_written() {
            objects.reload_packs()?;
        }
        if walk.cache != stored_cache {
            cache_file.write_value(&walk.cache);
        }
        outcome
    }
}

/// Each pass reads refs before objects. If two consecutive passes agree, the refs didn't move while the objects
/// were listed and no object file was replaced, so the objects that the refs need are in the manifest.
fn repeat_until_stable(
    walk: &mut Walk,
    transfer: &mut Transfer,
    repository: &Repository,
    mut expected_tree: Option<Oid>,
) -> Result<Outcome> {
    let retry_deadline = Instant::now() + RETRY_TIMEOUT;
    let mut pass_count = 0;
    while pass_count < MIN_PASS_COUNT || Instant::now() < retry_deadline {
        pass_count += 1;
        let Some(pass) = run_pass(walk, transfer, repository)? else { return Ok(Outcome::Absent) };
        let is_valid = pass.status != TransferStatus::SourceChanged;
        if is_valid && expected_tree == Some(pass.tree) {
            return Ok(Outcome::Captured(pass));
        }
        expected_tree = is_valid.then_some(pass.tree);
    }
    Ok(Outcome::Unstable)
}

fn run_pass(walk: &mut Walk, transfer: &mut Transfer, repository: &Repository) -> Result<Option<Pass>> {
    walk.trust = TrustPolicy::new(get_time_ns());
    let empty_cache = EntryCache { inputs_hash: walk.cache.inputs_hash, ..EntryCache::default() };
    walk.previous_cache = std::mem::replace(&mut walk.cache, empty_cache);
    let path = walk.git_directory;
    let Some(directory) = ignore_not_found(Directory::open(path)).with_io_context("read", path)? else {
        return Ok(None);
    };
    // Sandboxes create an empty `.git`.
    let is_missing = |name: &[u8]| matches!(ignore_not_found(directory.stat_entry(name)), Ok(None));
    if is_missing(b"HEAD") && is_missing(b"objects") {
        return Ok(None);
    }
    let stat = directory.stat_self().with_io_context("read", path)?;
    let mut file_walk = MutableFileWalk::new(walk);
    let mut entries = file_walk.store_root(&directory, stat)?;
    let (sentinels, object_roots) = (file_walk.take_sentinels(), file_walk.object_roots);
    let mut object_walk = ObjectFileWalk { walk, transfer, status: TransferStatus::Stored };
    let manifest = object_walk.store_roots(&directory, &object_roots)?;
    let status = object_walk.status;
    let git_files = store_git_files(walk, &repository.git_files)?;
    let metadata =
        walk.write_nested_tree(vec![(MANIFEST_DIRECTORY, manifest), (GIT_FILES_DIRECTORY, git_files)])?;
    entries.push((METADATA_DIRECTORY.into(), metadata));
    let to_sentinel =
        |(path, stat): (BString, FileStat)| (RepoPathBuf(path), walk.trust.get_fingerprint(&stat));
    let sentinels = sentinels.into_iter().map(to_sentinel).collect();
    Ok(Some(Pass { tree: walk.write_directory(stat.mode, entries)?, status, sentinels }))
}

fn store_git_files(walk: &Walk, paths: &[BString]) -> Result<Node> {
    let mut entries = Vec::new();
    for path in paths {
        let work_tree = walk.root.join(bytes_to_path(split_parent(path).0));
        let opened =
            Directory::open(&work_tree).and_then(|directory| Ok((directory.stat_entry(b".git")?, directory)));
        let Some((stat, directory)) = ignore_not_found(opened).with_io_context("read", &work_tree)? else {
            continue;
        };
        let snapshot = snapshot_file((&directory, path), stat, MAX_GIT_FILE_BYTES, None, walk.writer)?;
        let node = snapshot.map(|snapshot| snapshot.node).filter(|node| node.get_content_id().is_some());
        entries.extend(node.map(|node| (hex::encode(path).into(), node)));
    }
    walk.write_directory(DEFAULT_DIRECTORY_MODE, entries).map(Node::Directory)
}
