//! Retries after sharing violations. Virus scanners and indexers open new files briefly, without sharing them.

use std::io::{self, ErrorKind};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use windows_sys::Win32::Foundation::{ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION};

use super::handle::has_error_code;

pub const WRITE_TIMEOUT: Duration = Duration::from_secs(1);
const READ_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_millis(50);

/// When a read last failed after its timeout.
static LAST_READ_FAILURE: Mutex<Option<Instant>> = Mutex::new(None);

/// Repeats `operation` until `timeout` while it fails with an error that `is_transient` accepts. A sharing
/// violation that remains has the kind `ResourceBusy`.
pub fn retry_operation<T>(
    timeout: Duration,
    is_transient: impl Fn(&io::Error) -> bool,
    mut operation: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    let (deadline, mut delay) = (Instant::now() + timeout, Duration::from_millis(1));
    loop {
        match operation() {
            Err(error) if is_transient(&error) && Instant::now() < deadline => thread::sleep(delay),
            Err(error) if is_sharing_violation(&error) => {
                return Err(io::Error::new(ErrorKind::ResourceBusy, "another program has it open"));
            }
            result => return result,
        }
        delay = (delay * 2).min(MAX_DELAY);
    }
}

pub fn retry_write<T>(operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    retry_operation(WRITE_TIMEOUT, is_sharing_violation, operation)
}

/// Consecutive failures share one timeout, so that a directory of locked files doesn't stall a hook.
pub fn retry_read<T>(operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let has_just_failed = || LAST_READ_FAILURE.lock().is_some_and(|time| time.elapsed() < READ_TIMEOUT);
    let result =
        retry_operation(READ_TIMEOUT, |error| is_sharing_violation(error) && !has_just_failed(), operation);
    if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::ResourceBusy) {
        *LAST_READ_FAILURE.lock() = Some(Instant::now());
    }
    result
}

/// Includes a read of a locked range, as SQLite has in a `-shm` file during each transaction.
pub fn is_sharing_violation(error: &io::Error) -> bool {
    has_error_code(error, &[ERROR_SHARING_VIOLATION, ERROR_LOCK_VIOLATION])
}
