//! Formats reports as text. Nothing here accesses a terminal, so chats and plugins use it too.
//!
//! A report's text ends with a newline, and users' text in it is escaped. Only `patch` output is byte-exact.

mod bisect;
mod blame;
mod capsule;
mod change_totals;
mod checkpoint;
mod comparison;
mod conflict;
mod diff;
mod diffstat;
mod error;
mod external;
mod file_list;
mod files;
mod git;
mod install;
mod list;
mod maintenance;
pub mod messages;
mod options;
mod outcome;
mod overview;
mod patch;
mod plan;
mod prefetch;
mod progress;
mod status;
mod style;
mod text;
mod time;
mod turn;
mod word_diff;

pub use bisect::{format_bisect_plan, format_bisect_result};
pub use blame::format_blame;
pub use capsule::{format_capsule_list, format_saved_capsule};
pub use change_totals::format_row_totals;
pub use checkpoint::{
    abbreviate_id, format_export_result, format_headline, format_origin, format_save_result, format_selector,
};
pub use comparison::{format_comparison_notes, iter_comparison_chunks};
pub use diff::{format_diff, format_stored_patch, iter_diff_chunks};
pub use diffstat::{count_changed_lines, format_diffstat};
pub use error::{format_error, format_notices, format_warnings};
pub use external::format_external_changes;
pub use file_list::{compute_name_width, format_file_row};
pub use files::{FileChange, group_file_changes};
pub use git::format_git_changes;
pub use install::{format_diagnosis, format_setup};
pub use list::{ListRow, format_list, format_query_result};
pub use maintenance::{
    format_forget_plan, format_gc_report, format_gc_result, format_integrity_report, format_pending_removals,
    format_resume_result,
};
pub use messages::Message;
pub use options::RenderOptions;
pub use outcome::{format_outcome, format_outcome_summary};
pub use overview::{format_deleted_paths, format_projects, format_sessions};
pub use patch::{Charset, format_patch, iter_patch_chunks};
pub use plan::{
    format_plan, format_plan_footer, format_plan_header, format_unrestored_paths, iter_plan_chunks,
};
pub use progress::format_progress;
pub use status::format_status;
pub use style::{TextStyle, parse_spans};
pub use text::{
    escape_json, escape_lines, escape_text, format_age, format_count, format_size, truncate_to_width,
};
pub use time::format_time;
pub use turn::{format_turn, format_turn_stat, iter_turn_chunks};
