//! Converts signals to a cancellation flag while exiting would leave an operation incomplete.
//!
//! A second termination signal exits immediately, unless a child process is receiving the signals.

use std::io;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::os;
use super::types::Signal;

/// Catches signals until it is dropped. One that the parent set to be ignored, as `nohup` does, stays ignored.
pub struct SignalGuard {
    _scope: os::SignalScope,
    /// Set when a caught signal arrives. All guards share it.
    pub cancelled: Arc<AtomicBool>,
}

impl SignalGuard {
    /// Catches `signals`, and clears `cancelled`.
    pub fn new(signals: &[Signal]) -> Self {
        SignalGuard::from_scope(os::SignalScope::new(signals))
    }

    /// Leaves Ctrl-C to a child that shares the terminal, however often it is pressed.
    pub fn delegate_interrupts() -> Self {
        SignalGuard::from_scope(os::SignalScope::delegate_interrupts())
    }

    /// Restores the terminal's current settings if a signal ends the process. A hangup isn't caught, because
    /// crossterm spins on a closed terminal.
    pub fn restore_terminal_on_exit() -> Self {
        SignalGuard::from_scope(os::SignalScope::restore_terminal_on_exit())
    }

    fn from_scope(scope: os::SignalScope) -> Self {
        SignalGuard { _scope: scope, cancelled: os::get_cancellation_flag() }
    }
}

/// Waits for `child`, and forwards to it the signals that a `SignalGuard` catches meanwhile.
pub fn wait_for_child(child: Child) -> io::Result<ExitStatus> {
    os::wait_for_child(child)
}

/// Replaces the default action of the termination signals with `handler`, which runs on a new thread.
pub fn spawn_termination_handler(handler: impl Fn() + Send + 'static) -> io::Result<()> {
    os::spawn_termination_handler(handler)
}

/// Suspends the process group, as Ctrl-Z does outside raw mode. Returns when it is resumed.
pub fn suspend_process_group() {
    os::suspend_process_group();
}
