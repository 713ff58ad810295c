//! `rewind show`.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde_json::json;

use super::diff::build_diff_json;
use crate::agent::json::build_turn_json;
use crate::base::error::{ErrorCode, Result};
use crate::base::operation::OperationContext;
use crate::cli::args::ShowArguments;
use crate::cli::console::merge_json_fields;
use crate::cli::context::CommandContext;
use crate::cli::exit_code::ExitCode;
use crate::platform::{bytes_to_path, path_to_bytes};
use crate::project::SessionDetails;
use crate::render;

pub fn run_show(context: &CommandContext, arguments: ShowArguments) -> Result<ExitCode> {
    let ShowArguments { target, session, stat, paths } = arguments;
    let paths = paths.into_paths();
    if let Some(session) = session {
        return show_session(context, &session, &paths, stat);
    }
    let (console, target_bytes) = (&context.console, path_to_bytes(Path::new(&target)));
    let options = &console.render_options;
    // A label may contain a colon, so `target` is first resolved as a selector.
    match context.run_query(|reader| reader.show_turn_paths(&target.to_string_lossy(), &paths)) {
        Ok(turn) if console.is_json && stat => {
            let stat_json = build_diff_json(&turn.join_changes(), &turn.contents, true, options)?;
            console.print_json_report(&merge_json_fields(build_turn_json(&turn), stat_json))
        }
        Ok(turn) if console.is_json => console.print_json_report(&build_turn_json(&turn)),
        Ok(turn) if stat => console.print_paged([render::format_turn_stat(&turn, options)]),
        Ok(turn) => console.print_paged(render::iter_turn_chunks(&turn, options)),
        Err(error)
            if matches!(error.code, ErrorCode::NotFound | ErrorCode::Usage)
                && target_bytes.contains(&b':')
                && !stat
                && paths.is_empty() =>
        {
            show_file(context, target_bytes)
        }
        Err(error) => Err(error),
    }
}

fn show_session(context: &CommandContext, session: &str, paths: &[PathBuf], stat: bool) -> Result<ExitCode> {
    let SessionDetails { turns, comparison } =
        context.run_query(|reader| reader.show_session(session, paths))?;
    let (console, options) = (&context.console, &context.console.render_options);
    if !console.is_json {
        return console.print_paged(render::iter_comparison_chunks(&comparison, &turns, stat, options));
    }
    let mut extra_fields = build_diff_json(&comparison.report.changes, &comparison.contents, stat, options)?;
    extra_fields["turns"] = json!(turns);
    console.print_json_report(&merge_json_fields(&comparison.report, extra_fields))
}

/// Splits `target` at the first colon that follows a valid selector, or else at its first colon.
fn show_file(context: &CommandContext, target: &[u8]) -> Result<ExitCode> {
    let reader = context.open_project()?.open_reader(&OperationContext::default())?;
    let splits = target.find_iter(":").map(|index| (target[..index].to_str_lossy(), &target[index + 1..]));
    let splits: Vec<(Cow<str>, &[u8])> = splits.collect();
    let (selector, path) =
        splits.iter().find(|(selector, _)| reader.list_steps(selector).is_ok()).unwrap_or(&splits[0]);
    let (console, path) = (&context.console, bytes_to_path(path));
    if !console.is_terminal && !console.is_json {
        let mut writer = PipeWriter { is_closed: false };
        return match reader.show_file(selector, path, &mut writer) {
            Err(error) if !writer.is_closed => Err(error),
            _ => Ok(ExitCode::Success),
        };
    }
    let mut contents = Vec::new();
    reader.show_file(selector, path, &mut contents)?;
    console.print_contents(json!({ "path": path.to_string_lossy() }), &contents, |contents| {
        render::escape_lines(contents.replace("\r\n", "\n"))
    })
}

/// Writes to standard output, and records whether a write failed with `BrokenPipe`.
struct PipeWriter {
    is_closed: bool,
}

impl Write for PipeWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = io::stdout().write(bytes).and_then(|length| io::stdout().flush().map(|()| length));
        result.inspect_err(|error| self.is_closed = error.kind() == io::ErrorKind::BrokenPipe)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
