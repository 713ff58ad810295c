//! Signal handlers and forwarding, behind `SignalGuard`.

use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;
use std::{io, mem, ptr, thread};

use libc::c_int;
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, WaitId, WaitIdOptions, getpgrp, kill_process, waitid};
use rustix::stdio::stdout;
use rustix::termios::{self, OptionalActions, Termios};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::iterator::{Signals, SignalsInfo};
use signal_hook::low_level::siginfo::Origin;
use signal_hook::low_level::{emulate_default_handler, register};

use crate::platform::types::{Signal, TERMINATION_SIGNALS};

/// `npx` and `timeout` deliver one request twice: to the process and to its group.
const DUPLICATE_WINDOW_MS: u64 = 250;

static CANCELLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// Bit `n` is set once signal `n` has a handler. `signal-hook` never restores the default action.
static REGISTERED_MASK: AtomicU32 = AtomicU32::new(0);
/// Bit `n` is set while a scope catches signal `n`.
static CAUGHT_MASK: AtomicU32 = AtomicU32::new(0);
/// Whether a child process decides what a signal means.
static IS_DELEGATED: AtomicBool = AtomicBool::new(false);
/// A signal that arrived while there was no child to forward it to, or 0.
static PENDING_SIGNAL: AtomicI32 = AtomicI32::new(0);
/// From this many milliseconds after `START_TIME`, a termination signal exits. `u64::MAX` before the first.
static EXIT_THRESHOLD_MS: AtomicU64 = AtomicU64::new(u64::MAX);
static START_TIME: LazyLock<Instant> = LazyLock::new(Instant::now);
/// The terminal's settings before raw mode, to restore on exit while `RESTORES_TERMINAL` is set.
static TERMINAL_SETTINGS: OnceLock<Termios> = OnceLock::new();
static RESTORES_TERMINAL: AtomicBool = AtomicBool::new(false);

pub struct SignalScope {
    /// The bits of `CAUGHT_MASK` that no outer scope had set.
    added_mask: u32,
    /// A flag to clear on drop.
    mode: Option<&'static AtomicBool>,
}

impl SignalScope {
    pub fn new(signals: &[Signal]) -> Self {
        CANCELLED.store(false, SeqCst);
        PENDING_SIGNAL.store(0, SeqCst);
        EXIT_THRESHOLD_MS.store(u64::MAX, SeqCst);
        SignalScope::catch_signals(signals, None)
    }

    pub fn delegate_interrupts() -> Self {
        SignalScope::catch_signals(&[Signal::Interrupt], Some(&IS_DELEGATED))
    }

    pub fn restore_terminal_on_exit() -> Self {
        if let Ok(settings) = termios::tcgetattr(stdout()) {
            TERMINAL_SETTINGS.get_or_init(|| settings);
        }
        register_handler(SIGHUP);
        SignalScope::catch_signals(&[], Some(&RESTORES_TERMINAL))
    }

    fn catch_signals(signals: &[Signal], mode: Option<&'static AtomicBool>) -> Self {
        mode.inspect(|flag| flag.store(true, SeqCst));
        let numbers = signals.iter().copied().map(get_signal_number);
        let mask = numbers.clone().fold(0, |mask, signal| mask | 1 << signal);
        let added_mask = mask & !CAUGHT_MASK.fetch_or(mask, SeqCst);
        numbers.for_each(register_handler);
        SignalScope { added_mask, mode }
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

fn get_signal_number(signal: Signal) -> c_int {
    match signal {
        Signal::Interrupt => SIGINT,
        Signal::Terminate => SIGTERM,
        Signal::Hangup => SIGHUP,
        Signal::Quit => SIGQUIT,
        Signal::User1 => SIGUSR1,
        Signal::User2 => SIGUSR2,
    }
}

fn contains_signal(mask: &AtomicU32, signal: c_int) -> bool {
    mask.load(SeqCst) & 1 << signal != 0
}

#[allow(unsafe_code)]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: a zeroed `sigaction` is valid, and a null new action only queries the current one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

#[allow(unsafe_code)]
fn register_handler(signal: c_int) {
    if contains_signal(&REGISTERED_MASK, signal) || is_ignored(signal) {
        return;
    }
    let (cancelled, start_time) = (CANCELLED.clone(), *START_TIME);
    let handler = move || handle_signal(signal, &cancelled, start_time);
    // SAFETY: `handle_signal` uses only atomics and async-signal-safe system calls.
    if unsafe { register(signal, handler) }.is_ok() {
        REGISTERED_MASK.fetch_or(1 << signal, SeqCst);
    }
}

fn handle_signal(signal: c_int, cancelled: &AtomicBool, start_time: Instant) {
    if !contains_signal(&CAUGHT_MASK, signal) {
        return exit_with_signal(signal);
    }
    cancelled.store(true, SeqCst);
    if IS_DELEGATED.load(SeqCst) {
        return;
    }
    PENDING_SIGNAL.store(signal, SeqCst);
    let now_ms = start_time.elapsed().as_millis() as u64;
    if TERMINATION_SIGNALS.map(get_signal_number).contains(&signal)
        && now_ms >= EXIT_THRESHOLD_MS.fetch_min(now_ms + DUPLICATE_WINDOW_MS, SeqCst)
    {
        exit_with_signal(signal);
    }
}

fn exit_with_signal(signal: c_int) {
    const LEAVE_ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049l\x1b[?25h";
    if RESTORES_TERMINAL.load(SeqCst) {
        if let Some(settings) = TERMINAL_SETTINGS.get() {
            let _ = termios::tcsetattr(stdout(), OptionalActions::Now, settings);
        }
        let _ = rustix::io::write(stdout(), LEAVE_ALTERNATE_SCREEN);
    }
    let _ = emulate_default_handler(signal);
}

/// The terminal sends a key's signal to the child too, which would count a forwarded one as a second press.
fn is_from_keyboard(origin: &Origin) -> bool {
    // Only Linux reports that the kernel sent it. macOS reports the terminal emulator as the sender.
    matches!(origin.signal, SIGINT | SIGQUIT)
        && if cfg!(target_os = "linux") { origin.process.is_none() } else { is_in_foreground() }
}

fn is_in_foreground() -> bool {
    let terminal = std::fs::File::open("/dev/tty");
    terminal.is_ok_and(|terminal| termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}

pub fn wait_for_child(mut child: Child) -> io::Result<ExitStatus> {
    let pid = Pid::from_child(&child);
    let forward_signal = |signal| {
        if let Some(signal) = process::Signal::from_named_raw(signal) {
            let _ = kill_process(pid, signal);
        }
    };
    let is_caught =
        |&signal: &c_int| contains_signal(&CAUGHT_MASK, signal) && contains_signal(&REGISTERED_MASK, signal);
    let signals = SignalsInfo::<WithOrigin>::new((1..32).filter(is_caught));
    let _scope = SignalScope::catch_signals(&[], Some(&IS_DELEGATED));
    forward_signal(PENDING_SIGNAL.swap(0, SeqCst));
    // Without a descriptor or thread for forwarding, the child still has to be waited for.
    if let Ok(mut signals) = signals {
        let handle = signals.handle();
        thread::scope(|scope| {
            let _ = thread::Builder::new().spawn_scoped(scope, || {
                let origins = signals.forever().filter(|origin| !is_from_keyboard(origin));
                origins.for_each(|origin| forward_signal(origin.signal));
            });
            // NOWAIT keeps `pid` from being reused until forwarding has stopped.
            let _ = retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
            handle.close();
        });
    }
    child.wait()
}

pub fn spawn_termination_handler(handler: impl Fn() + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new(TERMINATION_SIGNALS.map(get_signal_number))?;
    thread::Builder::new().spawn(move || signals.forever().for_each(|_| handler())).map(drop)
}

pub fn suspend_process_group() {
    let _ = process::kill_current_process_group(process::Signal::TSTP);
}
