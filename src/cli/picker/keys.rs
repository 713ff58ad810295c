//! Key bindings and their help texts.

use std::sync::Arc;

use crossterm::event::KeyCode::*;
use crossterm::event::{KeyEvent, KeyModifiers};

use super::state::{Picker, RowAction};
use crate::agent::confirmation::PlanPreview;
use crate::plan::Request;

/// What the event loop does after a key.
pub enum LoopAction {
    Continue,
    Suspend,
    Quit,
    Apply(Arc<PlanPreview>),
}

/// Pairs of a key and its description.
pub type KeyHints = &'static [(&'static str, &'static str)];

pub const HELP: KeyHints = &[
    ("↑ ↓  j k", "Move; g and G go to the ends"),
    ("enter", "Show the plan for restoring to before this; y confirms"),
    ("→ ←  l h", "Expand or collapse a turn's steps and end"),
    ("tab", "Switch between turns and files"),
    ("space  a", "Select a file, or all, to restore only those"),
    ("pgdn pgup", "Scroll the diff; J and K go by lines"),
    ("/", "Search prompts and paths; a path also narrows the files"),
    ("s", "Show only this turn's session"),
    ("o", "Show what this turn itself did, instead of the plan"),
    ("i", "Show or hide the contents of sensitive files"),
    ("d", "Deleted only: bring back what is missing, and change nothing else"),
    ("m", "Keep my own changes: revert only the agents' changes"),
    ("r", "Revert this turn alone and keep later work"),
    ("x", "With m or r, also revert changes whose author is unsure"),
    ("u  U", "Undo the last restore, or redo it"),
    ("esc  q", "Quit; nothing is changed"),
];

/// The keys of the current mode, in order of importance.
pub fn get_key_hints(picker: &Picker) -> KeyHints {
    match &picker.review {
        _ if picker.shows_help => &[("esc", "back")],
        Some(review) if review.is_displayed => {
            &[("y", "confirm"), ("esc", "back"), ("↑↓", "scroll"), ("q", "quit")]
        }
        Some(_) => &[("esc", "back"), ("q", "quit")],
        None if picker.is_editing_search => &[("enter", "keep"), ("esc", "clear"), ("↑↓", "move")],
        None if picker.file_cursor.is_some() => &[
            ("space", "select"),
            ("enter", "restore"),
            ("↑↓", "move"),
            ("a", "all"),
            ("r", "revert"),
            ("pgdn", "scroll"),
            ("tab", "turns"),
            ("?", "help"),
            ("q", "quit"),
        ],
        None => &[
            ("enter", "restore"),
            ("↑↓", "move"),
            ("esc", "quit"),
            ("?", "help"),
            ("→", "steps"),
            ("tab", "files"),
            ("/", "search"),
            ("pgdn", "scroll"),
            ("r", "revert"),
            ("u", "undo"),
            ("U", "redo"),
            ("m", "keep mine"),
            ("d", "deleted only"),
            ("o", "own diff"),
            ("s", "this session"),
            ("i", "hidden contents"),
            ("x", "unsure"),
        ],
    }
}

pub fn handle_key(picker: &mut Picker, key: KeyEvent) -> LoopAction {
    let page_size = picker.text_pane.get_page_size();
    picker.cancel_pending_action();
    match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
        (Char('c'), true) => return LoopAction::Quit,
        (Char('z'), true) => return LoopAction::Suspend,
        _ if picker.shows_help => picker.shows_help = false,
        (PageDown, _) | (Char('d' | 'f'), true) => picker.text_pane.scroll_by(page_size),
        (PageUp, _) | (Char('u' | 'b'), true) => picker.text_pane.scroll_by(-page_size),
        (_, true) => {}
        _ if picker.is_editing_search => handle_search_key(picker, key),
        (Char('q'), _) => return LoopAction::Quit,
        (Char('i'), _) => {
            picker.render_options.show_ignored = !picker.render_options.show_ignored;
            picker.reload_text();
        }
        (Char('J'), _) => picker.text_pane.scroll_by(1),
        (Char('K'), _) => picker.text_pane.scroll_by(-1),
        _ if picker.review.is_some() => return handle_review_key(picker, key),
        _ => return handle_browse_key(picker, key),
    }
    LoopAction::Continue
}

/// The number of lines by which `key` moves a cursor or scrolls.
fn get_line_delta(key: KeyEvent) -> isize {
    match key.code {
        Down | Char('j') => 1,
        Up | Char('k') => -1,
        End | Char('G') => isize::MAX,
        Home | Char('g') => isize::MIN,
        _ => 0,
    }
}

fn handle_search_key(picker: &mut Picker, key: KeyEvent) {
    match key.code {
        Char(character) => picker.search.push(character),
        Backspace => picker.is_editing_search = picker.search.pop().is_some(),
        Enter => picker.is_editing_search = false,
        Esc => (picker.is_editing_search, picker.search) = (false, String::new()),
        _ => picker.move_cursor(get_line_delta(key)),
    }
    picker.apply_filter();
}

fn handle_review_key(picker: &mut Picker, key: KeyEvent) -> LoopAction {
    match key.code {
        Char('y' | 'Y') => {
            if let Some(review) = picker.review.as_ref().filter(|review| review.is_displayed)
                && let Some(preview) = &review.preview
            {
                return LoopAction::Apply(preview.clone());
            }
        }
        Esc | Char('n' | 'N') => picker.end_review(),
        Char(' ') => picker.text_pane.scroll_by(picker.text_pane.get_page_size()),
        _ => picker.text_pane.scroll_by(get_line_delta(key)),
    }
    LoopAction::Continue
}

fn handle_browse_key(picker: &mut Picker, key: KeyEvent) -> LoopAction {
    match (key.code, picker.file_cursor) {
        (Enter, _) => picker.begin_row_review(RowAction::Restore),
        (Char('r'), _) => picker.begin_row_review(RowAction::Revert),
        (Char('u'), _) => picker.begin_review(Some(Request::Undo)),
        (Char('U'), _) => picker.begin_review(Some(Request::Redo)),
        (Char('/'), _) => picker.begin_search(),
        (Char('s'), _) => picker.toggle_session(),
        (Char('?'), _) => picker.shows_help = true,
        (Char('o'), _) => {
            (picker.shows_own_diff, picker.file_cursor) = (!picker.shows_own_diff, None);
            picker.reload_text();
        }
        (Char('x'), _) => {
            picker.include_unsure = !picker.include_unsure;
            picker.load_preview();
        }
        (Char('m'), _) => {
            (picker.keep_mine, picker.only_deleted) = (!picker.keep_mine, false);
            picker.load_preview();
        }
        (Char('d'), _) => {
            (picker.only_deleted, picker.keep_mine) = (!picker.only_deleted, false);
            picker.load_preview();
        }

        (Tab | BackTab | Esc | Left | Char('h'), Some(_)) => picker.focus_file(None),
        (Char(' '), Some(index)) if index < picker.files.len() => {
            if !picker.checked_files.remove(&index) {
                picker.checked_files.insert(index);
            }
        }
        (Char('a'), Some(_)) if picker.checked_files.len() == picker.files.len() => {
            picker.checked_files.clear()
        }
        (Char('a'), Some(_)) => picker.checked_files = (0..picker.files.len()).collect(),

        (Tab | BackTab | Char(' '), None) => picker.focus_file(Some(0)),
        (Right | Char('l'), None) => picker.expand_turn(),
        (Left | Char('h'), None) => picker.collapse_turn(),
        (Esc, None) if picker.search.is_empty() => return LoopAction::Quit,
        (Esc, None) => {
            picker.search.clear();
            picker.apply_filter();
        }
        _ => picker.move_cursor(get_line_delta(key)),
    }
    LoopAction::Continue
}
