//! Recognizes the selectors whose meaning changes with each new turn.

use crate::history::MIN_ID_PREFIX_LENGTH;

/// `3`, `#3`, `3.2`, `3.end` or `3.2.end`.
#[derive(Debug, PartialEq)]
pub struct NumericSelector {
    pub turn_number: u32,
    pub step_number: Option<u32>,
    /// Whether it selects the end of the turn.
    pub is_end: bool,
}

impl NumericSelector {
    /// Returns `None` for an id prefix or a label.
    pub fn parse(selector: &str) -> Option<NumericSelector> {
        let selector = selector.trim().trim_start_matches('#');
        let numbers = selector.trim_end_matches(".end");
        let (turn_number, step_number) = match numbers.split_once('.') {
            Some((turn, step)) => (parse_number(turn)?, Some(parse_number(step)?)),
            None => (parse_number(numbers)?, None),
        };
        Some(NumericSelector { turn_number, step_number, is_end: numbers != selector })
    }
}

fn parse_number(text: &str) -> Option<u32> {
    let is_number = text.len() < MIN_ID_PREFIX_LENGTH && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_accepts_every_numeric_form() {
        for (selector, step_number, is_end) in [
            ("3", None, false),
            ("#3", None, false),
            ("3.2", Some(2), false),
            ("3.end", None, true),
            ("3.2.end", Some(2), true),
        ] {
            let expected = NumericSelector { turn_number: 3, step_number, is_end };
            assert_eq!(NumericSelector::parse(selector), Some(expected), "{selector}");
        }
    }

    #[test]
    fn parse_rejects_id_prefixes_and_labels() {
        for selector in ["", "123456", "123456.end", "12ab", "+3", "1.0-beta", "green.end"] {
            assert_eq!(NumericSelector::parse(selector), None, "{selector}");
        }
    }
}
