//! Cancellation, deadline and progress reporting for a long-running operation.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::error::{Error, ErrorCode, Result};
use super::hint::Hint;
use super::progress::{Phase, Progress};

/// Called often and from any thread; the receiver throttles.
pub type ProgressCallback = Arc<dyn Fn(Progress) + Send + Sync>;

#[derive(Clone, Default)]
pub struct OperationContext {
    pub cancelled: Arc<AtomicBool>,
    pub deadline: Option<Instant>,
    pub on_progress: Option<ProgressCallback>,
}

impl OperationContext {
    /// Fails if `cancelled` is set or `deadline` has passed.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) {
            return Err(Error::new(
                ErrorCode::Aborted,
                "Cancelled; no file was changed.",
                Hint::RerunWhenReady,
            ));
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::new(
                ErrorCode::Timeout,
                "The operation timed out; no file was changed.",
                Hint::Retry,
            ));
        }
        Ok(())
    }

    pub fn report_progress(&self, phase: Phase, done: u64, total: Option<u64>) {
        if let Some(on_progress) = &self.on_progress {
            on_progress(Progress { phase, done: done as i64, total: total.map(|total| total as i64) });
        }
    }
}
