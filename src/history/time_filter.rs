//! Parses the value of `--since`.

use jiff::civil::DateTime;
use jiff::{Span, Timestamp, ZonedDateTime};

use crate::base::error::{Error, ErrorCode, Result};
use crate::base::hint::Hint;

/// The time that `text` denotes, in milliseconds since the epoch. A date is in the time zone of `now`.
pub fn parse_since(text: &str, now: &ZonedDateTime) -> Result<i64> {
    let parse_time = || match text.trim().to_lowercase().as_str() {
        "today" => now.start_of_day().ok().map(|time| time.timestamp()),
        "yesterday" => now.yesterday().and_then(|day| day.start_of_day()).ok().map(|time| time.timestamp()),
        text => text.parse::<Timestamp>().ok().or_else(|| {
            let time = match text.parse::<DateTime>() {
                Ok(local_time) => local_time.to_zoned_datetime(now.time_zone().clone()),
                Err(_) => now.checked_sub(text.parse::<Span>().ok()?.abs()),
            };
            time.ok().map(|time| time.timestamp())
        }),
    };
    parse_time().map(|time| time.as_millisecond()).ok_or_else(|| {
        Error::new(ErrorCode::Usage, format!("\"{text}\" isn't a duration or a date."), Hint::UseTimeFormat)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_durations_days_and_dates_in_the_local_time_zone() {
        let now: ZonedDateTime = "2026-03-10T15:30+02:00[+02:00]".parse().unwrap();
        for (text, expected) in [
            ("2h", "2026-03-10T11:30Z"),
            ("90m", "2026-03-10T12:00Z"),
            ("3 days ago", "2026-03-07T13:30Z"),
            ("Yesterday", "2026-03-08T22:00Z"),
            ("today", "2026-03-09T22:00Z"),
            ("2026-03-01", "2026-02-28T22:00Z"),
            ("2026-03-01 09:15", "2026-03-01T07:15Z"),
            ("2026-03-01T09:15:00Z", "2026-03-01T09:15Z"),
        ] {
            let expected_ms = expected.parse::<Timestamp>().unwrap().as_millisecond();
            assert_eq!(parse_since(text, &now).unwrap(), expected_ms, "{text}");
        }
        for text in ["", "5", "soon", "2026-13-01", "99999 years"] {
            assert_eq!(parse_since(text, &now).unwrap_err().code, ErrorCode::Usage, "{text}");
        }
    }
}
