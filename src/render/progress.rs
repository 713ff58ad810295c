//! The progress line: a spinner, the phase and a bar.

use crate::base::progress::{Phase, Progress};

const SPINNER_FRAMES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const BAR_COLUMNS: i64 = 24;

/// `frame_index` selects the spinner frame. The result has no newline.
pub fn format_progress(progress: Option<&Progress>, is_stopping: bool, frame_index: usize) -> String {
    let phase_name = match progress.map(|progress| progress.phase) {
        _ if is_stopping => "Stopping",
        None => "Working",
        Some(Phase::Wait) => "Waiting for another rewind",
        Some(Phase::Scan) => "Scanning files",
        Some(Phase::Stage) => "Preparing files",
        Some(Phase::Swap) => "Replacing files",
        Some(Phase::Check) => "Checking objects",
        Some(Phase::Compact) => "Compacting",
    };
    let counts = match progress {
        Some(&Progress { done, total: Some(total @ 1..), .. }) => {
            let filled_columns = done.clamp(0, total) * BAR_COLUMNS / total;
            let bar: String =
                (0..BAR_COLUMNS).map(|column| if column < filled_columns { '█' } else { '░' }).collect();
            format!(" {bar} {done}/{total}")
        }
        Some(&Progress { done: done @ 1.., .. }) => format!(" {done}"),
        _ => String::new(),
    };
    format!("{} {phase_name}{counts}", SPINNER_FRAMES[frame_index % SPINNER_FRAMES.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_bar_only_when_total_is_known() {
        let format_line =
            |done, total| format_progress(Some(&Progress { phase: Phase::Scan, done, total }), false, 10);
        assert_eq!(format_line(5, Some(20)), "⠋ Scanning files ██████░░░░░░░░░░░░░░░░░░ 5/20");
        assert_eq!(format_line(5, None), "⠋ Scanning files 5");
        assert_eq!(format_line(0, Some(0)), "⠋ Scanning files");
    }
}
