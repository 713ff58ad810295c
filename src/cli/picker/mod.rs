//! The picker: browse turns next to their diffs, and confirm a plan. Browsing writes nothing.

mod draw;
mod keys;
mod loader;
mod pane;
mod row;
mod state;

use std::io::{self, Stdout};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossterm::event;
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

use super::commands::restore;
use super::context::CommandContext;
use super::exit_code::ExitCode;
use crate::agent::confirmation::PlanPreview;
use crate::base::error::{IoResultExt, Result};
use crate::base::operation::OperationContext;
use crate::platform::{Signal, SignalGuard, suspend_process_group};
use crate::project::ListQuery;
use crate::render;
use keys::LoopAction;
use loader::Loader;
use state::Picker;

/// The maximum delay before loaded text is drawn, when no key is pressed.
const POLL_INTERVAL: Duration = Duration::from_millis(15);

pub fn run_picker(context: &CommandContext) -> Result<ExitCode> {
    let (console, project) = (&context.console, context.open_project()?);
    let operation = OperationContext::default();
    let reader = Arc::new(project.open_reader(&operation)?);
    let listing = reader.list_checkpoints(&ListQuery::default())?;
    if listing.checkpoints.is_empty() {
        return console.print_report(&listing, |style| render::format_list(&listing, style));
    }
    let initial_cursor = reader.find_last_changing_turn().map_or(0, |number| number as usize - 1);
    let loader = Loader::spawn_workers(project.clone(), reader, operation.clone());
    let result = run_event_loop(Picker::new(listing, initial_cursor, loader, console.render_options.clone()));
    operation.cancelled.store(true, Ordering::Relaxed);
    let Some(preview) = result.with_io_context("use", "the terminal")? else {
        return Ok(ExitCode::Success);
    };
    console.print_text(
        &(render::format_plan_header(&preview.plan.report, &console.render_options)
            + &render::format_plan_footer(&preview.plan.report, &console.render_options)),
    );
    restore::apply_preview(console, &project, &preview)
}

/// Returns the confirmed plan, or `None` if the user quits.
fn run_event_loop(mut picker: Picker) -> io::Result<Option<Arc<PlanPreview>>> {
    let signal_guard = SignalGuard::new(&[Signal::Interrupt, Signal::Terminate, Signal::Quit]);
    let _terminal_guard = SignalGuard::restore_terminal_on_exit();
    let mut screen = Screen::enter_raw_mode()?;
    let mut drawn_size = None;
    while !signal_guard.cancelled.load(Ordering::Relaxed) {
        let size = Some(screen.0.size()?);
        if picker.process_events() || drawn_size != size {
            screen.0.draw(|frame| draw::draw_picker(frame, &mut picker))?;
            drawn_size = size;
        }
        let mut timeout = POLL_INTERVAL;
        while event::poll(timeout)? {
            (timeout, drawn_size) = (Duration::ZERO, None);
            let Some(key) = event::read()?.as_key_press_event() else { continue };
            match keys::handle_key(&mut picker, key) {
                LoopAction::Continue => {}
                LoopAction::Quit => return Ok(None),
                LoopAction::Apply(preview) => return Ok(Some(preview)),
                LoopAction::Suspend => {
                    drop(screen);
                    suspend_process_group();
                    screen = Screen::enter_raw_mode()?;
                }
            }
        }
    }
    Ok(None)
}

/// Keeps the terminal in raw mode. Dropping it restores the terminal, including during a panic.
struct Screen(Terminal<CrosstermBackend<Stdout>>);

impl Screen {
    fn enter_raw_mode() -> io::Result<Self> {
        let screen = Screen(Terminal::new(CrosstermBackend::new(io::stdout()))?);
        terminal::enable_raw_mode()?;
        execute!(io::stdout(), EnterAlternateScreen)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}
