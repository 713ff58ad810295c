//! Console control events, behind `SignalGuard`. The console sends each to every attached process, so none is
//! forwarded. The handler runs on a thread of its own.

use std::io::{self, Write};
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Once, OnceLock};
use std::thread;

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;

use crate::platform::types::Signal;

static CANCELLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// Bit `n` is set while a scope catches the `Signal` with discriminant `n`.
static CAUGHT_MASK: AtomicU32 = AtomicU32::new(0);
/// Whether a child process decides what an event means.
static IS_DELEGATED: AtomicBool = AtomicBool::new(false);
/// Whether the next event ends the process.
static IS_EXIT_ARMED: AtomicBool = AtomicBool::new(false);
static RESTORES_TERMINAL: AtomicBool = AtomicBool::new(false);
static TERMINATION_HANDLER: OnceLock<parking_lot::Mutex<Box<dyn Fn() + Send>>> = OnceLock::new();

pub struct SignalScope {
    /// The bits of `CAUGHT_MASK` that no outer scope had set.
    added_mask: u32,
    /// A flag to clear on drop.
    mode: Option<&'static AtomicBool>,
}

impl SignalScope {
    pub fn new(signals: &[Signal]) -> Self {
        CANCELLED.store(false, SeqCst);
        IS_EXIT_ARMED.store(false, SeqCst);
        SignalScope::catch_signals(signals, None)
    }

    pub fn delegate_interrupts() -> Self {
        SignalScope::catch_signals(&[Signal::Interrupt], Some(&IS_DELEGATED))
    }

    pub fn restore_terminal_on_exit() -> Self {
        SignalScope::catch_signals(&[], Some(&RESTORES_TERMINAL))
    }

    fn catch_signals(signals: &[Signal], mode: Option<&'static AtomicBool>) -> Self {
        register_handler();
        mode.inspect(|flag| flag.store(true, SeqCst));
        let mask = signals.iter().fold(0, |mask, &signal| mask | 1 << signal as u32);
        SignalScope { added_mask: mask & !CAUGHT_MASK.fetch_or(mask, SeqCst), mode }
    }
}

impl Drop for SignalScope {
    fn drop(&mut self) {
        CAUGHT_MASK.fetch_and(!self.added_mask, SeqCst);
        self.mode.inspect(|flag| flag.store(false, SeqCst));
    }
}

pub fn get_cancellation_flag() -> Arc<AtomicBool> {
    CANCELLED.clone()
}

fn register_handler() {
    static ONCE: Once = Once::new();
    // SAFETY: `handle_event` has the required signature, and its code is never unloaded.
    ONCE.call_once(|| _ = unsafe { SetConsoleCtrlHandler(Some(handle_event), 1) });
}

/// Returns 0 to let the default handler end the process.
extern "system" fn handle_event(event: u32) -> BOOL {
    let signal = match event {
        CTRL_C_EVENT => Signal::Interrupt,
        CTRL_BREAK_EVENT => Signal::Quit,
        _ => Signal::Hangup,
    };
    if let Some(handler) = TERMINATION_HANDLER.get() {
        handler.lock()();
    } else if CAUGHT_MASK.load(SeqCst) & 1 << signal as u32 != 0
        && (IS_DELEGATED.load(SeqCst) || !IS_EXIT_ARMED.swap(true, SeqCst))
    {
        CANCELLED.store(true, SeqCst);
    } else {
        if RESTORES_TERMINAL.load(SeqCst) {
            let _ = crossterm::terminal::disable_raw_mode();
            let _ = io::stderr().write_all(b"\x1b[?1049l\x1b[?25h");
        }
        return 0;
    }
    // When the console closes, returning ends the process. The system allows five seconds for the rollback.
    if signal == Signal::Hangup {
        thread::sleep(std::time::Duration::from_secs(5));
    }
    1
}

pub fn wait_for_child(mut child: Child) -> io::Result<ExitStatus> {
    let _scope = SignalScope::catch_signals(&[], Some(&IS_DELEGATED));
    child.wait()
}

pub fn spawn_termination_handler(handler: impl Fn() + Send + 'static) -> io::Result<()> {
    register_handler();
    TERMINATION_HANDLER
        .set(parking_lot::Mutex::new(Box::new(handler)))
        .map_err(|_| io::ErrorKind::AlreadyExists.into())
}

/// Windows has no job control.
pub fn suspend_process_group() {}
