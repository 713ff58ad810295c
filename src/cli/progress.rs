//! Runs a long operation with a progress bar after `PROGRESS_DELAY`. Ctrl-C cancels the operation.
//!
//! The bar is one short line that is erased from its start, so an echoed key or `^C` never leaves it behind.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::console::supports_ansi;
use crate::base::error::Result;
use crate::base::operation::OperationContext;
use crate::base::progress::Progress;
use crate::platform::{SignalGuard, TERMINATION_SIGNALS};
use crate::render;

const PROGRESS_DELAY: Duration = Duration::from_millis(500);
const FRAME_INTERVAL: Duration = Duration::from_millis(80);
const ERASE_LINE: &str = "\r\x1b[K";

#[derive(Default)]
pub struct ProgressBar {
    /// Whether the bar is on screen. Only the holder of this lock may write to the terminal.
    is_drawn: Mutex<bool>,
}

impl ProgressBar {
    /// Erases the bar while `print` runs.
    pub fn suspend_while<T>(&self, print: impl FnOnce() -> T) -> T {
        let mut is_drawn = self.is_drawn.lock();
        if std::mem::take(&mut *is_drawn) {
            let _ = io::stderr().write_all(ERASE_LINE.as_bytes());
        }
        print()
    }

    fn draw_line(&self, line: &str) {
        if let Some(mut is_drawn) = self.is_drawn.try_lock() {
            let columns =
                crossterm::terminal::window_size().ok().map(|size| size.columns).filter(|&count| count > 0);
            let line = render::truncate_to_width(line, usize::from(columns.unwrap_or(80)).saturating_sub(4));
            *is_drawn = io::stderr().write_all(format!("{ERASE_LINE}{line}").as_bytes()).is_ok();
        }
    }
}

pub fn run_with_progress<T>(task: impl FnOnce(&OperationContext) -> Result<T>) -> Result<T> {
    run_with_progress_bar(|operation, _| task(operation))
}

/// For a `task` that prints, which it must do within [`ProgressBar::suspend_while`].
pub fn run_with_progress_bar<T>(
    task: impl FnOnce(&OperationContext, &ProgressBar) -> Result<T>,
) -> Result<T> {
    let guard = SignalGuard::new(&TERMINATION_SIGNALS);
    let mut operation =
        OperationContext { cancelled: guard.cancelled.clone(), ..OperationContext::default() };
    let bar = &ProgressBar::default();
    if !io::stderr().is_terminal() || !supports_ansi() {
        return task(&operation, bar);
    }
    let latest_progress: Arc<Mutex<Option<Progress>>> = Arc::default();
    let shared_progress = latest_progress.clone();
    operation.on_progress = Some(Arc::new(move |progress| {
        // Workers never wait for the display.
        if let Some(mut shared_progress) = shared_progress.try_lock() {
            *shared_progress = Some(progress);
        }
    }));
    let operation = &operation;
    thread::scope(|scope| {
        // Dropping the sender stops the drawing thread.
        let (_stop_sender, stop_receiver) = mpsc::channel::<()>();
        scope.spawn(move || {
            let mut frame_index = 0;
            while stop_receiver.recv_timeout(if frame_index == 0 { PROGRESS_DELAY } else { FRAME_INTERVAL })
                == Err(RecvTimeoutError::Timeout)
            {
                let progress = latest_progress.lock().clone();
                bar.draw_line(&render::format_progress(
                    progress.as_ref(),
                    operation.check_cancelled().is_err(),
                    frame_index,
                ));
                frame_index += 1;
            }
            bar.suspend_while(|| ());
        });
        task(operation, bar)
    })
}
