//! Output streams, their formatting options, and the confirmation prompt.

use std::env;
use std::io::{self, ErrorKind, IsTerminal, Write};

use clap::ColorChoice;
use serde::Serialize;
use serde_json::{Value, json};

use super::args::GlobalOptions;
use super::exit_code::ExitCode;
use super::pager;
use crate::agent::json::build_error_json;
use crate::base::error::{Error, IoResultExt, Result};
use crate::platform::{enable_escape_sequences, get_terminal_size};
use crate::render::{self, RenderOptions, TextStyle};

pub struct Console {
    pub is_json: bool,
    /// The options for standard output.
    pub render_options: RenderOptions,
    /// Whether standard output is a terminal.
    pub is_terminal: bool,
    /// Whether a confirmation prompt is possible: standard input and output are terminals, without `--json`.
    pub is_interactive: bool,
    /// The terminal's height, if longer output may go to a pager.
    page_height: Option<usize>,
    has_stderr_color: bool,
}

/// Whether the terminal supports escape sequences.
pub fn supports_ansi() -> bool {
    env::var_os("TERM").is_none_or(|name| name != "dumb") && enable_escape_sequences()
}

impl Console {
    pub fn new(options: &GlobalOptions) -> Self {
        let should_color = |is_terminal: bool| match options.color {
            ColorChoice::Auto => {
                is_terminal && supports_ansi() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            }
            choice => choice == ColorChoice::Always,
        };
        let is_terminal = io::stdout().is_terminal();
        let size = is_terminal.then(get_terminal_size).and_then(io::Result::ok);
        let size = size.filter(|&(columns, rows)| columns > 0 && rows > 0);
        let is_interactive = is_terminal && !options.json && io::stdin().is_terminal();
        Console {
            is_json: options.json,
            render_options: RenderOptions {
                color: should_color(is_terminal) && !options.json,
                width: size.map(|(columns, _)| columns.into()),
                show_ignored: options.show_ignored,
                ..RenderOptions::default()
            },
            is_terminal,
            is_interactive,
            page_height: size
                .filter(|_| is_interactive && supports_ansi() && !options.no_pager)
                .map(|(_, rows)| rows.into()),
            has_stderr_color: should_color(io::stderr().is_terminal()),
        }
    }

    pub fn can_page(&self) -> bool {
        self.page_height.is_some()
    }

    /// Prints `text` unless `--json` is set. A write error is ignored, because it must not fail a change.
    pub fn print_text(&self, text: &str) {
        if !self.is_json {
            let _ = write_stdout(text.as_bytes());
        }
    }

    /// Prints `report` if `--json` is set. A write error is ignored, as in `print_text`.
    pub fn print_json(&self, report: &impl Serialize) {
        if self.is_json {
            let _ = write_stdout(to_json(report).as_bytes());
        }
    }

    /// Prints to standard error, so that the text doesn't mix with a patch, a child's output or JSON.
    pub fn print_stderr(&self, format_text: impl FnOnce(&RenderOptions) -> String) {
        let options = RenderOptions { color: self.has_stderr_color, ..self.render_options.clone() };
        let _ = io::stderr().write_all(format_text(&options).as_bytes());
    }

    /// Prints the result of a change, as JSON or as text.
    pub fn print_result(&self, report: &impl Serialize, format_text: impl FnOnce(&RenderOptions) -> String) {
        match self.is_json {
            true => self.print_json(report),
            false => self.print_text(&format_text(&self.render_options)),
        }
    }

    /// Prints the result of a query, as JSON or as paged text. A write error fails the query.
    pub fn print_report(
        &self,
        report: &impl Serialize,
        format_text: impl FnOnce(&RenderOptions) -> String,
    ) -> Result<ExitCode> {
        match self.is_json {
            true => self.print_json_report(report),
            false => self.print_paged([Ok(format_text(&self.render_options))]),
        }
    }

    pub fn print_json_report(&self, report: &impl Serialize) -> Result<ExitCode> {
        self.print_bytes([Ok(to_json(report))])
    }

    /// Prints lazily generated `chunks`, through a pager if they exceed the terminal's height.
    pub fn print_paged(&self, chunks: impl IntoIterator<Item = Result<String>>) -> Result<ExitCode> {
        let mut chunks = chunks.into_iter();
        let (mut buffer, mut line_count) = (String::new(), 0);
        while let Some(page_height) = self.page_height
            && let Some(chunk) = chunks.next().transpose()?
        {
            line_count += chunk.lines().count();
            buffer += &chunk;
            if line_count >= page_height {
                let Some(pager) = pager::spawn_pager() else { break };
                pager.write_chunks([Ok(buffer)].into_iter().chain(chunks))?;
                return Ok(ExitCode::Success);
            }
        }
        self.print_bytes([Ok(buffer)].into_iter().chain(chunks))
    }

    /// Prints `chunks` unmodified. A closed pipe ends the output without an error.
    pub fn print_bytes(
        &self,
        chunks: impl IntoIterator<Item = Result<impl AsRef<[u8]>>>,
    ) -> Result<ExitCode> {
        for chunk in chunks {
            match write_stdout(chunk?.as_ref()) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
                result => result.with_io_context("write", "the output")?,
            }
        }
        Ok(ExitCode::Success)
    }

    /// Prints file `contents`: unmodified to a pipe, through `format_text` on a terminal, and with `--json`
    /// as the field `text` or, if it isn't UTF-8, `hex`, next to the fields of `metadata`.
    pub fn print_contents(
        &self,
        metadata: Value,
        contents: &[u8],
        format_text: impl FnOnce(&[u8]) -> String,
    ) -> Result<ExitCode> {
        if self.is_json {
            let fields = str::from_utf8(contents)
                .map_or_else(|_| json!({ "hex": hex::encode(contents) }), |text| json!({ "text": text }));
            self.print_json_report(&merge_json_fields(metadata, fields))
        } else if self.is_terminal {
            self.print_paged([Ok(format_text(contents))])
        } else {
            self.print_bytes([Ok(contents)])
        }
    }

    /// Returns true only for the answer `y` or `yes`. Otherwise it prints why nothing was changed.
    pub fn ask_confirmation(&self, question: &str) -> bool {
        if !self.is_interactive {
            if !self.is_json {
                self.print_stderr(|_| {
                    "Nothing was changed: there is no terminal to ask on. Add -y to confirm.\n".into()
                });
            }
            return false;
        }
        let is_confirmed = self.ask_question(question);
        if !is_confirmed {
            self.print_text("Nothing was changed.\n");
        }
        is_confirmed
    }

    /// Returns true only for the answer `y` or `yes`. Requires `is_interactive`.
    pub fn ask_question(&self, question: &str) -> bool {
        self.print_text(&format!("{} [y/N] ", self.render_options.apply_style(TextStyle::Bold, question)));
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer).is_ok_and(|length| length == 0) {
            self.print_text("\n");
        }
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }

    /// Prints `error` and returns its exit code.
    pub fn report_error(&self, error: &Error) -> ExitCode {
        match self.is_json {
            true => self.print_json(&build_error_json(error)),
            false => self.print_stderr(|options| render::format_error(error, options)),
        }
        ExitCode::from_error(error)
    }
}

/// Serializes the fields of `report` and `extra_fields` as one object.
pub fn merge_json_fields(report: impl Serialize, extra_fields: Value) -> impl Serialize {
    #[derive(Serialize)]
    struct MergedReport<T> {
        #[serde(flatten)]
        report: T,
        #[serde(flatten)]
        extra_fields: Value,
    }
    MergedReport { report, extra_fields }
}

pub fn with_applied_field(report: impl Serialize, is_applied: bool) -> impl Serialize {
    merge_json_fields(report, json!({ "applied": is_applied }))
}

fn to_json(report: &impl Serialize) -> String {
    render::escape_json(&serde_json::to_string(report).expect("reports have only string keys")) + "\n"
}

fn write_stdout(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush())
}
