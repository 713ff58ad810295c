//! The time of a row of the history.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use super::{RenderOptions, format_age};

/// An older row has a clock time.
const MAX_RELATIVE_AGE_MS: i64 = 6 * 3_600_000;

/// As in "5m ago", "yesterday 14:02" or "Jan 3 09:15", in the local time zone.
pub fn format_time(epoch_ms: i64, options: &RenderOptions) -> String {
    if options.now_ms.saturating_sub(epoch_ms) < MAX_RELATIVE_AGE_MS {
        return format_age(epoch_ms, options);
    }
    let [time, now] = [epoch_ms, options.now_ms].map(|time_ms| {
        Timestamp::from_millisecond(time_ms).unwrap_or_default().to_zoned_datetime(TimeZone::system())
    });
    format_clock_time(&time, &now)
}

fn format_clock_time(time: &ZonedDateTime, now: &ZonedDateTime) -> String {
    let pattern = match time.date() {
        date if date == now.date() => "today %H:%M",
        date if date.tomorrow().is_ok_and(|next_date| next_date == now.date()) => "yesterday %H:%M",
        date if date.year() == now.year() => "%b %-d %H:%M",
        _ => "%Y-%m-%d %H:%M",
    };
    time.strftime(pattern).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clock_time_names_the_calendar_day() {
        let parse_time = |text: &str| format!("{text}+02:00[+02:00]").parse::<ZonedDateTime>().unwrap();
        let now = parse_time("2026-03-10T08:00");
        let times = ["2026-03-10T00:05", "2026-03-09T23:59", "2026-03-08T23:59", "2025-12-31T09:00"];
        assert_eq!(
            times.map(|text| format_clock_time(&parse_time(text), &now)),
            ["today 00:05", "yesterday 23:59", "Mar 8 23:59", "2025-12-31 09:00"]
        );
    }
}
