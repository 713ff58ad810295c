//! Splits arguments as `getopt_long` does.

use crate::shell::analyzer::argument::Argument;

#[derive(Default)]
pub struct Options {
    /// Each option's name with its dashes, and its value.
    pub entries: Vec<(String, Option<Argument>)>,
    pub operands: Vec<Argument>,
    /// The number of operands before `--`.
    pub separator_index: Option<usize>,
}

/// Whether `name` is in the space-separated `names`, or abbreviates a long option there.
fn matches_option(names: &str, name: &str) -> bool {
    names
        .split(' ')
        .any(|entry| entry == name || name.len() > 2 && name.starts_with("--") && entry.starts_with(name))
}

impl Options {
    /// `value_options` lists the options that take a value. Options may follow operands.
    pub fn parse(arguments: &[Argument], value_options: &str) -> Options {
        Options::parse_until(arguments, value_options, false)
    }

    /// For a wrapper, whose first operand ends the options.
    pub fn parse_leading(arguments: &[Argument], value_options: &str) -> Options {
        Options::parse_until(arguments, value_options, true)
    }

    fn parse_until(arguments: &[Argument], value_options: &str, stops_at_operand: bool) -> Options {
        let mut options = Options::default();
        let mut remaining = arguments.iter();
        while let Some(argument) = remaining.next() {
            let text = argument.text.as_str();
            if argument.as_literal() == Some("--") {
                options.separator_index = Some(options.operands.len());
                break;
            } else if text.len() < 2 || !text.starts_with('-') {
                options.operands.push(argument.clone());
                if stops_at_operand {
                    break;
                }
            } else if text.starts_with("--") {
                let entry = match text.split_once('=') {
                    Some((name, value)) => (name.into(), Some(argument.with_text(value))),
                    None if value_options.split(' ').any(|name| name == text) => {
                        (text.into(), remaining.next().cloned())
                    }
                    None => (text.into(), None),
                };
                options.entries.push(entry);
            } else {
                for (index, letter) in text.char_indices().skip(1) {
                    let (name, suffix) = (format!("-{letter}"), &text[index + letter.len_utf8()..]);
                    if matches_option(value_options, &name) {
                        let is_separate = suffix.is_empty() && !argument.is_unknown;
                        let value = if is_separate {
                            remaining.next().cloned()
                        } else {
                            Some(argument.with_text(suffix))
                        };
                        options.entries.push((name, value));
                        break;
                    }
                    options.entries.push((name, None));
                }
            }
        }
        options.operands.extend(remaining.cloned());
        options
    }

    pub fn has_any(&self, names: &str) -> bool {
        self.entries.iter().any(|(name, _)| matches_option(names, name))
    }

    pub fn has_only(&self, names: &str) -> bool {
        self.entries.iter().all(|(name, _)| names.split(' ').any(|entry| entry == name))
    }

    pub fn get_values<'a>(&'a self, names: &'a str) -> impl Iterator<Item = &'a Argument> {
        self.entries
            .iter()
            .filter(|(name, _)| matches_option(names, name))
            .filter_map(|(_, value)| value.as_ref())
    }

    pub fn get_value<'a>(&'a self, names: &'a str) -> Option<&'a Argument> {
        self.get_values(names).last()
    }
}

/// Whether an argument's unknown value could be any option.
pub fn may_hide_option(arguments: &[Argument]) -> bool {
    let mut before_separator = arguments.iter().take_while(|argument| argument.as_literal() != Some("--"));
    before_separator.any(|argument| {
        argument.is_unknown
            && (argument.text.is_empty() || argument.text.starts_with('-') && !argument.text.contains('='))
    })
}
