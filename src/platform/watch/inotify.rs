//! The Linux backend. The kernel queues an event inside the system call that causes it, so a reader needs no
//! cookie file to know that it is up to date.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::mem::{self, MaybeUninit};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::{ioctl_fionread, retry_on_intr};

use super::{ChangeEvent, ChangeMonitor, WatchId};

const MOUNT_TABLE_PATH: &str = "/proc/self/mountinfo";
/// The limits of the initial and of the current user namespace.
const WATCH_LIMIT_PATHS: [&str; 2] =
    ["/proc/sys/fs/inotify/max_user_watches", "/proc/sys/user/max_inotify_watches"];
/// After an event, the queue is left to fill for this long, so that a busy writer causes few wake-ups.
const BATCH_INTERVAL: Duration = Duration::from_millis(10);
const CLIENT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_REQUEST_BYTES: u64 = 4096;

const LISTING_FLAGS: WatchFlags = WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);
/// `CLOSE_WRITE` is the only event of a write through a mapping.
const CONTENT_FLAGS: WatchFlags = WatchFlags::MODIFY.union(WatchFlags::ATTRIB).union(WatchFlags::CLOSE_WRITE);

struct InotifyMonitor {
    queue: OwnedFd,
    /// Polls as `PRI` once after each change.
    mount_table: File,
    have_mounts_changed: bool,
    has_recent_events: bool,
    listener: Option<UnixListener>,
    client: Option<UnixStream>,
}

fn create_queue() -> io::Result<OwnedFd> {
    Ok(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?)
}

pub fn create_change_monitor() -> io::Result<Box<dyn ChangeMonitor>> {
    Ok(Box::new(InotifyMonitor {
        queue: create_queue()?,
        mount_table: File::open(MOUNT_TABLE_PATH)?,
        have_mounts_changed: false,
        has_recent_events: false,
        listener: None,
        client: None,
    }))
}

fn poll_descriptors(descriptors: &mut [PollFd], timeout: Duration) -> io::Result<usize> {
    let timeout = Timespec::try_from(timeout).map_err(io::Error::other)?;
    Ok(retry_on_intr(|| poll(descriptors, Some(&timeout)))?)
}

fn convert_event(event: &inotify::Event) -> Option<ChangeEvent> {
    let (watch, flags) = (event.wd(), event.events());
    if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
        return Some(ChangeEvent::Overflow);
    }
    if flags.contains(ReadFlags::IGNORED) {
        return Some(ChangeEvent::WatchEnded(watch));
    }
    // An event without a name concerns the directory itself, and its parent's watch reports it too.
    let name = event.file_name()?.to_bytes().into();
    let is_directory_replaced = flags.contains(ReadFlags::ISDIR) && flags.bits() & LISTING_FLAGS.bits() != 0;
    Some(ChangeEvent::Entry { watch, name, is_directory_replaced })
}

impl ChangeMonitor for InotifyMonitor {
    fn watch_directory(&mut self, path: &Path) -> io::Result<WatchId> {
        let flags = LISTING_FLAGS | CONTENT_FLAGS | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        Ok(inotify::add_watch(&self.queue, path, flags)?)
    }

    fn watch_removal(&mut self, path: &Path) -> io::Result<()> {
        // `DELETE_SELF` is delayed while a process has `path` open, so the parent is watched.
        let flags =
            WatchFlags::DELETE | WatchFlags::MOVED_FROM | WatchFlags::MOVE_SELF | WatchFlags::MASK_ADD;
        Ok(inotify::add_watch(&self.queue, path.parent().unwrap_or(path), flags).map(drop)?)
    }

    fn remove_watch(&mut self, watch: WatchId) {
        // Fails if the kernel has removed it already.
        let _ = inotify::remove_watch(&self.queue, watch);
    }

    fn remove_all_watches(&mut self) -> io::Result<()> {
        self.queue = create_queue()?;
        Ok(())
    }

    fn read_events(&mut self) -> io::Result<Vec<ChangeEvent>> {
        let mut events = Vec::new();
        let mount_poll = &mut [PollFd::new(&self.mount_table, PollFlags::PRI)];
        if (poll_descriptors(mount_poll, Duration::ZERO)? > 0) | mem::take(&mut self.have_mounts_changed) {
            events.push(ChangeEvent::MountsChanged);
        }
        // One read of the queue's present size ends even if writers never pause.
        let queued_bytes = ioctl_fionread(&self.queue)? as usize;
        self.has_recent_events = queued_bytes > 0;
        if queued_bytes == 0 {
            return Ok(events);
        }
        // The reader discards the buffer's unaligned prefix.
        let mut buffer = vec![MaybeUninit::uninit(); queued_bytes + align_of::<u64>()];
        let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
        let mut has_renamed_directory = false;
        loop {
            let event = reader.next()?;
            has_renamed_directory |= event.events().contains(ReadFlags::ISDIR)
                && event.events().intersects(ReadFlags::MOVED_FROM | ReadFlags::MOVED_TO);
            events.extend(convert_event(&event));
            if reader.is_buffer_empty() {
                break;
            }
        }
        // The mount points below a renamed directory move with it, and `mount_table` doesn't signal that.
        events.extend(has_renamed_directory.then_some(ChangeEvent::MountsChanged));
        Ok(events)
    }

    fn read_watch_limit(&self) -> io::Result<u64> {
        let read_limit = |path: &&str| fs::read_to_string(path).ok()?.trim().parse().ok();
        let limit = WATCH_LIMIT_PATHS.iter().filter_map(read_limit).min();
        limit.ok_or_else(|| io::Error::other(format!("{} can't be read", WATCH_LIMIT_PATHS[0])))
    }

    fn list_mount_points(&self) -> io::Result<Vec<PathBuf>> {
        Ok(fs::read(MOUNT_TABLE_PATH)?.lines().filter_map(parse_mount_point).collect())
    }

    fn bind_socket(&mut self, path: &Path) -> io::Result<()> {
        let listener = call_with_short_path(path, UnixListener::bind)?;
        listener.set_nonblocking(true)?;
        self.listener = Some(listener);
        Ok(())
    }

    fn wait_for_request(&mut self, timeout: Duration) -> io::Result<Option<Vec<u8>>> {
        let listener = self.listener.as_ref().ok_or(ErrorKind::NotConnected)?;
        let mut descriptors = [
            PollFd::new(listener, PollFlags::IN),
            PollFd::new(&self.mount_table, PollFlags::PRI),
            PollFd::new(&self.queue, PollFlags::IN),
        ];
        match self.has_recent_events {
            true => poll_descriptors(&mut descriptors[..2], BATCH_INTERVAL)?,
            false => poll_descriptors(&mut descriptors, timeout)?,
        };
        self.have_mounts_changed |= !descriptors[1].revents().is_empty();
        let client = match listener.accept() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
            result => result?.0,
        };
        let mut request = Vec::new();
        let is_complete = set_timeouts(&client, CLIENT_TIMEOUT)
            .and_then(|()| (&client).take(MAX_REQUEST_BYTES).read_to_end(&mut request))
            .is_ok_and(|size| size > 0);
        self.client = is_complete.then_some(client);
        Ok(is_complete.then_some(request))
    }

    fn send_reply(&mut self, reply: &[u8]) {
        if let Some(mut client) = self.client.take() {
            let _ = client.write_all(reply);
        }
    }
}

/// The fifth field of a `line` of the mount table, which escapes bytes as `\ooo`.
fn parse_mount_point(line: &[u8]) -> Option<PathBuf> {
    let mut parts = line.split_str(" ").nth(4)?.split_str("\\");
    let mut path = parts.next()?.to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(3)?;
        path.push(u8::from_str_radix(digits.to_str().ok()?, 8).ok()?);
        path.extend_from_slice(rest);
    }
    Some(std::ffi::OsString::from_vec(path).into())
}

/// A socket address has at most 107 bytes, so `operation` gets an alias of `path` through a descriptor.
fn call_with_short_path<T>(path: &Path, operation: impl FnOnce(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    let directory = File::open(parent)?;
    operation(Path::new(&format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name))
}

fn set_timeouts(stream: &UnixStream, timeout: Duration) -> io::Result<()> {
    stream.set_read_timeout(Some(timeout))?;
    stream.set_write_timeout(Some(timeout))
}

pub fn send_monitor_request(path: &Path, request: &[u8], timeout: Duration) -> io::Result<Vec<u8>> {
    let mut stream = call_with_short_path(path, UnixStream::connect)?;
    set_timeouts(&stream, timeout)?;
    stream.write_all(request)?;
    stream.shutdown(Shutdown::Write)?;
    let mut reply = Vec::new();
    match stream.read_to_end(&mut reply) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Err(ErrorKind::TimedOut.into()),
        result => result.map(|_| reply),
    }
}

pub fn get_mount_namespace_id() -> Option<u64> {
    fs::metadata("/proc/self/ns/mnt").ok().map(|metadata| metadata.ino())
}

pub fn detach_monitor_process() {
    let _ = rustix::process::setsid();
}
